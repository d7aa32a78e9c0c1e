package storedir

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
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
		err = errors.Join(fill(f, bytes, sha256.Sum256([]byte(d.Path))), f.Close())
	}
	if errors.Is(err, errs.NoSpace) {
		return nil
	}
	return err
}

// fill writes bytes that no file system can compress or share with another store's. Blocks that are only
// allocated, or hold zeros, take no room on some.
func fill(f vfs.File, bytes int64, seed [32]byte) error {
	const steps = 16
	size, err := f.Size()
	if err != nil {
		return err
	}
	start, err := vfs.ReadUpTo(f, make([]byte, 16), 0)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(start, func(b byte) bool { return b != 0 }) { // as format 1 has left it
		size = 0
	}
	if size >= bytes {
		return nil
	}
	binary.LittleEndian.PutUint64(seed[:], uint64(size))
	noise, buf := rand.NewChaCha8(seed), make([]byte, bytes/steps+1)
	for ; size < bytes; size += int64(len(buf)) {
		buf = buf[:min(int64(len(buf)), bytes-size)]
		_, _ = noise.Read(buf) // documented never to fail
		if _, err := f.WriteAt(buf, size); err != nil {
			return err
		}
	}
	return nil
}

// ReleaseReserve gives the reserve's space back to the disk. It removes the file, since a Btrfs that has no room for
// metadata refuses even to truncate it.
func (d Dir) ReleaseReserve() error {
	err := d.FS.Remove(d.reservePath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return d.FS.SyncDir(d.Path) // Some file systems hand out freed blocks only once the freeing is durable.
}
