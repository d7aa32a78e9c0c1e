package commands

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/consumelock"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/admin/socket"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/storedir"
)

// dir returns the store's directory.
func (c *call) dir() (string, error) {
	return c.requireDir("no store is named; give --dir DIR, or set BRAID_DIR")
}

// requireDir is dir with a command's own words for a directory that is not named.
func (c *call) requireDir(ifMissing string) (string, error) {
	dir := cmdline.DirFlag.Or(c, os.Getenv("BRAID_DIR"))
	if dir == "" {
		return "", c.Usagef("%s", ifMissing)
	}
	return dir, c.checkDirectory(dir)
}

// checkDirectory refuses what other programs take for something else than a directory's path, so that no directory
// of that name is made by mistake.
func (c *call) checkDirectory(path string) error {
	if path == "-" {
		return c.Usagef(`"-" stands for standard input or output, and this has to be a directory; put ./ before a local name`)
	}
	if err := storedir.CheckLocal(vfs.OS{}, path); err != nil {
		return c.Usagef("%s", exit.Describe(err))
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
	opts.Logger = c.Logger()
	if opts.ReadOnly {
		return braid.Open(dir, opts)
	}
	return c.openToWrite(dir, func() (*braid.Store, error) { return braid.Open(dir, opts) })
}

func (c *call) openToWrite(dir string, open func() (*braid.Store, error)) (*braid.Store, error) {
	if err := refuseNode(dir, writeToNodeHint); err != nil {
		return nil, err
	}
	return consumelock.BetweenCommits(c.Ctx, dir, open)
}

// creatingWithoutExpiry runs work on the store, opened for writing and made first if there is none. No message expires
// meanwhile, so that a wrong retention can be corrected.
func (c *call) creatingWithoutExpiry(work func(*braid.Store) error) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	s, err := c.openToWrite(dir, func() (*braid.Store, error) {
		e, err := engine.Open(engine.Options[braid.Transaction]{Logger: c.Logger()}.Config(dir))
		if err != nil {
			return nil, fmt.Errorf("open %s: %w", dir, err)
		}
		e.EndOverdue()
		s := new(braid.Store)
		engine.Bind(s, e)
		return s, nil
	})
	if err != nil {
		return err
	}
	return closeStore(s, work(s))
}

// closeStore closes a store after work that ended with workErr, and returns what went wrong in all.
func closeStore(s io.Closer, workErr error) error {
	err := s.Close()
	if err == nil {
		return workErr
	}
	err = fmt.Errorf("close the store: %w", err)
	status, hint := exit.Classify(err) // it outweighs bad input, or finding nothing
	return exit.Error(status, errors.Join(workErr, err), hint)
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

// changingHelp is for the details of the commands that can go through an application.
const changingHelp = `It needs the writer's lock, or the admin socket of the application that holds the lock.`

// A target is where operations run: one of its fields is set.
type target struct {
	store       *braid.Store   // that this process has opened
	application *socket.Client // that has the store open
}

// perform runs an operation on a target.
func perform[R any](c *call, t target, op ops.Op[R]) (R, error) {
	if t.application != nil {
		return socket.Call(c.Ctx, t.application, op)
	}
	return op.Run(c.Ctx, t.store)
}

// finishTimeout is how long an application may take over a write after the command has been interrupted.
const finishTimeout = 2 * time.Second

// performToEnd is perform for an operation that an interrupt lets finish, so that its outcome is known.
func performToEnd[R any](c *call, t target, op ops.Op[R]) (R, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.Ctx))
	defer cancel()
	if t.application == nil {
		return op.Run(ctx, t.store)
	}
	stop := context.AfterFunc(c.Ctx, func() { time.AfterFunc(finishTimeout, cancel) })
	defer stop()
	return socket.Call(ctx, t.application, op)
}

// changing runs work on a store that exists already.
func (c *call) changing(work func(target) error) error {
	return c.reach(func(work func(*braid.Store) error) error { return c.writing(braid.Options{}, work) }, work)
}

// reach runs work on the store that open provides or, if that is locked or a cluster's node, on the
// application that has it open.
func (c *call) reach(open func(work func(*braid.Store) error) error, work func(target) error) error {
	openErr := open(func(s *braid.Store) error { return work(target{store: s}) })
	application, err := c.applicationBehind(openErr)
	if application == nil {
		return err
	}
	return work(target{application: application})
}

// applicationBehind connects to the application that has the store open, if that is why opening it has failed. It
// returns any other outcome of the opening as it is.
func (c *call) applicationBehind(openErr error) (*socket.Client, error) {
	if !errors.Is(openErr, braid.ErrLocked) && !errors.Is(openErr, errNode) {
		return nil, openErr
	}
	application, err := c.connect()
	switch {
	case err == nil:
		return application, nil
	case errors.Is(err, socket.ErrNoSocket) && errors.Is(openErr, errNode):
		return nil, openErr
	case errors.Is(err, socket.ErrNoSocket):
		return nil, exit.Error(exit.Failed, openErr,
			"Stop the process that is writing, then try again. Or have that application call admin.Listen, and this command works while it runs.")
	case errors.Is(err, fs.ErrPermission):
		return nil, exit.Error(exit.Failed, fmt.Errorf("%w; %w", openErr, err),
			"Run this command as the user that the application runs as.")
	}
	return nil, exit.Error(exit.Failed, fmt.Errorf("%w; %w", openErr, err),
		"Nothing was changed. Try again, or stop the process that is writing.")
}

func (c *call) connect() (*socket.Client, error) {
	dir, err := c.dir()
	if err != nil {
		return nil, err
	}
	return socket.Connect(c.Ctx, dir)
}

// errNode keeps a command from writing to one copy of a replicated store, which could then never
// rejoin its cluster.
var errNode = errors.New("a cluster's node, and a change to it alone would make it differ from the others")

const (
	writeToNodeHint = "Write through the application. Commands that can use an admin socket work beside a running node that has one. " +
		"To make this a plain store for good, stop the node and remove the directory raft in it."
	replaceNodeHint = "Move the directory aside and start the node with an empty one, so that it fetches a snapshot from the others. " +
		`If no other node has the data, remove the directory raft in it and run "store repair".`
)

// isNode reports whether a directory is that of a cluster's node, running or not.
func isNode(dir string) bool {
	d, err := storedir.At(vfs.OS{}, dir)
	return err == nil && d.HasRaft()
}

// refuseNode fails if a directory is a node's.
func refuseNode(dir, hint string) error {
	if !isNode(dir) {
		return nil
	}
	return exit.Error(exit.Failed, fmt.Errorf("%s is %w", dir, errNode), hint)
}

// maintaining is writing for work that appends no record. It takes a stopped node's directory too, where
// braid.Open appends none either.
func (c *call) maintaining(opts braid.Options, work func(*braid.Store) error) error {
	dir, err := c.dir()
	if err != nil || !isNode(dir) || !holdsLog(dir) {
		return c.writing(opts, work)
	}
	opts.Logger = c.Logger()
	s, err := braid.Open(dir, opts)
	if err != nil {
		return err
	}
	return closeStore(s, work(s))
}
