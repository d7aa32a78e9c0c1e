// Package consumer feeds the application as messages arrive: a loop that follows one queue, or a
// consumer group inside the process.
//
// All that lasts of a group is in its cursors: where each queue stands, how often its next message has
// failed, and which messages are in flight. Memory holds only the queues that have work. A worker takes
// one of those for a turn, and there are workers only while there is work, so an idle queue costs nothing.
package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A Delivery is one attempt at a message.
type Delivery struct {
	Message *commitlog.Record // the handler's own
	Attempt int               // from 1
	Missed  int64             // offsets that were trimmed before the group came to them
}

// A Handler makes an attempt. What it returns is stored in one batch with the cursor.
type Handler func(context.Context, Delivery) (*command.Command, error)

// Config describes a group. Package braid documents the fields.
type Config struct {
	Group   string
	Scope   commitlog.QueueName
	Handler Handler

	Workers             int
	MaxAttempts         int
	Backoff, MaxBackoff time.Duration
	DeadLetterTopic     string
	SkipsDeadLetters    bool // of other groups
}

// A slot is a queue that has work: it is waiting for a worker, has one, or is resting.
type slot struct {
	ready, busy bool
	rest        *time.Timer
	unwritten   unwritten // of the last turn

	// Since the turn began:
	moves   int              // of its cursor, the turn's own included
	killed  commitlog.Offset // marks have killed no offset from this one on
	dropped commitlog.Offset // the queue was deleted when this was its next offset
}

type group struct {
	Config
	store *engine.Engine

	mu      sync.Mutex
	ctx     context.Context // nil until the group runs
	fail    context.CancelCauseFunc
	slots   map[commitlog.QueueName]*slot
	line    []commitlog.QueueName // ready and not busy, in order of arrival
	workers int
	working sync.WaitGroup
	// skipped has the queues that have no cursor and start with dead letters, and where those end. A cursor
	// there would hide them from the group if it asked for them later, and keep a deleted queue's name.
	skipped map[commitlog.QueueName]commitlog.Offset
}

// Run consumes until ctx ends, the store closes or it can no longer be written to. It returns the
// cause once every handler has returned, and what they finished has been committed.
func Run(ctx context.Context, store *engine.Engine, c Config) error {
	g := &group{Config: c, store: store, slots: map[commitlog.QueueName]*slot{}}
	l := &watch.Listener{Group: c.Group, Scope: c.Scope, Appended: g.wake, Moved: g.moved, Marked: g.marked}
	return store.RunGroup(ctx, l, func(running context.Context) error {
		g.mu.Lock()
		g.ctx, g.fail = context.WithCancelCause(running)
		clear(g.slots) // of an earlier term as a cluster's leader
		g.line = nil
		g.skipped = map[commitlog.QueueName]commitlog.Offset{}
		g.mu.Unlock()
		if err := g.findBacklog(); err != nil {
			g.fail(err)
		}
		<-g.ctx.Done()
		g.stop()
		if err := ctx.Err(); err != nil {
			return err
		}
		return context.Cause(g.ctx)
	})
}

// findBacklog wakes the queues that had work before the group began to listen.
func (g *group) findBacklog() error {
	if err := g.store.WaitVisible(g.ctx); err != nil {
		return err
	}
	return g.store.Queues(g.ctx, g.Scope, "", func(info viewset.Info) bool {
		c, err := g.store.Cursor(g.ctx, cursors.ID{Group: g.Group, Queue: info.Queue})
		if info.Messages > 0 && (c.Offset < info.Next || err != nil) {
			g.wake(info.Queue)
		}
		return g.ctx.Err() == nil
	})
}

