package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
)

// TempSuffix ends the name of a file that Replace has not yet put in place.
const TempSuffix = ".tmp"

// Replace puts a file in place durably. After a crash, path holds all of the old file or the new.
func Replace(fsys FS, path string, fill func(File) error) error {
	temp := path + TempSuffix
	f, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(temp))
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// WriteFile is Replace for contents that are in memory.
func WriteFile(fsys FS, path string, data []byte) error {
	return Replace(fsys, path, func(f File) error {
		_, err := f.WriteAt(data, 0)
		return err
	})
}

// ReadPrefix returns the first limit bytes of a file, or all of a shorter one.
func ReadPrefix(fsys FS, path string, limit int64) (data []byte, err error) {
	f, err := fsys.Open(path, ReadOnly)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	return ReadUpTo(f, make([]byte, min(size, limit)), 0)
}

// ReadUpTo fills buf from offset, and returns the part of it that the file reaches.
func ReadUpTo(f File, buf []byte, offset int64) ([]byte, error) {
	n, err := f.ReadAt(buf, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:n], err
}

// FileSize returns the length of the file at path.
func FileSize(fsys FS, path string) (int64, error) {
	f, err := fsys.Open(path, ReadOnly)
	if err != nil {
		return 0, err
	}
	size, err := f.Size()
	return size, errors.Join(err, f.Close())
}

// MakeDir makes a folder and any missing parents, durably. It syncs the parent of a folder that
// exists too, since the process that made the folder may have died before it could.
func MakeDir(fsys FS, dir string) error {
	parent := filepath.Dir(dir)
	err := fsys.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = MakeDir(fsys, parent); err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	err = fsys.SyncDir(parent)
	if existed && errors.Is(err, fs.ErrPermission) {
		return nil // someone else made it, in a folder that we may pass through but not open
	}
	return err
}

// WriteZeros writes zeros over a range, a page at a time. One large write would make the kernel
// cache the range in large folios, and count a whole folio as written for each byte changed later.
func WriteZeros(f io.WriterAt, offset, length int64) error {
	var zeros [PageBytes]byte
	for end := offset + length; offset < end; {
		n := min(end-offset, PageBytes-offset%PageBytes)
		if _, err := f.WriteAt(zeros[:n], offset); err != nil {
			return err
		}
		offset += n
	}
	return nil
}
