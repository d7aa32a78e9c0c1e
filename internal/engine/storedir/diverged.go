package storedir

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A node that is about to replace a log which may hold the only copy of an acknowledged write first sets it aside,
// in a directory whose name starts with divergedPrefix. That directory has the layout of a store, and only the
// operator removes it. It is built under divergedStaging and renamed when it is durable, and the log itself is
// left as it is. So at any moment the log is whole in at least one of the two places.
const (
	divergedPrefix  = "diverged-"
	divergedStaging = "diverged" + stagedSuffix
)

// SetAsideLog keeps the commit log as it is now in a directory of its own, and returns that. The label ends its name
// and has to identify the log's contents, since a repeated call keeps nothing more. The caller holds the lock, and
// nothing is appended or cleaned meanwhile.
func (d Dir) SetAsideLog(label string) (path string, err error) {
	return d.setAside(d.Log(), commitlog.Dir, label)
}

// SetAsideRaft is SetAsideLog for the Raft log.
func (d Dir) SetAsideRaft(label string) (path string, err error) {
	return d.setAside(d.Raft(), raftName, label)
}

func (d Dir) setAside(from, name, label string) (path string, err error) {
	path = d.join(divergedPrefix + label)
	existing, err := d.Diverged()
	if err != nil {
		return "", err
	}
	if slices.Contains(existing, path) {
		// The attempt before may have ended before the name was durable.
		return path, d.FS.SyncDir(d.Path)
	}
	if err := d.UnstageDiverged(); err != nil {
		return "", err
	}
	if err := d.cloneSegments(from, d.join(filepath.Join(divergedStaging, name))); err != nil {
		return "", errors.Join(err, d.UnstageDiverged())
	}
	return path, d.rename(d.join(divergedStaging), path)
}

// cloneSegments durably makes a directory with the segments of another. It links them where it can, which takes no
// space. The last one is copied, since a node that crashes before it has replaced the log may append to that.
func (d Dir) cloneSegments(from, to string) error {
	names, err := d.FS.List(from)
	if err != nil {
		return err
	}
	if err := vfs.MakeDir(d.FS, to); err != nil {
		return err
	}
	segments := slices.DeleteFunc(names, func(name string) bool { return !commitlog.IsSegmentName(name) })
	for i, name := range segments {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		if i < len(segments)-1 && d.FS.Link(source, target) == nil {
			err = d.syncFile(target)
		} else {
			err = d.copyFile(source, target)
		}
		if err != nil {
			return err
		}
	}
	return d.FS.SyncDir(to)
}

func (d Dir) syncFile(path string) error {
	f, err := d.FS.Open(path, vfs.ReadWrite)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (d Dir) copyFile(from, to string) (err error) {
	source, err := d.FS.Open(from, vfs.ReadOnly)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	size, err := source.Size()
	if err != nil {
		return err
	}
	return vfs.Replace(d.FS, to, func(target vfs.File) error {
		_, err := io.Copy(io.NewOffsetWriter(target, 0), io.NewSectionReader(source, 0, size))
		return err
	})
}

// UnstageDiverged removes what an interrupted attempt to set a log aside has left, which no erasure would reach.
func (d Dir) UnstageDiverged() error {
	for _, name := range []string{commitlog.Dir, raftName} {
		if err := d.removeDirectory(filepath.Join(divergedStaging, name)); err != nil {
			return err
		}
	}
	return d.removeDirectory(divergedStaging)
}

// Diverged returns the paths of the logs that have been set aside.
func (d Dir) Diverged() (paths []string, err error) {
	names, err := d.FS.List(d.Path)
	for _, name := range names {
		if strings.HasPrefix(name, divergedPrefix) {
			paths = append(paths, d.join(name))
		}
	}
	return paths, err
}

// CheckDiverged fails with errs.Diverged, and names them, if there are logs that have been set aside.
func (d Dir) CheckDiverged() error {
	paths, err := d.Diverged()
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return nil
	}
	return fmt.Errorf("%w and is set aside in %s, which may hold the only copy of acknowledged writes; read them from there, and then remove it",
		errs.Diverged, strings.Join(paths, " and "))
}

// ResumeInstall is Install that can be called again after it has failed, at whatever step.
func (d Dir) ResumeInstall() error {
	names, err := d.FS.List(d.Path)
	if err != nil {
		return err
	}
	inForce, err := d.checkInForce(commitlog.Dir)
	if err != nil {
		return err
	}
	switch {
	case inForce:
		return d.finishOrDiscard(commitlog.Dir)
	case slices.Contains(names, stagedName):
		return d.Install()
	case slices.Contains(names, formerName):
		return d.removeDirectory(formerName)
	}
	return d.FS.SyncDir(d.Path)
}
