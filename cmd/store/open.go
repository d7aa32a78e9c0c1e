package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/consumelock"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/storedir"
)

// dir returns the store's directory.
func (c *call) dir() (string, error) {
	return c.requireDir("no store is named; give --dir DIR, or set BRAID_DIR")
}

// requireDir is dir with a command's own words for a directory that is not named.
func (c *call) requireDir(ifMissing string) (string, error) {
	dir := dirFlag.or(c, os.Getenv("BRAID_DIR"))
	if dir == "" {
		return "", c.usagef("%s", ifMissing)
	}
	return dir, c.checkDirectory(dir)
}

// checkDirectory refuses what other programs take for something else than a directory's path, so that no directory
// of that name is made by mistake.
func (c *call) checkDirectory(path string) error {
	if path == "-" {
		return c.usagef(`"-" stands for standard input or output, and this has to be a directory; put ./ before a local name`)
	}
	if err := storedir.CheckLocal(path); err != nil {
		return c.usagef("%s", describe(err))
	}
	return nil
}

// holdsLog reports whether a directory has a commit log, so that opening it would not make a store.
func holdsLog(dir string) bool {
	segments, _ := os.ReadDir(filepath.Join(dir, commitlog.Dir)) // Open will say why not
	return len(segments) > 0
}

// open opens the store, for the caller to pass to closeStore. Most commands want one of reading,
// writing and creating instead.
func (c *call) open(opts braid.Options) (*braid.Store, error) {
	dir, err := c.dir()
	if err != nil {
		return nil, err
	}
	opts.Logger = c.logger()
	if opts.ReadOnly {
		return braid.Open(dir, opts)
	}
	if err := refuseNode(dir, writeToNodeHint); err != nil {
		return nil, err
	}
	return consumelock.BetweenCommits(c.ctx, dir, opts)
}

// closeStore closes a store after work that ended with workErr, and returns what went wrong in all.
func closeStore(s io.Closer, workErr error) error {
	err := s.Close()
	if err == nil {
		return workErr
	}
	err = fmt.Errorf("close the store: %w", err)
	status, hint := judge(err) // it outweighs bad input, or finding nothing
	return &failure{status, errors.Join(workErr, err), hint}
}

func (c *call) with(opts braid.Options, work func(*braid.Store) error) error {
	s, err := c.open(opts)
	if err != nil {
		return err
	}
	return closeStore(s, work(s))
}

// reading runs work on the store, opened read-only: it takes no lock and writes nothing.
func (c *call) reading(work func(*braid.Store) error) error {
	return c.with(braid.Options{ReadOnly: true}, work)
}

// creating runs work on the store, opened for writing and made first if there is none.
func (c *call) creating(work func(*braid.Store) error) error { return c.with(braid.Options{}, work) }

// existingDir returns the directory of a store that exists already.
func (c *call) existingDir() (string, error) {
	dir, err := c.dir()
	if err != nil {
		return "", err
	}
	if holdsLog(dir) {
		return dir, nil
	}
	return dir, c.reading(func(*braid.Store) error { return nil }) // its error says what is there instead
}

// writing runs work on a store that exists already, opened for writing.
func (c *call) writing(opts braid.Options, work func(*braid.Store) error) error {
	if _, err := c.existingDir(); err != nil {
		return err
	}
	return c.with(opts, work)
}
