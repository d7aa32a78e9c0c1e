package commands

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/admin/socket"
)

// An appender stores the batches of "store append".
type appender interface {
	target() target
	// add copies a message into the batch.
	add(*msgjson.Entry) error
	// write stores the batch and empties it. An interrupt lets it finish, so that the count of what was stored is exact.
	write() ([]braid.Receipt, error)
	// finish releases the scheduled messages that are due and makes all durable, after work that has ended with an
	// error or nil. It returns what has gone wrong in all.
	finish(workErr error) error
}

// openAppender opens the store, or reaches the application that has it open.
func (c *call) openAppender() (appender, error) {
	async := asyncFlag.On(c)
	s, err := c.open(braid.Options{Async: async})
	if err == nil {
		return &storeAppender{ctx: context.WithoutCancel(c.Ctx), store: s}, nil
	}
	application, err := c.applicationBehind(err)
	if err != nil {
		return nil, err
	}
	return &socketAppender{call: c, application: application, batch: ops.Append{Async: async}}, nil
}

// A storeAppender writes to a store that this process has opened.
type storeAppender struct {
	ctx   context.Context
	store *braid.Store
	batch braid.Batch
}

func (a *storeAppender) target() target             { return target{store: a.store} }
func (a *storeAppender) add(e *msgjson.Entry) error { return e.AddTo(&a.batch) }
func (a *storeAppender) finish(workErr error) error { return closeStore(a.store, workErr) }

func (a *storeAppender) write() ([]braid.Receipt, error) {
	defer a.batch.Reset()
	return a.store.Write(a.ctx, &a.batch)
}

// A socketAppender hands each batch to an application.
type socketAppender struct {
	call        *call
	application *socket.Client
	batch       ops.Append
	scheduled   bool // some message has had a time of delivery
	unsynced    bool // some message may not be durable yet
}

func (a *socketAppender) target() target { return target{application: a.application} }

func (a *socketAppender) add(e *msgjson.Entry) error {
	a.scheduled = a.scheduled || !e.DeliverAt.IsZero()
	a.batch.Add(e.Topic, e.Queue, &e.Message, e.DedupeKey, e.DeliverAt)
	return nil
}

func (a *socketAppender) write() ([]braid.Receipt, error) {
	defer a.batch.Reset()
	receipts, err := performToEnd(a.call, a.target(), a.batch)
	a.unsynced = a.unsynced || a.batch.Async && err == nil
	return receipts, err
}

func (a *socketAppender) finish(workErr error) error {
	if errors.Is(workErr, socket.ErrNoSocket) || errors.Is(workErr, socket.ErrNoReply) {
		return workErr
	}
	if a.scheduled {
		// The messages are stored, and the application tries again by itself.
		if _, err := performToEnd(a.call, a.target(), ops.ReleaseDue{}); err != nil {
			a.call.Warnf("scheduled messages that are due may still wait: %s", exit.Describe(err))
		}
	}
	if !a.unsynced {
		return workErr
	}
	_, err := performToEnd(a.call, a.target(), ops.Sync{})
	if err == nil {
		return workErr
	}
	status, hint := exit.Classify(err) // It outweighs bad input.
	return exit.Error(status, errors.Join(workErr, fmt.Errorf("make the messages durable: %w", err)), hint)
}
