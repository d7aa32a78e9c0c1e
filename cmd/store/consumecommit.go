package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/consumelock"
)

// writerIdleTimeout is how long a sharedWriter stays open after its last use.
const writerIdleTimeout = 25 * time.Millisecond

// A sharedWriter opens the store for writing when consume has something to commit, and closes it as soon as consume
// pauses. So commits that follow each other closely cost one sync each, and the reader of the output can take the
// writer's lock whenever consume is waiting for it.
type sharedWriter struct {
	dir   string
	opts  braid.Options
	locks *consumelock.File

	mu       sync.Mutex   // the timer closes the store from its own goroutine
	store    *braid.Store // nil while it is closed; the gate is held while it is not
	idle     *time.Timer
	closeErr error
}

// use runs work on the store, opened for writing. It fails with braid.ErrLocked if another writer has the store.
func (w *sharedWriter) use(ctx context.Context, work func(*braid.Store) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.store == nil {
		if err := w.locks.LockGate(ctx); err != nil {
			return err
		}
		s, err := braid.Open(w.dir, w.opts)
		if err != nil {
			return errors.Join(err, w.locks.UnlockGate())
		}
		w.store = s
		w.idle = time.AfterFunc(writerIdleTimeout, w.release)
	}
	defer w.idle.Reset(writerIdleTimeout)
	return work(w.store)
}

// release closes the store, if it is open, and keeps any failure for Close.
func (w *sharedWriter) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.store == nil {
		return
	}
	w.idle.Stop()
	w.closeErr = errors.Join(w.closeErr, w.store.Close(), w.locks.UnlockGate())
	w.store = nil
}

// Close closes the store and the lock file.
func (w *sharedWriter) Close() error {
	w.release()
	return errors.Join(w.closeErr, w.locks.Close())
}

// withSharedWriter runs work with the cursors that the flags select locked. It opens the store for writing once
// beforehand, which releases the scheduled messages that are due, and refuses the command before it has printed
// anything if an application has the store.
func (c *call) withSharedWriter(work func(*sharedWriter) error) error {
	dir, err := c.existingDir()
	if err != nil {
		return err
	}
	if err := refuseNode(dir, writeToNodeHint); err != nil {
		return err
	}
	locks, err := consumelock.Open(dir)
	if err != nil {
		return err
	}
	w := &sharedWriter{dir: dir, opts: braid.Options{Logger: c.logger()}, locks: locks}
	if err := locks.LockCursors(c.ctx, groupFlag.of(c), topicFlag.of(c), queueFlag.of(c)); err != nil {
		return closeStore(w, err)
	}
	if err := w.use(c.ctx, c.warnIfUnknown); err != nil {
		return closeStore(w, err)
	}
	return closeStore(w, work(w))
}

// commit moves the cursors past all that has been delivered. It fails with braid.ErrLocked, and can be called
// again, if another writer has the store.
func (k *consumer) commit() error {
	if len(k.uncommitted) == 0 {
		return nil
	}
	// An interrupt lets the commit finish, so that what has been delivered does not come again.
	ctx := context.WithoutCancel(k.ctx)
	err := k.writer.use(k.ctx, func(s *braid.Store) error {
		var batch braid.Batch
		for b := range k.uncommitted {
			if err := k.addMove(ctx, &batch, s.Queue(b.info.Topic, b.info.Queue), b); err != nil {
				return err
			}
			if batch.Len() < commitMessages {
				continue
			}
			if _, err := s.Write(ctx, &batch); err != nil {
				return err
			}
			batch = braid.Batch{}
		}
		_, err := s.Write(ctx, &batch)
		return err
	})
	if err != nil {
		return fmt.Errorf("commit the cursors: %w", err)
	}
	for b := range k.uncommitted {
		b.stored = b.delivered
	}
	clear(k.uncommitted)
	k.committed = k.delivered
	return nil
}

// addMove adds the move of a backlog's cursor to a batch. Another command may have reset or deleted the cursor, or
// deleted the queue, since the messages were printed. That change is the later one, so the cursor is then left alone.
func (k *consumer) addMove(ctx context.Context, batch *braid.Batch, q *braid.Queue, b *queueBacklog) error {
	cursor := q.Cursor(groupFlag.of(k.call))
	at, err := cursor.Info(ctx)
	if err != nil {
		return err
	}
	info, err := q.Info(ctx)
	if err != nil {
		return err
	}
	emptied := info.First > b.info.First && info.First >= b.delivered
	if at.Offset != b.stored || at.Offset == braid.Start && emptied {
		b.abandoned = true
	}
	if b.abandoned {
		return nil
	}
	return batch.AdvanceCursor(cursor, b.delivered)
}
