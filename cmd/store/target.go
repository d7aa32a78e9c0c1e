package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/admin/socket"
)

// changingHelp is for the details of the commands that can go through an application.
const changingHelp = `It needs the writer's lock, or the admin socket of the application that holds that.`

// A target is where operations run: one of its fields is set.
type target struct {
	store       *braid.Store   // that this process has opened
	application *socket.Client // that has the store open
}

// perform runs an operation on a target.
func perform[R any](c *call, t target, op ops.Op[R]) (R, error) {
	if t.application != nil {
		return socket.Call(c.ctx, t.application, op)
	}
	return op.Run(c.ctx, t.store)
}

// changing runs work on a store that exists already.
func (c *call) changing(work func(target) error) error {
	return c.reach(func(work func(*braid.Store) error) error { return c.writing(braid.Options{}, work) }, work)
}

// reach runs work on the store that open provides or, if that is locked or a cluster's node, on the
// application that has it open.
func (c *call) reach(open func(work func(*braid.Store) error) error, work func(target) error) error {
	openErr := open(func(s *braid.Store) error { return work(target{store: s}) })
	if !errors.Is(openErr, braid.ErrLocked) && !errors.Is(openErr, errNode) {
		return openErr
	}
	application, err := c.connect()
	switch {
	case err == nil:
		return work(target{application: application})
	case errors.Is(err, socket.ErrNoSocket) && errors.Is(openErr, errNode):
		return openErr
	case errors.Is(err, socket.ErrNoSocket):
		return &failure{exitFailed, openErr,
			"Stop the process that is writing, then try again. Or have that application call admin.Listen, and this command works while it runs."}
	case errors.Is(err, fs.ErrPermission):
		return &failure{exitFailed, fmt.Errorf("%w; %w", openErr, err), "Run this command as the user that the application runs as."}
	}
	return &failure{exitFailed, fmt.Errorf("%w; %w", openErr, err), "Nothing was changed. Try again, or stop the process that is writing."}
}

func (c *call) connect() (*socket.Client, error) {
	dir, err := c.dir()
	if err != nil {
		return nil, err
	}
	return socket.Connect(c.ctx, dir)
}
