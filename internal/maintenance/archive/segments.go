package archive

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/storedir"
)

// maxOpenSegments bounds the disk that a writer keeps from being freed.
const maxOpenSegments = 4

// openSegments keeps the first plain segments that have yet to be sent open, so that the cleaner's rewriting them
// leaves no gap. It is safe for concurrent use, and its lock is never held during a request.
type openSegments struct {
	dir storedir.Dir

	mu    sync.Mutex
	files map[commitlog.Position]vfs.File // by base
	from  commitlog.Position
	// wanted is false until a writer knows where it stands, and while the bucket stays down. It is always false on a
	// system that removes no open file, where Erase would fail.
	wanted bool
}

// advance closes the segments before a base, and opens those from there on.
func (o *openSegments) advance(base commitlog.Position) error {
	o.mu.Lock()
	moved := !o.wanted || o.from != base
	o.from = base
	o.wanted = o.dir.FS.RemovesOpenFiles()
	o.closeBefore(base)
	o.mu.Unlock()
	if !moved {
		return nil
	}
	return o.refresh()
}

// release closes all segments, and opens none until advance is called.
func (o *openSegments) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.wanted = false
	o.closeBefore(maxPosition)
}

func (o *openSegments) closeBefore(base commitlog.Position) {
	for held, file := range o.files {
		if held < base {
			_ = file.Close() // It was only read.
			delete(o.files, held)
		}
	}
}

// refresh opens the segments that have been begun since its last call.
func (o *openSegments) refresh() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.wanted || len(o.files) == maxOpenSegments {
		return nil
	}
	logDir := o.dir.Log()
	bases, err := plainSegments(o.dir.FS, logDir)
	if err != nil {
		return err
	}
	for _, base := range bases {
		if base < o.from || o.files[base] != nil || len(o.files) == maxOpenSegments {
			continue
		}
		file, err := o.dir.FS.Open(filepath.Join(logDir, plainName(base)), vfs.ReadOnly)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		o.files[base] = file
	}
	return nil
}

// read calls visit with a plain segment, or fails with fs.ErrNotExist. It takes the file that has the name now, since a
// restore or a cluster may have replaced the log. Only if there is none does it take the one that it has kept open.
func (o *openSegments) read(base commitlog.Position, visit func(file vfs.File, removed bool) error) error {
	file, err := o.dir.FS.Open(filepath.Join(o.dir.Log(), plainName(base)), vfs.ReadOnly)
	if err == nil {
		return errors.Join(visit(file, false), file.Close())
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if errors.Is(err, fs.ErrNotExist) && o.files[base] != nil {
		return visit(o.files[base], true)
	}
	return err
}

// plainSegments returns the bases of the plain segments in a log's directory, in order.
func plainSegments(fsys vfs.FS, logDir string) (bases []commitlog.Position, _ error) {
	names, err := fsys.List(logDir)
	for _, name := range names {
		if s, ok := commitlog.ParseSegmentName(name); ok && !s.Rewritten() {
			bases = append(bases, s.Base)
		}
	}
	return bases, err
}
