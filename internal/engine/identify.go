package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/vfs"
)

const lockName = "LOCK"

// errVacant is identify's answer for a folder that is missing or holds nothing.
var errVacant = fmt.Errorf("%w: there is no store there (%w)", errs.NotStore, fs.ErrNotExist)

// bystanders are what systems leave in a folder that its owner thinks of as empty.
var bystanders = []string{"lost+found", ".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".keep"}

func (c *Config) logDir() string { return filepath.Join(c.Dir, commitlog.Dir) }

// identify returns the identity of the store in the folder, and writes nothing.
func (c *Config) identify() (commitlog.StoreID, error) {
	if _, err := c.FS.List(c.Dir); errors.Is(err, syscall.ENOTDIR) {
		return commitlog.StoreID{}, fmt.Errorf("%w: it is not a folder", errs.NotStore)
	}
	saved, savedErr := checkpoint.Read(c.FS, c.Dir)
	if errors.Is(savedErr, errs.NewerFormat) {
		return commitlog.StoreID{}, savedErr
	}
	id, err := commitlog.Identify(c.FS, c.logDir())
	noLog := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	switch {
	case savedErr == nil && (noLog || errors.Is(err, errs.Damaged) || errors.Is(err, errs.NotStore)):
		return saved.ID, nil // ours, so replay will say what is wrong with the log
	case noLog:
		return id, c.checkVacant()
	}
	return id, err
}

// checkVacant returns errVacant if the folder holds at most what an interrupted creation leaves.
func (c *Config) checkVacant() error {
	names, err := c.FS.List(c.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range names {
		if name == lockName || slices.Contains(bystanders, name) {
			continue
		}
		if name == commitlog.Dir {
			inside, err := c.FS.List(c.logDir())
			if err == nil && !slices.ContainsFunc(inside, func(n string) bool { return !strings.HasSuffix(n, vfs.TempSuffix) }) {
				continue
			}
		}
		return fmt.Errorf("%w: the folder holds other files, such as %q; use an empty or a new one", errs.NotStore, name)
	}
	return errVacant
}

// claim takes the writer's lock, and creates the store if there is none. It writes nothing into a
// folder that holds something else.
func (c *Config) claim() (id commitlog.StoreID, unlock func() error, err error) {
	if _, err := c.identify(); err != nil && !errors.Is(err, errVacant) {
		return id, nil, err
	}
	if err := vfs.MakeDir(c.FS, c.Dir); err != nil {
		return id, nil, err
	}
	lock, err := c.FS.Lock(filepath.Join(c.Dir, lockName))
	if err != nil {
		return id, nil, err
	}
	if id, err = c.identify(); errors.Is(err, errVacant) { // again, now that nobody else can create it
		binary.LittleEndian.PutUint64(id[:8], c.Random())
		binary.LittleEndian.PutUint64(id[8:], c.Random())
		err = commitlog.Create(c.FS, c.logDir(), id)
	}
	if err == nil {
		// The last writer may have died between replacing the checkpoint and syncing its name.
		err = c.FS.SyncDir(c.Dir)
	}
	if err != nil {
		return id, nil, errors.Join(err, lock.Close())
	}
	return id, lock.Close, nil
}
