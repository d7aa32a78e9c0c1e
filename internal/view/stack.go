package view

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/refs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A Memory is a view's layer in memory. Queries read it while records are applied, so it has its
// own lock.
type Memory interface {
	// Empty reports whether there is nothing to write.
	Empty() bool
	// Encode writes the layer, which is frozen, as a file's contents.
	Encode(w *Writer) error
}

// A Format describes one view's layers to a Stack: M in memory, F in a file.
type Format[M Memory, F any] struct {
	// New returns an empty layer.
	New func() M
	// Apply takes records into the active layer, and passes over those that are not the view's.
	Apply func(active M, records []commitlog.Record)
	// Open reads what it takes to search a file's contents.
	Open func(contents Section) (F, error)
	// Recovered, if set, is shown the files that Recover has opened.
	Recovered func(files []F) error
	// Merge writes neighbouring files, given oldest first, as the contents of one.
	Merge func(w *Writer, files []F, removed *commitlog.RemovedSet) error
	// Dump describes each entry of a file.
	Dump func(file F, emit Emit) error
}

// OneByOne returns the Apply of a view that gains nothing by taking several records together.
func OneByOne[M Memory](apply func(active M, r *commitlog.Record)) func(M, []commitlog.Record) {
	return func(active M, records []commitlog.Record) {
		for i := range records {
			apply(active, &records[i])
		}
	}
}

// Layers is a view at one moment. Both lists are newest first, and memory is newer than any file.
type Layers[M Memory, F any] struct {
	Memory []M // the active layer, and perhaps a frozen one
	Files  []F

	raw     []*File // parallel to Files
	refs    refs.Count
	expired atomic.Int64 // when expire last ran, as a time.Duration since made
	made    time.Time
}

const (
	// expireInterval is how often the files are told to forget which of their pages were in memory too long ago.
	expireInterval = 250 * time.Millisecond
	// One query in expireOdds looks whether that is due, since reading the clock is a tenth of a warm one.
	expireOdds = 8
)

func (l *Layers[M, F]) expire() {
	if len(l.raw) == 0 || rand.Uint32()%expireOdds != 0 {
		return
	}
	age := time.Since(l.made)
	if age-time.Duration(l.expired.Load()) < expireInterval {
		return
	}
	l.expired.Store(int64(age))
	for _, f := range l.raw {
		f.resident.Expire()
	}
}

func (l *Layers[M, F]) release() {
	if l.refs.Release() {
		for _, f := range l.raw {
			f.release()
		}
	}
}

// A Stack is a view's layers. Each view holds one, and reads through it.
//
// Every package that imports a view, however indirectly, compiles again all the generic methods that its types reach.
// So the life cycle lies behind an interface, and Stack, Keyed and Runs have as few methods as they can.
type Stack[M Memory, F any] struct {
	active    M                            // Memory[0], for those who hold off Freeze
	layers    atomic.Pointer[Layers[M, F]] // nil once closed
	lifecycle View
}

// NewStack returns an empty view in a directory.
func NewStack[M Memory, F any](directory *Directory, format Format[M, F]) *Stack[M, F] {
	s := &Stack[M, F]{active: format.New()}
	s.lifecycle = &lifecycle[M, F]{Stack: s, directory: directory, format: format}
	l := &Layers[M, F]{Memory: []M{s.active}}
	l.refs.Start()
	s.layers.Store(l)
	return s
}

// Lifecycle returns the stack's life cycle.
func (s *Stack[M, F]) Lifecycle() View { return s.lifecycle }

// Active returns the layer that takes records. It must not run beside Freeze.
func (s *Stack[M, F]) Active() M { return s.active }

// Read runs fn on the current layers, which stay mapped until it returns. A fault on one of their
// files comes back as damage.
func (s *Stack[M, F]) Read(fn func(*Layers[M, F]) error) error {
	l := s.layers.Load()
	for l != nil && !l.refs.Acquire() {
		l = s.layers.Load()
	}
	if l == nil {
		return errs.Closed
	}
	defer l.release()
	l.expire()
	return guard(l.raw, func() error { return fn(l) })
}

func guard(files []*File, fn func() error) error {
	err := vfs.Guard(fn)
	if err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*vfs.Fault](err); ok {
		for _, f := range files {
			if damage := f.explain(fault); damage != nil {
				return damage
			}
		}
	}
	return err
}
