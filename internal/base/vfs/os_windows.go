package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/windows"
)

// ErrNotDirectory is List's answer for a path that is a file or leads through one. syscall.ENOTDIR will
// not do: here it is the error for a missing parent, and matches fs.ErrNotExist.
const ErrNotDirectory = windows.ERROR_DIRECTORY

const errReadOnlyVolume = windows.ERROR_WRITE_PROTECT

// How long a call waits for a file that is in use: a reader may be reading the checkpoint, or a virus
// scanner a new file. What cannot be removed now is removed later, so that waits least.
const (
	renameTimeout = 2 * time.Second
	openTimeout   = 250 * time.Millisecond
	removeTimeout = 10 * time.Millisecond
)

func isNoSpace(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL) ||
		errors.Is(err, windows.ERROR_DISK_QUOTA_EXCEEDED)
}

// mayBeInUse reports whether an error is one that a file in use causes. Access is denied to one that is
// mapped, is being removed, or is the target of a rename and open.
func mayBeInUse(err error) bool {
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}

// persist repeats a call for a while, as long as its file may be in use.
func persist(timeout time.Duration, call func() error) error {
	const longestPause = 16 * time.Millisecond
	err := call()
	for pause := time.Millisecond; timeout > 0 && mayBeInUse(err); pause = min(2*pause, longestPause) {
		time.Sleep(pause)
		timeout -= pause
		err = call()
	}
	return err
}

// persistOpening is persist for a call that opens a file or a directory, which another may be making,
// renaming or removing just then.
func persistOpening[T any](call func() (T, error)) (result T, err error) {
	err = persist(openTimeout, func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}

func open(path string, flags int) (*os.File, error) {
	return persistOpening(func() (*os.File, error) { return os.OpenFile(path, flags, fileMode) })
}

func openToSync(path string) (*os.File, error) {
	return persistOpening(func() (*os.File, error) { return openShared(path, windows.GENERIC_WRITE) })
}

// openShared opens a file or a directory without standing in anyone's way.
func openShared(path string, access uint32) (*os.File, error) {
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	var h windows.Handle
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		h, err = windows.CreateFile(name, access, share, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(h), path), nil
}

func remove(path string) error {
	err := persist(removeTimeout, func() error { return os.Remove(path) })
	if !mayBeInUse(err) {
		return err
	}
	// Whoever may open the file to remove it has not been refused for want of permission.
	f, refusal := openShared(path, windows.DELETE)
	switch {
	case refusal == nil:
		err = errors.Join(err, f.Close())
	case !errors.Is(refusal, windows.ERROR_SHARING_VIOLATION):
		return refusal
	}
	return fmt.Errorf("%w: %w", ErrInUse, err)
}

func rename(from, to string) error {
	return persist(renameTimeout, func() error { return os.Rename(from, to) })
}

func readDir(dir string) ([]os.DirEntry, error) {
	entries, err := persistOpening(func() ([]os.DirEntry, error) { return os.ReadDir(dir) })
	if errors.Is(err, fs.ErrNotExist) && leadsToFile(dir) {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: ErrNotDirectory}
	}
	return entries, err
}

// leadsToFile reports whether the longest part of a path that exists is a file.
func leadsToFile(path string) bool {
	if info, err := os.Stat(path); err == nil {
		return !info.IsDir()
	}
	parent := filepath.Dir(path)
	return parent != path && leadsToFile(parent)
}

// syncDir flushes a handle that may write to the directory, which makes its names durable: see "Flushing
// Cached Data" in Microsoft's File System Algorithms. A file system that has no such call offers no other.
func syncDir(dir string) error {
	f, err := openToSync(dir)
	if err != nil {
		return err
	}
	if err = f.Sync(); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, windows.ERROR_INVALID_FUNCTION) {
		err = nil
	}
	return errors.Join(syncError(err), f.Close())
}

// Sync is FlushFileBuffers, which takes only a handle that may write. The name is still this file's,
// since an open file cannot be renamed or removed.
func (f osFile) Sync() error {
	err := f.File.Sync()
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		var writable *os.File
		if writable, err = openToSync(f.Name()); err == nil {
			err = errors.Join(writable.Sync(), writable.Close())
		}
	}
	return syncError(err)
}

// Truncate leaves zeros in place of the bytes while any process has them mapped.
func (f osFile) Truncate(size int64) error {
	if err := f.File.Truncate(size); !errors.Is(err, windows.ERROR_USER_MAPPED_FILE) {
		return typed(err)
	}
	buf := make([]byte, WindowBytes)
	for at := size; ; at += WindowBytes {
		b, err := ReadUpTo(f, buf, at)
		if err == nil && slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) {
			err = WriteZeros(f, at, int64(len(b)))
		}
		if err != nil || len(b) < len(buf) {
			return err
		}
	}
}

func (f osFile) Trim(size int64) error {
	err := f.File.Truncate(size)
	if errors.Is(err, windows.ERROR_USER_MAPPED_FILE) {
		return fmt.Errorf("%w: %w", ErrInUse, err)
	}
	return typed(err)
}

// mappable refuses a mapping for writing. It would grow the file to the mapping's whole length at once
// and keep it from being trimmed, and Windows does not promise that ReadAt sees what is written to it.
func (f osFile) mappable(length int64, access Access) (int64, error) {
	if access == ReadWrite {
		return 0, f.pathError("mmap", errors.ErrUnsupported)
	}
	size, err := f.Size()
	return min(length, size), err
}

// A fileLock is a lock on the file itself, which Windows lets nobody delete meanwhile.
type fileLock struct{ *os.File }

// lockedByte lies far past the file's end, since nobody else can read or write a locked byte.
func lockedByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: math.MaxInt32} }

// tryLock returns nil if another holds the lock.
func tryLock(path string) (io.Closer, error) {
	f, err := open(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	switch err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, lockedByte()); {
	case err == nil:
		return fileLock{f}, nil
	case errors.Is(err, windows.ERROR_LOCK_VIOLATION):
		return nil, f.Close()
	default:
		return nil, errors.Join(os.NewSyscallError("LockFileEx", err), f.Close())
	}
}

// Close unlocks first, since Windows may take its time over the locks of a closed file.
func (l fileLock) Close() error {
	err := windows.UnlockFileEx(windows.Handle(l.Fd()), 0, 1, 0, lockedByte())
	return errors.Join(os.NewSyscallError("UnlockFileEx", err), l.File.Close())
}