// wake notes that a queue may have work. The store calls it under its append lock.
func (g *group) wake(queue commitlog.QueueName) {
	if queue.Topic() == g.DeadLetterTopic {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx == nil || g.ctx.Err() != nil { // findBacklog comes later, or nothing does
		return
	}
	s := g.slots[queue]
	if s == nil {
		s = new(slot)
		g.slots[queue] = s
	}
	if !s.ready && !s.busy {
		g.line = append(g.line, queue)
		if g.workers < g.Workers {
			g.workers++
			g.working.Go(g.work)
		}
	}
	s.ready = true
}

// moved notes that the group's cursor on a queue has moved. If the queue has a worker, that knows how
// many of the moves are its own.
func (g *group) moved(queue commitlog.QueueName) {
	g.mu.Lock()
	delete(g.skipped, queue)
	s := g.slots[queue]
	busy := s != nil && s.busy
	if busy {
		s.moves++
	}
	g.mu.Unlock()
	if !busy {
		g.wake(queue)
	}
}

// marked notes that some of a queue's messages have died. What its turn has read may be out of date, and
// the message that it waits to try again may be among them.
func (g *group) marked(mark *commitlog.Record) {
	g.mu.Lock()
	if mark.Kind == commitlog.KindDrop {
		delete(g.skipped, mark.Queue)
	}
	s := g.slots[mark.Queue]
	if s != nil {
		s.noteMark(mark)
	}
	g.mu.Unlock()
	if s != nil {
		g.wake(mark.Queue)
	}
}

func (s *slot) noteMark(mark *commitlog.Record) {
	if mark.Kind == commitlog.KindDrop {
		s.dropped = mark.Offset
	}
	s.killed = max(s.killed, mark.Offset)
	for dead := range compaction.Listed(mark.Body) {
		s.killed = max(s.killed, dead.To)
	}
}

// skippedTo returns the end of the dead letters that a queue without a cursor is known to start with.
func (g *group) skippedTo(queue commitlog.QueueName) commitlog.Offset {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.skipped[queue]
}

func (g *group) noteSkipped(queue commitlog.QueueName, to commitlog.Offset) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.skipped[queue] = to
}

// slotOf returns a copy of the slot of a queue that has a worker.
func (g *group) slotOf(queue commitlog.QueueName) slot {
	g.mu.Lock()
	defer g.mu.Unlock()
	return *g.slots[queue]
}

func (g *group) work() {
	for {
		queue, found := g.take()
		if !found {
			return
		}
		t := turn{group: g, id: cursors.ID{Group: g.Group, Queue: queue}}
		err := t.run()
		switch {
		case err == nil || g.ctx.Err() != nil && errors.Is(err, g.ctx.Err()):
		case errors.Is(err, errs.WriteFailed), errors.Is(err, errs.Closed):
			g.fail(err)
		default: // a full disk or damage, which is no fault of the message's, nor of other queues
			topic, name := queue.Split()
			g.store.Logger().Error("a consumer group cannot get on in a queue", "group", g.Group, "topic", topic, "queue", name, "error", err)
			t.again, t.rest = false, troubleRest
		}
		g.giveBack(&t)
	}
}

// take returns the queue that has waited longest, or else ends the worker.
func (g *group) take() (queue commitlog.QueueName, found bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.line) == 0 || g.ctx.Err() != nil {
		g.workers, g.line = g.workers-1, nil
		return "", false
	}
	queue, g.line = g.line[0], g.line[1:]
	s := g.slots[queue]
	if s.rest != nil {
		s.rest.Stop()
	}
	*s = slot{busy: true, unwritten: s.unwritten}
	return queue, true
}

// giveBack ends a turn. A queue with more to do goes to the end of the line.
func (g *group) giveBack(t *turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	queue := t.id.Queue
	s := g.slots[queue]
	s.busy = false
	s.unwritten = t.unwritten
	switch {
	case s.ready || t.again || s.moves != t.moves:
		s.ready = true
		g.line = append(g.line, queue)
	case t.rest > 0:
		s.rest = time.AfterFunc(t.rest, func() { g.wake(queue) })
	default:
		delete(g.slots, queue)
	}
}

// stop waits for the workers of a group whose context has ended.
func (g *group) stop() {
	g.mu.Lock()
	g.mu.Unlock() //nolint:staticcheck // it waits for a wake that may still start a worker
	g.working.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.slots {
		if s.rest != nil {
			s.rest.Stop()
		}
	}
}
