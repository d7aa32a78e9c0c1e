package backup

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/clock"
)

// copyHold gives the copy the state of the source's clock if expiry is held there, and reports whether it did.
// Without that state, the copy would trust the time of its last record, which was read from the suspect clock.
func (j *job) copyHold() (held bool, err error) {
	state, err := clock.Load(j.source, j.parts.Dir.Path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errs.Damaged) {
		return false, nil // the source, too, goes by its last record
	}
	if err != nil {
		return false, err
	}
	if !state.MayHold(j.report.LastStoredAt) {
		return false, nil
	}
	return true, clock.Save(j.dest.FS, j.dest.Path, state)
}

// removeHold removes the clock's state that an earlier copy has left in the destination, if any.
func (j *job) removeHold() error {
	err := j.dest.FS.Remove(filepath.Join(j.dest.Path, clock.FileName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return j.dest.FS.SyncDir(j.dest.Path)
}
