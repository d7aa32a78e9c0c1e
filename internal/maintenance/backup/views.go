package backup

import (
	"bytes"
	"errors"
	"path/filepath"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/view"
)

const viewBufferBytes = 1 << 20

// copyViews copies the source's views and checkpoint, if they are intact and cover no record past end. Without them,
// whoever opens the copy replays its whole log.
func (j *job) copyViews(end commitlog.Position) error {
	dest, err := engine.OpenParts(j.config, j.dest, j.parts.ID, nil)
	if err != nil {
		return err
	}
	defer dest.Log.Close()
	kept := dest.Views.Empty()
	defer kept.Close()
	saved, err := j.parts.Saved()
	if err != nil {
		return err
	}
	defer saved.Views.Close()
	c := saved.Checkpoint
	if saved.Views.Start == commitlog.Origin || c.Position > end || saved.Views.Check() != nil {
		return kept.Sweep(kept.Describe(dest.ID))
	}
	from, to := j.parts.Views.Paths(c), dest.Views.Paths(c)
	for i := range from {
		if err := j.copyView(from[i], to[i]); err != nil {
			return err
		}
	}
	err = checkViews(dest, c)
	if errors.Is(err, view.ErrDamaged) { // which must not pass for damage to the source
		return errors.New("the copy does not read back as it was written: " + err.Error())
	}
	if err != nil {
		return err
	}
	if err := checkpoint.Write(j.dest.FS, j.dest.Path, c); err != nil {
		return err
	}
	return kept.Sweep(c)
}

// checkViews verifies every checksum of the view files that a checkpoint names.
func checkViews(parts *engine.Parts, c *checkpoint.Checkpoint) error {
	views, err := parts.Views.At(c)
	if err != nil {
		return err
	}
	defer views.Close()
	return views.Check()
}

// copyView copies a file, unless the earlier backup has the same bytes under that name.
func (j *job) copyView(from, to string) (err error) {
	source, err := j.source.Open(from, vfs.ReadOnly)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	size, err := source.Size()
	if err != nil {
		return err
	}
	j.report.Bytes += size
	if j.hasCopy(source, size, to) {
		return nil
	}
	if err := vfs.MakeDir(j.dest.FS, filepath.Dir(to)); err != nil {
		return err
	}
	// It is written in place, since no checkpoint names it meanwhile, and a sweep knows its name.
	dst, err := j.dest.FS.Create(to)
	if err != nil {
		return err
	}
	j.report.CopiedBytes += size
	err = j.copyAndSync(source, size, dst)
	if err = errors.Join(err, dst.Close()); err != nil {
		// After a failed sync the file may read back whole, and the next backup would take it for durable.
		return errors.Join(err, j.dest.FS.Remove(to))
	}
	return j.dest.FS.SyncDir(filepath.Dir(to))
}

func (j *job) copyAndSync(source vfs.File, size int64, dst vfs.File) error {
	err := j.eachBlock(source, size, func(b []byte, at int64) error {
		_, err := dst.WriteAt(b, at)
		return err
	})
	if err != nil {
		return err
	}
	return dst.Sync()
}

var errDiffers = errors.New("the files differ")

// hasCopy reports whether a path holds a durable copy of a file. In doubt, it says no.
func (j *job) hasCopy(source vfs.File, size int64, path string) bool {
	file, err := j.dest.FS.Open(path, vfs.ReadWrite)
	if err != nil {
		return false
	}
	theirs, err := file.Size()
	if err == nil && theirs == size {
		buf := make([]byte, min(size, viewBufferBytes))
		err = j.eachBlock(source, size, func(b []byte, at int64) error {
			if got, err := vfs.ReadUpTo(file, buf[:len(b)], at); err != nil || !bytes.Equal(got, b) {
				return errDiffers
			}
			return nil
		})
	}
	// An interrupted backup may have left it whole and not yet synced.
	return errors.Join(err, file.Sync(), file.Close(), j.dest.FS.SyncDir(filepath.Dir(path))) == nil && theirs == size
}

func (j *job) eachBlock(file vfs.File, size int64, visit func(b []byte, at int64) error) error {
	buf := make([]byte, min(size, viewBufferBytes))
	for at := int64(0); at < size; at += int64(len(buf)) {
		b, err := vfs.ReadUpTo(file, buf, at)
		if err != nil {
			return err
		}
		if err := errors.Join(visit(b, at), j.ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
