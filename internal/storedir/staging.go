package storedir

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/vfs"
)

// A backup or a restore builds a whole log under stagedName, and two renames then put it in place of
// the one before. Between them that one is under formerName, and is still the store's log.
const (
	stagedName = commitlog.Dir + ".new"
	formerName = commitlog.Dir + ".old"

	stagedRaftName = raftName + ".new"
	formerRaftName = raftName + ".old"
)

func (d Dir) join(name string) string { return filepath.Join(d.Path, name) }

// Log returns the log's folder.
func (d Dir) Log() string {
	// Whoever reads the folder that is returned reports why this one cannot be read.
	if names, _ := d.FS.List(d.Path); slices.Contains(names, formerName) && !slices.Contains(names, commitlog.Dir) {
		return d.join(formerName)
	}
	return d.join(commitlog.Dir)
}

// Staged returns the folder in which a log is built.
func (d Dir) Staged() string { return d.join(stagedName) }

// Raft returns the folder of the Raft log, which only a cluster's node has.
func (d Dir) Raft() string { return d.join(raftName) }

// HasRaft reports whether the folder is a node's.
func (d Dir) HasRaft() bool {
	names, _ := d.FS.List(d.Path) // whoever locks the folder reports why it cannot be read
	return slices.Contains(names, raftName)
}

// ReplaceRaft has fill make a Raft log in an empty folder, and puts that in place of any other. After a crash
// there is the old one, the new one or none. The caller holds the lock.
func (d Dir) ReplaceRaft(fill func(dir string) error) error {
	err := d.UnstageRaft()
	if err == nil {
		err = fill(d.join(stagedRaftName))
	}
	if err == nil && d.HasRaft() {
		err = d.rename(d.Raft(), d.join(formerRaftName))
	}
	if err == nil {
		err = d.rename(d.join(stagedRaftName), d.Raft())
	}
	if err != nil {
		return err
	}
	return d.removeFolder(formerRaftName)
}

// UnstageRaft removes what an interrupted ReplaceRaft has left, which no erasure would reach.
func (d Dir) UnstageRaft() error {
	return errors.Join(d.removeFolder(stagedRaftName), d.removeFolder(formerRaftName))
}

// ClaimForNode is ClaimForCopy that takes a node's folder whatever has become of its store.
func (d Dir) ClaimForNode() (unlock func() error, err error) {
	if d.HasRaft() {
		return d.lock()
	}
	_, unlock, err = d.ClaimForCopy()
	return unlock, err
}

// ClaimForCopy takes the writer's lock on a folder that holds a store, or nothing but what an
// interrupted copy leaves. The identity is nil if there is no store.
func (d Dir) ClaimForCopy() (id *commitlog.StoreID, unlock func() error, err error) {
	identify := func() (*commitlog.StoreID, error) {
		id, err := d.Identify()
		if err == nil {
			return &id, nil
		}
		if errors.Is(d.checkVacant(stagedName), errVacant) {
			return nil, nil
		}
		return nil, err
	}
	if _, err := identify(); err != nil {
		return nil, nil, err
	}
	if unlock, err = d.lock(); err != nil {
		return nil, nil, err
	}
	if id, err = identify(); err != nil {
		return nil, nil, errors.Join(err, unlock())
	}
	return id, unlock, nil
}

// Unstage takes back what an interrupted copy has done. The caller holds the lock.
func (d Dir) Unstage() error {
	if log := d.Log(); log == d.join(formerName) {
		if err := d.rename(log, d.join(commitlog.Dir)); err != nil {
			return err
		}
	}
	return errors.Join(d.removeFolder(stagedName), d.removeFolder(formerName))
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
	if err := d.rename(d.join(commitlog.Dir), d.join(formerName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.rename(d.Staged(), d.join(commitlog.Dir)); err != nil {
		return err
	}
	return d.removeFolder(formerName)
}

func (d Dir) rename(from, to string) error {
	if err := d.FS.Rename(from, to); err != nil {
		return err
	}
	return d.FS.SyncDir(d.Path)
}

// removeFolder removes a folder of files durably, if it exists.
func (d Dir) removeFolder(name string) error {
	if _, err := d.FS.List(d.join(name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// The process before may have died before the rename that made the folder needless was durable.
	if err := d.FS.SyncDir(d.Path); err != nil {
		return err
	}
	if err := vfs.EmptyDir(d.FS, d.join(name)); err != nil {
		return err
	}
	return errors.Join(d.FS.Remove(d.join(name)), d.FS.SyncDir(d.Path))
}
