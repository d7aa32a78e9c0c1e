package storedir

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/internal/base/vfs"
)

// A directory of files is replaced by two renames: it takes formerSuffix, and the one that was built under
// stagedSuffix takes its name.
//
// An overlay file system renames no directory of its lower layer. Such a directory has to be removed file by file, and
// must have stopped counting before the first one goes. So the staged directory is first given an empty file,
// inForceName, and takes precedence from then on. Under any other name than the staged one, that file means nothing.
//
// An image can be made of a store that has crashed at any of these steps, so the former directory and the staged one
// may lie in a lower layer too. Their files are then linked into a new directory.
const (
	stagedSuffix = ".new"
	formerSuffix = ".old"
	inForceName  = "in-force"
)

// stagedInForce reports whether the staged directory has taken over from the one with a name.
func (d Dir) stagedInForce(name string) bool {
	inForce, _ := d.checkInForce(name) // a writer reports the error, in finishOrDiscard
	return inForce
}

func (d Dir) checkInForce(name string) (bool, error) {
	names, err := d.FS.List(d.join(name + stagedSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return slices.Contains(names, inForceName), err
}

// replace puts the staged directory, which is durable, in place of any that has the name.
func (d Dir) replace(name string) error {
	staged := d.join(name + stagedSuffix)
	err := d.rename(d.join(name), d.join(name+formerSuffix))
	if errors.Is(err, vfs.ErrImmovable) {
		if err := vfs.WriteFile(d.FS, filepath.Join(staged, inForceName), nil); err != nil {
			return err
		}
		return d.finishOrDiscard(name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.rename(staged, d.join(name)); err != nil {
		return err
	}
	return d.removeDirectory(name + formerSuffix)
}

// finishOrDiscard gives the name to a staged directory that is in force. It removes any other, and the former one.
func (d Dir) finishOrDiscard(name string) error {
	// The process before may have died before the creation or the removal of inForceName was durable.
	if err := d.syncIfPresent(name + stagedSuffix); err != nil {
		return err
	}
	inForce, err := d.checkInForce(name)
	if err != nil {
		return err
	}
	if inForce {
		if err := d.promoteStaged(name); err != nil {
			return err
		}
	}
	return errors.Join(d.removeDirectory(name+stagedSuffix), d.removeDirectory(name+formerSuffix))
}

func (d Dir) syncIfPresent(name string) error {
	_, err := d.FS.List(d.join(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return d.FS.SyncDir(d.join(name))
}

// promoteStaged moves the files of a staged directory that is in force to the name, in place of all that is there.
func (d Dir) promoteStaged(name string) error {
	staged, target := d.join(name+stagedSuffix), d.join(name)
	if err := d.removeDirectory(name); err != nil {
		return err
	}
	err := d.rename(staged, target)
	if err == nil {
		return d.removeInForce(target)
	}
	if !errors.Is(err, vfs.ErrImmovable) {
		return err
	}
	if err := d.linkFiles(staged, target); err != nil {
		return err
	}
	return d.removeInForce(staged)
}

func (d Dir) removeInForce(dir string) error {
	if err := d.FS.Remove(filepath.Join(dir, inForceName)); err != nil {
		return err
	}
	return d.FS.SyncDir(dir)
}

// restoreFormer gives the name, which is free, back to the former directory or to a new one with its files.
func (d Dir) restoreFormer(name string) error {
	former, staged := d.join(name+formerSuffix), d.join(name+stagedSuffix)
	if err := d.rename(former, d.join(name)); !errors.Is(err, vfs.ErrImmovable) {
		return err
	}
	if err := d.removeDirectory(name + stagedSuffix); err != nil {
		return err
	}
	if err := d.linkFiles(former, staged); err != nil {
		return err
	}
	return d.rename(staged, d.join(name))
}

// linkFiles durably makes a directory with the files of another, except for inForceName.
func (d Dir) linkFiles(from, to string) error {
	names, err := d.FS.List(from)
	if err != nil {
		return err
	}
	if err := vfs.MakeDir(d.FS, to); err != nil {
		return err
	}
	for _, name := range names {
		if name == inForceName {
			continue
		}
		if err := d.FS.Link(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return d.FS.SyncDir(to)
}
