package vfs

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// control makes a system call on the descriptor, which cannot be closed meanwhile.
func (f osFile) control(op string, call func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = conn.Control(func(fd uintptr) {
		for result = call(int(fd)); errors.Is(result, unix.EINTR); {
			result = call(int(fd))
		}
	})
	return errors.Join(err, f.pathError(op, result))
}

func (f osFile) Sync() error { return syncError(f.control("fdatasync", unix.Fdatasync)) }

// StartSync does not wait, so it cannot use up a write-back error that Sync has to report.
func (f osFile) StartSync(offset, length int64) {
	_ = f.control("sync_file_range", func(fd int) error {
		return unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE)
	})
}

func (f osFile) WillNeed(offset, length int64) {
	_ = f.control("fadvise", func(fd int) error {
		return unix.Fadvise(fd, offset, length, unix.FADV_WILLNEED)
	})
}

func (f osFile) Allocate(offset, length int64) error {
	err := f.control("fallocate", func(fd int) error { return unix.Fallocate(fd, 0, offset, length) })
	if errors.Is(err, errors.ErrUnsupported) {
		return WriteZeros(f, offset, length)
	}
	return typed(err)
}

// Flush has nothing to do: on Linux, fdatasync covers pages dirtied through a mapping.
func (*osMapping) Flush() error { return nil }

// Populate takes in one call the faults that the writer would take page by page. Kernels before
// 5.14 refuse it, and are only slower.
func (m *osMapping) Populate(offset, length int64) {
	start := offset - offset%int64(os.Getpagesize())
	_ = unix.Madvise(m.data[start:offset+length], unix.MADV_POPULATE_WRITE)
}

func (m *osMapping) PreferHuge(offset, length int64) {
	start := offset - offset%int64(os.Getpagesize())
	_ = unix.Madvise(m.data[start:offset+length], unix.MADV_HUGEPAGE)
}

func (m *osMapping) NoReadAhead() { _ = unix.Madvise(m.data, unix.MADV_RANDOM) }

// Load leaves it to the fault on kernels before 5.14, which refuse MADV_POPULATE_READ.
func (m *osMapping) Load(offset, length int64) bool {
	pageBytes := int64(os.Getpagesize())
	pages := m.data[offset-offset%pageBytes : offset+length]
	if int64(len(pages)) > pageBytes { // Without read-ahead, each page would be a request of its own.
		_ = unix.Madvise(pages, unix.MADV_WILLNEED)
	}
	_ = unix.Madvise(pages, unix.MADV_POPULATE_READ)
	return true
}

func (m *osMapping) Resident(offset, length int64) (pages uint64) {
	start := offset - offset%int64(os.Getpagesize())
	window := m.data[start:min(offset+length, int64(len(m.data)))]
	var status [WindowBytes / PageBytes]byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&window[0])), uintptr(len(window)), uintptr(unsafe.Pointer(&status)))
	if errno != 0 {
		return 0
	}
	for i := range length / PageBytes {
		pages |= uint64(status[(offset-start+i*PageBytes)/int64(os.Getpagesize())]&1) << i
	}
	return pages
}
