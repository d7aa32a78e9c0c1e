package snapshot

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
)

// files is a file system in which some files, and the list of segments, stay as they were.
type files struct {
	vfs.FS
	logDir string
	listed []string
	held   map[string]*file // nil for one that was missing

	// The last segment is shown only up to its length at the snapshot's moment.
	lastPath  string
	lastBytes int64
}

func (f *files) pathOf(s commitlog.Segment) string { return filepath.Join(f.logDir, s.String()) }

// pin opens a file and keeps it open, or remembers that it is missing. It reports whether the file exists.
func (f *files) pin(path string) (found bool, err error) {
	if held, tried := f.held[path]; tried {
		return held != nil, nil
	}
	opened, err := f.FS.Open(path, vfs.ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		f.held[path] = nil
		return false, nil
	}
	if err != nil {
		return false, err
	}
	f.held[path] = &file{opened}
	return true, nil
}

func (f *files) unpin(path string) {
	if held := f.held[path]; held != nil {
		_ = held.File.Close() // only read
	}
	delete(f.held, path)
}

// copy keeps a small file in memory and closes it. The writer replaces such files, which some systems refuse while
// they are open.
func (f *files) copy(path string) error {
	if found, err := f.pin(path); !found {
		return err
	}
	held := f.held[path]
	size, err := held.Size()
	if err != nil {
		return err
	}
	b, err := vfs.ReadUpTo(held, make([]byte, min(size, maxCopyBytes)), 0)
	if err != nil {
		return err
	}
	opened := held.File
	held.File = copied{opened, bytes.NewReader(b)}
	return opened.Close()
}

// Open implements vfs.FS.
func (f *files) Open(path string, access vfs.Access) (vfs.File, error) {
	opened, err := f.open(path, access)
	if err != nil || path != f.lastPath {
		return opened, err
	}
	return limited{opened, f.lastBytes}, nil
}

func (f *files) open(path string, access vfs.Access) (vfs.File, error) {
	switch held, tried := f.held[path]; {
	case !tried:
		return f.FS.Open(path, access)
	case held == nil:
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	default:
		return held, nil
	}
}

// List implements vfs.FS.
func (f *files) List(dir string) ([]string, error) {
	if dir == f.logDir {
		return slices.Clone(f.listed), nil
	}
	return f.FS.List(dir)
}

// Close lets go of the files. Open then goes by their names, under which they may be missing or have been replaced.
func (f *files) Close() {
	for path := range f.held {
		f.unpin(path)
	}
}

// maxCopyBytes is as much of a checkpoint as is ever read.
const maxCopyBytes = 16 << 20

// A copied is a closed file that can still be read.
type copied struct {
	vfs.File
	contents *bytes.Reader
}

func (c copied) ReadAt(p []byte, offset int64) (int, error) { return c.contents.ReadAt(p, offset) }
func (c copied) Size() (int64, error)                       { return c.contents.Size(), nil }
func (copied) Close() error                                 { return nil }

// A file is shared by all who open it.
type file struct{ vfs.File }

func (*file) Close() error { return nil }

// A limited is a file that ends at a limit.
type limited struct {
	vfs.File
	limit int64
}

func (f limited) Size() (int64, error) {
	size, err := f.File.Size()
	return min(size, f.limit), err
}

func (f limited) ReadAt(p []byte, offset int64) (int, error) {
	room := max(f.limit-offset, 0)
	if int64(len(p)) <= room {
		return f.File.ReadAt(p, offset)
	}
	n, err := f.File.ReadAt(p[:room], offset)
	if err == nil {
		err = io.EOF
	}
	return n, err
}
