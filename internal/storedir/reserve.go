package storedir

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/vfs"
)

// Freeing space takes a little: for the marks, and for the packed segment that stands in for the
// dead ones. The reserve is a file that holds that much back from appends.

func (d Dir) reservePath() string { return filepath.Join(d.Path, reserveName) }

// FillReserve grows the reserve towards a size, as far as the disk has room.
func (d Dir) FillReserve(bytes int64) error {
	f, err := d.FS.Open(d.reservePath(), vfs.ReadWrite)
	if errors.Is(err, fs.ErrNotExist) {
		f, err = d.FS.Create(d.reservePath())
	}
	if err == nil {
		err = errors.Join(fill(f, bytes), f.Close())
	}
	if errors.Is(err, errs.NoSpace) {
		return nil
	}
	return err
}

func fill(f vfs.File, bytes int64) error {
	const steps = 16
	size, err := f.Size()
	for step := bytes/steps + 1; size < bytes && err == nil; size += step {
		err = f.Allocate(size, min(step, bytes-size))
	}
	return err
}

// SpendReserve gives the reserve's space back to the disk.
func (d Dir) SpendReserve() error {
	f, err := d.FS.Open(d.reservePath(), vfs.ReadWrite)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// Some file systems hand out freed blocks only once the freeing is durable.
	if err = f.Truncate(0); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
