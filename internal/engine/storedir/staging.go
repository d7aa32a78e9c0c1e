package storedir

import (
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/clock"
)

// A backup, a restore or a node builds a whole log in a staged directory, and then puts that in place of the one
// before. replace.go says how.
const (
	stagedName = commitlog.Dir + stagedSuffix
	formerName = commitlog.Dir + formerSuffix
	// A restore from a bucket first puts its source together in fetchedName.
	fetchedName = "fetched"
)

func (d Dir) join(name string) string { return filepath.Join(d.Path, name) }

// Log returns the log's directory.
func (d Dir) Log() string {
	// Whoever reads the directory that is returned reports why this one cannot be read.
	names, _ := d.FS.List(d.Path)
	switch {
	case slices.Contains(names, stagedName) && d.stagedInForce(commitlog.Dir):
		return d.Staged()
	case slices.Contains(names, formerName) && !slices.Contains(names, commitlog.Dir):
		return d.join(formerName)
	}
	return d.join(commitlog.Dir)
}

// Staged returns the directory in which a log is built.
func (d Dir) Staged() string { return d.join(stagedName) }

// Fetched returns the directory in which a restore puts together the store that it is going to copy.
func (d Dir) Fetched() string { return d.join(fetchedName) }

// RemoveFetched removes that directory, which no erasure would reach. The caller holds the lock.
func (d Dir) RemoveFetched() error {
	if !d.hasFetched() {
		return nil
	}
	if err := d.removeDirectory(filepath.Join(fetchedName, commitlog.Dir)); err != nil {
		return err
	}
	return d.removeDirectory(fetchedName)
}

// hasFetched reports whether there is such a directory, and it is not another program's of the same name.
func (d Dir) hasFetched() bool {
	names, err := d.FS.List(d.Fetched())
	ours := []string{commitlog.Dir, clock.FileName, clock.FileName + vfs.TempSuffix}
	return err == nil && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(ours, name) })
}

// Raft returns the directory of the Raft log, which only a cluster's node has.
func (d Dir) Raft() string {
	if d.stagedInForce(raftName) {
		return d.join(raftName + stagedSuffix)
	}
	return d.join(raftName)
}

// HasRaft reports whether the directory is a node's.
func (d Dir) HasRaft() bool {
	names, _ := d.FS.List(d.Path) // whoever locks the directory reports why it cannot be read
	return slices.Contains(names, filepath.Base(d.Raft()))
}

// ReplaceRaft has fill make a Raft log in an empty directory, and puts that in place of any other. After a crash
// there is the old one, the new one or none. The caller holds the lock.
func (d Dir) ReplaceRaft(fill func(dir string) error) error {
	if err := d.UnstageRaft(); err != nil {
		return err
	}
	if err := fill(d.join(raftName + stagedSuffix)); err != nil {
		return err
	}
	return d.replace(raftName)
}

// UnstageRaft finishes an interrupted ReplaceRaft or removes what it has left, which no erasure would reach.
func (d Dir) UnstageRaft() error { return d.finishOrDiscard(raftName) }

// LockForNode takes the writer's lock for a cluster's node. It accepts a directory that has a Raft log, whatever has
// become of its store, and otherwise one that LockForCopy accepts.
func (d Dir) LockForNode(logger *slog.Logger) (unlock func() error, err error) {
	if d.HasRaft() {
		return d.lock(logger)
	}
	_, unlock, err = d.LockForCopy(logger)
	return unlock, err
}

// LockForCopy takes the writer's lock on a directory that holds a store, or nothing but what an
// interrupted copy leaves. The identity is nil if there is no store.
func (d Dir) LockForCopy(logger *slog.Logger) (id *commitlog.StoreID, unlock func() error, err error) {
	identify := func() (*commitlog.StoreID, error) {
		id, err := d.Identify()
		if err == nil {
			return &id, nil
		}
		debris := []string{stagedName, clock.FileName, clock.FileName + vfs.TempSuffix}
		if d.hasFetched() {
			debris = append(debris, fetchedName)
		}
		if errors.Is(d.checkVacant(debris...), errVacant) {
			return nil, nil
		}
		return nil, err
	}
	if _, err := identify(); err != nil {
		return nil, nil, err
	}
	if unlock, err = d.lock(logger); err != nil {
		return nil, nil, err
	}
	if id, err = identify(); err != nil {
		return nil, nil, errors.Join(err, unlock())
	}
	return id, unlock, nil
}

// Unstage takes back what an interrupted copy has done, or finishes one whose log is in force already. The caller
// holds the lock.
func (d Dir) Unstage() error {
	// Log would hide a failure to list, and the former log, which may be the only one, would be removed.
	names, err := d.FS.List(d.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	inForce, err := d.checkInForce(commitlog.Dir)
	if err != nil {
		return err
	}
	if !inForce && slices.Contains(names, formerName) && !slices.Contains(names, commitlog.Dir) {
		if err := d.restoreFormer(commitlog.Dir); err != nil {
			return err
		}
	}
	return d.finishOrDiscard(commitlog.Dir)
}

// Install puts the staged log, which is durable, in place. The checkpoint goes first, since it describes
// another log. The caller holds the lock.
func (d Dir) Install() error {
	if err := d.FS.Remove(checkpoint.Path(d.Path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.FS.SyncDir(d.Path); err != nil {
		return err
	}
	return d.replace(commitlog.Dir)
}

func (d Dir) rename(from, to string) error {
	if err := d.FS.Rename(from, to); err != nil {
		return err
	}
	return d.FS.SyncDir(d.Path)
}

// removeDirectory removes a directory of files durably, if it exists.
func (d Dir) removeDirectory(name string) error {
	_, err := d.FS.List(d.join(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if vfs.NoDescriptors(err) {
		return err
	}
	// The process before may have died before the rename that made the directory needless was durable.
	if err := d.FS.SyncDir(d.Path); err != nil {
		return err
	}
	if err := vfs.EmptyDir(d.FS, d.join(name)); err != nil {
		return err
	}
	return errors.Join(d.FS.Remove(d.join(name)), d.FS.SyncDir(d.Path))
}
