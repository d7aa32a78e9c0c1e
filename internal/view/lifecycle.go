package view

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/pace"
)

// A lifecycle changes a stack's layers. It is the one implementation of View.
type lifecycle[M Memory, F any] struct {
	*Stack[M, F]
	directory *Directory
	format    Format[M, F]

	mu         sync.Mutex // serializes changes of layers
	generation atomic.Uint64
	replaced   []chan struct{} // are closed once the inputs of merges are no longer in use; owned by the merge that runs
}

// Directory implements View.
func (c *lifecycle[M, F]) Directory() *Directory { return c.directory }

// Generation implements View.
func (c *lifecycle[M, F]) Generation() uint64 { return c.generation.Load() }

// Apply implements View.
func (c *lifecycle[M, F]) Apply(records []commitlog.Record) { c.format.Apply(c.active, records) }

// change replaces the layers with an edited copy. It does nothing to a closed stack.
func (c *lifecycle[M, F]) change(edit func(*Layers[M, F])) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.layers.Load()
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
	c.layers.Store(l)
	old.release()
}

// adopt takes the caller's reference to a file, and lets place put the file among the layers.
func (c *lifecycle[M, F]) adopt(f *File, place func(l *Layers[M, F], opened F)) error {
	defer f.release()
	var opened F
	err := guard([]*File{f}, func() (err error) {
		opened, err = c.format.Open(f.Contents())
		return err
	})
	if err != nil {
		return err
	}
	c.change(func(l *Layers[M, F]) { place(l, opened) })
	return nil
}

// Recover implements View.
func (c *lifecycle[M, F]) Recover(files []checkpoint.File) error {
	for _, info := range files {
		f, err := c.directory.open(info)
		if err != nil {
			return err
		}
		err = c.adopt(f, func(l *Layers[M, F], opened F) {
			l.Files = append(l.Files, opened)
			l.raw = append(l.raw, f)
		})
		if err != nil {
			return err
		}
	}
	if c.format.Recovered == nil {
		return nil
	}
	return c.Read(func(l *Layers[M, F]) error { return c.format.Recovered(l.Files) })
}

// Freeze implements View.
func (c *lifecycle[M, F]) Freeze() {
	if c.active.Empty() {
		return
	}
	c.active = c.format.New()
	c.change(func(l *Layers[M, F]) { l.Memory = slices.Insert(l.Memory, 0, c.active) })
}

// Flush implements View.
func (c *lifecycle[M, F]) Flush(pacer *pace.Pacer) error {
	l := c.layers.Load()
	if l == nil {
		return errs.Closed
	}
	if len(l.Memory) == 1 {
		return nil
	}
	f, err := c.directory.write(context.Background(), math.MaxInt64, func(w *Writer) error {
		w.pacer = pacer
		return l.Memory[1].Encode(w)
	})
	if err != nil {
		return err
	}
	return c.adopt(f, func(l *Layers[M, F], opened F) {
		l.Memory = slices.Delete(l.Memory, 1, 2)
		l.Files = slices.Insert(l.Files, 0, opened)
		l.raw = slices.Insert(l.raw, 0, f)
	})
}

// Check implements View.
func (c *lifecycle[M, F]) Check() error {
	return c.Read(func(l *Layers[M, F]) (err error) {
		for _, f := range l.raw {
			err = errors.Join(err, f.checkAll())
		}
		return err
	})
}

// Dump implements View.
func (c *lifecycle[M, F]) Dump(contents Section, emit Emit) error {
	file, err := c.format.Open(contents)
	if err != nil {
		return err
	}
	return c.format.Dump(file, emit)
}

// Files lists the view's files for a checkpoint, newest first.
func (c *lifecycle[M, F]) Files() []checkpoint.File {
	if l := c.layers.Load(); l != nil {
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
func (c *lifecycle[M, F]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.layers.Swap(nil); l != nil {
		l.release()
	}
}
