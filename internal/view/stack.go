package view

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/pace"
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

// A Stack is the one implementation of View. Each view holds one, and reads its layers.
type Stack[M Memory, F any] struct {
	directory *Directory
	format    Format[M, F]
	active    M // Memory[0], for those who hold off Freeze

	mu         sync.Mutex                   // serializes changes of layers
	layers     atomic.Pointer[Layers[M, F]] // nil once closed
	generation atomic.Uint64
	replaced   []chan struct{} // are closed once the inputs of merges are no longer in use; owned by the merge that runs
}

// NewStack returns an empty view in a directory.
func NewStack[M Memory, F any](directory *Directory, format Format[M, F]) *Stack[M, F] {
	s := &Stack[M, F]{directory: directory, format: format, active: format.New()}
	l := &Layers[M, F]{Memory: []M{s.active}}
	l.refs.Start()
	s.layers.Store(l)
	return s
}

// Directory implements View.
func (s *Stack[M, F]) Directory() *Directory { return s.directory }

// Generation implements View.
func (s *Stack[M, F]) Generation() uint64 { return s.generation.Load() }

// Active returns the layer that takes records. It must not run beside Freeze.
func (s *Stack[M, F]) Active() M { return s.active }

// Apply implements View.
func (s *Stack[M, F]) Apply(records []commitlog.Record) { s.format.Apply(s.active, records) }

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

// change replaces the layers with an edited copy. It does nothing to a closed stack.
func (s *Stack[M, F]) change(edit func(*Layers[M, F])) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.layers.Load()
	if old == nil {
		return
	}
	l := &Layers[M, F]{Memory: slices.Clone(old.Memory), Files: slices.Clone(old.Files), raw: slices.Clone(old.raw)}
	l.made = time.Now().Add(-expireInterval)
	edit(l)
	for _, f := range l.raw {
		f.refs.Acquire()
	}
	l.refs.Start()
	s.layers.Store(l)
	old.release()
}

// adopt takes the caller's reference to a file, and lets place put the file among the layers.
func (s *Stack[M, F]) adopt(f *File, place func(l *Layers[M, F], opened F)) error {
	defer f.release()
	var opened F
	err := guard([]*File{f}, func() (err error) {
		opened, err = s.format.Open(f.Contents())
		return err
	})
	if err != nil {
		return err
	}
	s.change(func(l *Layers[M, F]) { place(l, opened) })
	return nil
}

// Recover implements View.
func (s *Stack[M, F]) Recover(files []checkpoint.File) error {
	for _, info := range files {
		f, err := s.directory.open(info)
		if err != nil {
			return err
		}
		err = s.adopt(f, func(l *Layers[M, F], opened F) {
			l.Files = append(l.Files, opened)
			l.raw = append(l.raw, f)
		})
		if err != nil {
			return err
		}
	}
	if s.format.Recovered == nil {
		return nil
	}
	return s.Read(func(l *Layers[M, F]) error { return s.format.Recovered(l.Files) })
}

// Freeze implements View.
func (s *Stack[M, F]) Freeze() {
	if s.active.Empty() {
		return
	}
	s.active = s.format.New()
	s.change(func(l *Layers[M, F]) { l.Memory = slices.Insert(l.Memory, 0, s.active) })
}

// Flush implements View.
func (s *Stack[M, F]) Flush(pacer *pace.Pacer) error {
	l := s.layers.Load()
	if l == nil {
		return errs.Closed
	}
	if len(l.Memory) == 1 {
		return nil
	}
	f, err := s.directory.write(context.Background(), math.MaxInt64, func(w *Writer) error {
		w.pacer = pacer
		return l.Memory[1].Encode(w)
	})
	if err != nil {
		return err
	}
	return s.adopt(f, func(l *Layers[M, F], opened F) {
		l.Memory = slices.Delete(l.Memory, 1, 2)
		l.Files = slices.Insert(l.Files, 0, opened)
		l.raw = slices.Insert(l.raw, 0, f)
	})
}

// Check implements View.
func (s *Stack[M, F]) Check() error {
	return s.Read(func(l *Layers[M, F]) (err error) {
		for _, f := range l.raw {
			err = errors.Join(err, f.checkAll())
		}
		return err
	})
}

// Dump implements View.
func (s *Stack[M, F]) Dump(contents Section, emit Emit) error {
	file, err := s.format.Open(contents)
	if err != nil {
		return err
	}
	return s.format.Dump(file, emit)
}

// Files lists the view's files for a checkpoint, newest first.
func (s *Stack[M, F]) Files() []checkpoint.File {
	if l := s.layers.Load(); l != nil {
		return describe(l.raw)
	}
	return nil
}

func describe(files []*File) []checkpoint.File {
	infos := make([]checkpoint.File, len(files))
	for i, f := range files {
		infos[i] = f.info
	}
	return infos
}

// Close implements View.
func (s *Stack[M, F]) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.layers.Swap(nil); l != nil {
		l.release()
	}
}
