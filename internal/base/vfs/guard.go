package vfs

import (
	"fmt"
	"runtime/debug"
	"unsafe"
)

// A Fault is a touch of mapped memory that the system refused: the file was shortened, or the
// device could not read it.
type Fault struct{ addr uintptr }

func (f *Fault) Error() string { return fmt.Sprintf("memory fault at address %#x", f.addr) }

// Within returns the fault's offset in mapped, if it lies there.
func (f *Fault) Within(mapped []byte) (offset int64, ok bool) {
	distance := f.addr - uintptr(unsafe.Pointer(unsafe.SliceData(mapped)))
	return int64(distance), distance < uintptr(len(mapped))
}

// FaultReason describes a Fault to the user, after the file and the position.
const FaultReason = "the mapped bytes cannot be reached: the file was shortened or the device failed"

// Guard runs fn, and returns a *Fault where the process would otherwise die of SIGBUS. Any other
// panic passes through.
func Guard(fn func() error) (err error) {
	before := debug.SetPanicOnFault(true)
	returned := false
	defer func() {
		debug.SetPanicOnFault(before)
		if returned {
			return
		}
		switch cause := recover().(type) {
		case nil: // runtime.Goexit
		case interface{ Addr() uintptr }:
			err = &Fault{addr: cause.Addr()}
		default:
			panic(cause)
		}
	}()
	err = fn()
	returned = true
	return err
}
