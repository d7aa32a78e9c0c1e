// Package consumer delivers messages to the application as they arrive, either to a loop that follows one queue
// or to the handler of a consumer group.
//
// All durable state of a group is in its cursors: where each queue stands, how often its next message has failed,
// and which messages are in flight. Memory holds only the queues that have work. A worker takes one of those for
// a turn, in which it handles one page of messages. Workers exist only while there is work, so an idle queue costs
// nothing.
//
// The invariants are:
//   - A queue has at most one worker of a group at a time, so its messages are handled in order.
//   - A handler's output, or a dead letter, is stored in one batch with the move of the cursor.
//   - Every move that this package makes is conditional on the cursor's last known state, so it never overwrites
//     a reset by the application.
//   - The store calls a group's listener under its append lock, and the listener takes group.mu. So nothing calls
//     the store while it holds group.mu.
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

// A slot is the state of a queue that has work. The queue is waiting for a worker, has one, or is waiting for its
// next retry.
type slot struct {
	ready        bool         // it needs another turn
	busy         bool         // it has a worker
	timer        *time.Timer  // wakes it for a retry
	failedCommit failedCommit // of the last turn

	// Since the turn began:
	moves   int              // of its cursor, the turn's own included
	killed  commitlog.Offset // marks have killed no offset from this one on
	dropped commitlog.Offset // the queue was deleted when this was its next offset
}

// A group is one call of Run. mu guards the fields that follow it.
type group struct {
	Config
	store *engine.Engine

	mu       sync.Mutex
	ctx      context.Context // nil until the group runs
	fail     context.CancelCauseFunc
	slots    map[commitlog.QueueName]*slot
	runQueue []commitlog.QueueName // ready and not busy, in order of arrival
	workers  int
	working  sync.WaitGroup
	// skipped has the queues that have no cursor and start with dead letters, and where those end. A cursor
	// there would hide them from the group if it asked for them later, and keep a deleted queue's name.
	skipped map[commitlog.QueueName]commitlog.Offset
}

// Run consumes until ctx ends, the store closes or it can no longer be written to. It returns the
// cause once every handler has returned, and what they finished has been committed.
func Run(ctx context.Context, store *engine.Engine, c Config) error {
	g := &group{Config: c, store: store, slots: map[commitlog.QueueName]*slot{}}
	l := &watch.Listener{Group: c.Group, Scope: c.Scope, Appended: g.wake, Moved: g.onMove, Marked: g.onMark}
	return store.Groups.Run(ctx, l, func(running context.Context) error {
		g.start(running)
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

// start lets the group take work until ctx ends. In a cluster it is called each time the node becomes the leader,
// so it forgets the state of the time before.
func (g *group) start(ctx context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ctx, g.fail = context.WithCancelCause(ctx)
	clear(g.slots)
	g.runQueue = nil
	g.skipped = map[commitlog.QueueName]commitlog.Offset{}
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

// wake notes that a queue may have work, and starts a worker if the group may have one more. The store calls it
// under its append lock, so it must not block.
func (g *group) wake(queue commitlog.QueueName) {
	if queue.Topic() == g.DeadLetterTopic {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx == nil || g.ctx.Err() != nil { // not yet started, so findBacklog will find it, or stopped
		return
	}
	s := g.slots[queue]
	if s == nil {
		s = new(slot)
		g.slots[queue] = s
	}
	if !s.ready && !s.busy {
		g.runQueue = append(g.runQueue, queue)
		if g.workers < g.Workers {
			g.workers++
			g.working.Go(g.work)
		}
	}
	s.ready = true
}

// onMove notes that the group's cursor on a queue has moved. If the queue has a worker, it only counts the move,
// since the worker knows how many moves are its own. The store calls it under its append lock.
func (g *group) onMove(queue commitlog.QueueName) {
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

// onMark notes that some of a queue's messages have died, and wakes the queue if it has work. The page that its
// worker has read may be out of date, or the message that it waits to retry may be dead. The store calls it under
// its append lock.
func (g *group) onMark(mark *commitlog.Record) {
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

// noteMark records which offsets a mark may have killed.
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

// noteSkipped remembers that a queue without a cursor holds only dead letters below an offset.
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

// work is a worker's goroutine. It runs turns until no queue is ready.
func (g *group) work() {
	for {
		queue, found := g.take()
		if !found {
			return
		}
		t := turn{group: g, id: cursors.ID{Group: g.Group, Queue: queue}}
		err := t.run()
		switch {
		case err == nil:
		case g.ctx.Err() != nil && errors.Is(err, g.ctx.Err()): // the group is stopping
		case errors.Is(err, errs.WriteFailed), errors.Is(err, errs.Closed):
			g.fail(err)
		default: // a full disk or damage, which is no fault of the message's, nor of other queues
			topic, name := queue.Split()
			g.store.Logger().Error("a consumer group cannot get on in a queue",
				"group", g.Group, "topic", topic, "queue", name, "error", err)
			t.again = false
			t.delay = storeErrorBackoff
		}
		g.endTurn(&t)
	}
}

// take removes the queue that has waited longest from the run queue, and gives it to the calling worker. If there
// is none, or the group is stopping, it reports false, and the worker has to exit.
func (g *group) take() (queue commitlog.QueueName, found bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.runQueue) == 0 || g.ctx.Err() != nil {
		g.workers--
		g.runQueue = nil
		return "", false
	}
	queue = g.runQueue[0]
	g.runQueue = g.runQueue[1:]
	s := g.slots[queue]
	if s.timer != nil {
		s.timer.Stop()
	}
	*s = slot{busy: true, failedCommit: s.failedCommit}
	return queue, true
}

// endTurn takes a queue back from its worker. A queue with more to do goes to the end of the run queue, one that
// waits for a retry gets a timer, and an idle one is forgotten.
func (g *group) endTurn(t *turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	queue := t.id.Queue
	s := g.slots[queue]
	s.busy = false
	s.failedCommit = t.failedCommit
	switch {
	case s.ready || t.again || s.moves != t.moves:
		s.ready = true
		g.runQueue = append(g.runQueue, queue)
	case t.delay > 0:
		s.timer = time.AfterFunc(t.delay, func() { g.wake(queue) })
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
		if s.timer != nil {
			s.timer.Stop()
		}
	}
}
