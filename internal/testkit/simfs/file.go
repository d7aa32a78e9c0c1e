package simfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A file is an open node.
type file struct {
	disk   *Disk
	node   *node
	path   string
	access vfs.Access
	closed bool
}

func (d *Disk) open(n *node, path string, access vfs.Access) *file {
	n.users++
	return &file{disk: d, node: n, path: path, access: access}
}

// use runs a call with the disk locked.
func (f *file) use(verb Verb, call func() error) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return pathError(Op{verb, f.path}, fs.ErrClosed)
	}
	return pathError(Op{verb, f.path}, call())
}

// change runs a call that changes the file, and passes it the injected failure, if any.
func (f *file) change(verb Verb, call func(injected error) error) error {
	injected := f.disk.before(Op{verb, f.path})
	return f.use(verb, func() error {
		if f.access != vfs.ReadWrite && verb != Sync {
			return fs.ErrPermission
		}
		return call(injected)
	})
}

// reach returns how far towards end the file can grow, with the reason if that is not all the way.
func (f *file) reach(end int64) (int64, error) {
	size := int64(len(f.node.live))
	if f.disk.Capacity == 0 || end <= size {
		return end, nil
	}
	if most := size + max(f.disk.Capacity-f.disk.used(), 0); most < end {
		return most, errs.NoSpace
	}
	return end, nil
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	f.disk.read(f.node, f.path, offset, int64(len(p)))
	err = f.use("read", func() error {
		n = copy(p, f.node.live[min(offset, int64(len(f.node.live))):])
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.change(Write, func(injected error) error {
		end, err := f.reach(offset + int64(len(p)))
		n = int(max(end-offset, 0))
		if injected != nil {
			n = f.disk.random.IntN(n + 1)
			err = injected
		}
		f.node.write(p[:n], int(offset), f.disk.pageBytes)
		return err
	})
	return n, err
}

func (f *file) Allocate(offset, length int64) error {
	return f.change(Allocate, func(injected error) error {
		if injected != nil {
			return injected
		}
		end, err := f.reach(offset + length)
		f.node.resize(max(int(end), len(f.node.live)))
		return err
	})
}

func (f *file) Truncate(size int64) error {
	return f.change(Truncate, func(injected error) error {
		if injected == nil {
			f.node.resize(int(size))
		}
		return injected
	})
}

func (f *file) Trim(size int64) error { return f.Truncate(size) }

func (f *file) Sync() error {
	err := f.change(Sync, func(injected error) error {
		if injected == nil {
			f.node.sync(f.disk.pageBytes)
		} else {
			f.node.failSync(f.disk.pageBytes, f.disk.random)
		}
		return injected
	})
	if err != nil {
		return fmt.Errorf("%w: %w", vfs.ErrSync, err)
	}
	return nil
}

func (f *file) Size() (size int64, err error) {
	err = f.use("stat", func() error {
		size = int64(len(f.node.live))
		return nil
	})
	return size, err
}

func (*file) StartSync(_, _ int64) {}

func (f *file) WillNeed(offset, length int64) { f.disk.read(f.node, f.path, offset, length) }

func (f *file) Close() error {
	return f.use("close", func() error {
		f.closed = true
		f.node.users--
		return nil
	})
}

func (f *file) Map(length int64, access vfs.Access) (m vfs.Mapping, err error) {
	err = f.use("mmap", func() error {
		if access == vfs.ReadWrite && f.access != vfs.ReadWrite {
			return fs.ErrPermission
		}
		if access == vfs.ReadWrite && f.disk.MapsOnlyToRead {
			return errors.ErrUnsupported
		}
		if access == vfs.ReadOnly { // it must not move the bytes from under a writer's mapping
			length = min(length, int64(cap(f.node.live)))
		}
		f.node.reserve(int(length))
		f.node.users++
		m = &mapping{f.disk, f.node, f.path, f.node.live[:length:length], f.node.moves}
		return nil
	})
	return m, err
}

// A mapping is the file's live bytes themselves, so a write through it needs no call.
type mapping struct {
	disk  *Disk
	node  *node
	path  string
	bytes []byte
	moves int // of the node's bytes, when it was made
}

func (m *mapping) Bytes() []byte       { return m.bytes }
func (*mapping) Populate(_, _ int64)   {}
func (*mapping) PreferHuge(_, _ int64) {}
func (*mapping) NoReadAhead()          {}
func (*mapping) Flush() error          { return nil }

func (m *mapping) Unmap() error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if m.bytes == nil {
		return fs.ErrClosed
	}
	m.bytes = nil
	m.node.users--
	return nil
}
