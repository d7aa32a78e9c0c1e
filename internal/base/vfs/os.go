package vfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/edsrzf/mmap-go"

	"github.com/braidlog/braid/internal/base/errs"
)

// The modes of what only its owner may use.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// OS is the real file system.
type OS struct{}

// typed marks a full disk, which each system reports in its own way.
func typed(err error) error {
	if err != nil && isNoSpace(err) {
		return fmt.Errorf("%w: %w", errs.NoSpace, err)
	}
	return err
}

func syncError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrSync, typed(err))
}

func openFile(path string, flags int) (File, error) {
	f, err := open(path, flags)
	if err != nil {
		return nil, typed(err)
	}
	return osFile{f}, nil
}

// Create implements FS.
func (OS) Create(path string) (File, error) {
	f, err := create(path)
	if err != nil {
		return nil, typed(err)
	}
	return osFile{f}, nil
}

// Open implements FS.
func (OS) Open(path string, access Access) (File, error) {
	if access == ReadWrite {
		return openFile(path, os.O_RDWR)
	}
	return openFile(path, os.O_RDONLY)
}

// Remove implements FS.
func (OS) Remove(path string) error { return remove(path) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return typed(rename(from, to)) }

// Link implements FS.
func (OS) Link(from, to string) error { return typed(os.Link(from, to)) }

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return typed(mkdir(path)) }

// MkdirLike implements FS.
func (OS) MkdirLike(path, model string) error { return typed(mkdirLike(path, model)) }

// RemovesOpenFiles implements FS.
func (OS) RemovesOpenFiles() bool { return runtime.GOOS != "windows" }

// Protect implements FS.
func (OS) Protect(dir string, names []string) ([]string, error) { return protect(dir, names) }

// List implements FS.
func (OS) List(dir string) ([]string, error) {
	entries, err := readDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// SyncDir implements FS.
func (OS) SyncDir(dir string) error { return syncDir(dir) }

// Lock implements FS. The file holds the owner's process id, for the error that others get.
func (OS) Lock(path string) (io.Closer, error) {
	lock, err := tryLock(path)
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, typed(err))
	}
	if lock == nil {
		return nil, fmt.Errorf("%w: %s has it open", errs.Locked, lockHolder(path))
	}
	// The id is a courtesy. A full disk must not keep the store from opening.
	_ = writeProcessID(path)
	return lock, nil
}

func writeProcessID(path string) error {
	f, err := create(path)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, os.Getpid())
	return errors.Join(err, f.Close())
}

func lockHolder(path string) string {
	text, err := ReadPrefix(OS{}, path, 32)
	if err != nil {
		return "another process"
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return "another process"
	}
	return "process " + strconv.Itoa(pid)
}

type osFile struct{ *os.File }

func (f osFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(p, offset)
	return n, typed(err)
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Map(length int64, access Access) (Mapping, error) {
	length, err := f.mappable(length, access)
	if err != nil {
		return nil, err
	}
	if length <= 0 || int64(int(length)) != length {
		return nil, f.pathError("mmap", errors.New("length out of range"))
	}
	protection := mmap.RDONLY
	if access == ReadWrite {
		protection = mmap.RDWR
	}
	data, err := mmap.MapRegion(f.File, int(length), protection, 0, 0)
	if err == nil {
		return &osMapping{data}, nil
	}
	if now, sizeErr := f.mappable(length, access); sizeErr == nil && now < length { // A writer has trimmed the file.
		return f.Map(now, access)
	}
	return nil, f.pathError("mmap", err)
}

func (f osFile) pathError(op string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: op, Path: f.Name(), Err: err}
}

type osMapping struct{ data mmap.MMap }

func (m *osMapping) Bytes() []byte { return m.data }
func (m *osMapping) Unmap() error  { return m.data.Unmap() }
