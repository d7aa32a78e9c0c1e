package cleaner_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/scheduler"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view/cursors"
)

const (
	queue       commitlog.QueueName = "t\x00q"
	deadLetters commitlog.QueueName = "g.dead-letters\x00q"
)

var key = []byte("k")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A racer is a store in which something else happens between a caller's plan and its first write.
type racer struct {
	cleaner.Store // nil, since deletions need only the methods below
	t             *testing.T
	engine        *engine.Engine
	overtake      func()
	replicated    bool
}

func newRacer(t *testing.T) *racer {
	e, err := engine.Open(engine.Defaults(t.TempDir()))
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return &racer{t: t, engine: e}
}

func (r *racer) Submit(ctx context.Context, c *command.Command) ([]dedupe.Receipt, error) {
	if overtake := r.overtake; overtake != nil {
		r.overtake = nil
		overtake()
	}
	return r.engine.Submit(ctx, c, nil)
}

func (r *racer) Replicated() bool { return r.replicated }

func (r *racer) Mark(ctx context.Context, marks []commitlog.Record, _ *commitlog.Position) error {
	_, err := r.Submit(ctx, &command.Command{Records: marks})
	return err
}

func (*racer) WithReserve(step func(bool) error) error { return step(false) }

func (*racer) Deleting(_ commitlog.QueueName, write func([]commitlog.Record) error) error {
	return write(nil)
}

func (r *racer) cleaner() *cleaner.Cleaner { return cleaner.New(r.engine.Expiry, r, 0) }

func (r *racer) write(m commitlog.Record, options command.WriteOptions) {
	var c command.Command
	c.Add(m, options)
	_, err := r.Submit(r.t.Context(), &c)
	check(r.t, err)
}

func (r *racer) prepare(records ...commitlog.Record) {
	check(r.t, r.engine.Prepare(r.t.Context(), command.Command{Records: records}, "tx", time.Hour))
}

func (r *racer) commit() []dedupe.Receipt {
	receipts, err := scheduler.Scheduler{Queries: &r.engine.Runner, Store: r}.Commit(r.t.Context(), "tx")
	check(r.t, err)
	return receipts
}

func (r *racer) want(queue commitlog.QueueName, bodies ...string) {
	r.t.Helper()
	var got []string
	check(r.t, r.engine.Read(r.t.Context(), &query.Range{Queue: queue, To: commitlog.EndOffset}, func(m *commitlog.Record) bool {
		got = append(got, string(m.Body))
		return true
	}))
	if !slices.Equal(got, bodies) {
		r.t.Errorf("%q holds %q, want %q", queue, got, bodies)
	}
}

func message(key []byte, body string) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Key: key, Body: []byte(body)}
}

func deadLetterOf(m commitlog.Record) commitlog.Record {
	m.Headers = model.DeadLetterHeaders(&m)
	m.Queue = deadLetters
	return m
}

// eachDeletion runs a test for deletions that all cover the key in the queue.
func eachDeletion(t *testing.T, test func(t *testing.T, r *racer, remove func())) {
	for name, remove := range map[string]func(context.Context, *cleaner.Cleaner) error{
		"key": func(ctx context.Context, c *cleaner.Cleaner) error {
			_, err := c.DeleteKey(ctx, queue, key)
			return err
		},
		"queue": func(ctx context.Context, c *cleaner.Cleaner) error { return c.DropQueue(ctx, queue) },
		"topic": func(ctx context.Context, c *cleaner.Cleaner) error { return c.DropTopic(ctx, queue.Topic()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRacer(t)
			test(t, r, func() { check(t, remove(t.Context(), r.cleaner())) })
		})
	}
}

func TestCommitOvertakesADeletion(t *testing.T) {
	eachDeletion(t, func(t *testing.T, r *racer, remove func()) {
		r.prepare(message(key, "secret"))
		r.overtake = func() { r.commit() }
		remove()
		r.want(queue)
		if open, err := r.engine.Transaction(t.Context(), "tx"); open != nil || err != nil {
			t.Errorf("the transaction is %+v, %v after its commit", open, err)
		}
	})
}

func TestAnEditOvertakesADeletion(t *testing.T) {
	eachDeletion(t, func(_ *testing.T, r *racer, remove func()) {
		r.write(message(key, "secret"), command.WriteOptions{})
		r.overtake = func() { r.write(message(key, "edited secret"), command.WriteOptions{}) }
		remove()
		r.want(queue)
	})
}

func TestCommitOfAMoveOvertakesTheDeletionOfItsQueue(t *testing.T) {
	r, id := newRacer(t), cursors.ID{Group: "g", Queue: queue}
	r.prepare(command.Move(id, cursors.Value{}))
	r.overtake = func() { r.commit() }
	check(t, r.cleaner().DropQueue(t.Context(), queue))
	if c, err := r.engine.Cursor(t.Context(), id); c.Offset != cursors.None || err != nil {
		t.Errorf("the cursor is at %d, %v", c.Offset, err)
	}
}

func TestNewCursorOvertakesADeletion(t *testing.T) {
	for name, remove := range map[string]func(context.Context, *cleaner.Cleaner) error{
		"queue": func(ctx context.Context, c *cleaner.Cleaner) error { return c.DropQueue(ctx, queue) },
		"topic": func(ctx context.Context, c *cleaner.Cleaner) error { return c.DropTopic(ctx, queue.Topic()) },
	} {
		r := newRacer(t)
		r.write(message(key, "secret"), command.WriteOptions{})
		r.write(deadLetterOf(message(key, "secret")), command.WriteOptions{})
		ids := []cursors.ID{{Group: "g", Queue: queue}, {Group: "h", Queue: queue}, {Group: "h", Queue: deadLetters}}
		r.overtake = func() {
			for _, id := range ids {
				r.write(command.Move(id, cursors.Value{Offset: 1}), command.WriteOptions{})
			}
		}
		check(t, remove(t.Context(), r.cleaner()))
		for _, id := range ids {
			if c, err := r.engine.Cursor(t.Context(), id); c.Offset != cursors.None || err != nil {
				t.Errorf("%s: the cursor %q is at %d, %v", name, id, c.Offset, err)
			}
		}
	}
}

func TestDeletionOvertakesACommit(t *testing.T) {
	eachDeletion(t, func(t *testing.T, r *racer, remove func()) {
		r.prepare(message(key, "secret"))
		r.overtake = remove
		if receipts := r.commit(); len(receipts) != 1 || !receipts[0].Deleted {
			t.Errorf("the receipts are %+v", receipts)
		}
		r.want(queue)
	})
}

func TestDeletionOvertakesAnotherInOneTransaction(t *testing.T) {
	r := newRacer(t)
	r.prepare(message(key, "secret"), message([]byte("j"), "secret"), message(nil, "kept"))
	r.overtake = func() {
		_, err := r.cleaner().DeleteKey(t.Context(), queue, []byte("j"))
		check(t, err)
	}
	_, err := r.cleaner().DeleteKey(t.Context(), queue, key)
	check(t, err)
	if receipts := r.commit(); len(receipts) != 3 {
		t.Errorf("the receipts are %+v", receipts)
	}
	r.want(queue, "kept")
}

// Each node of a cluster has its own cleaner.
func TestDeletionOnAnotherNodeOvertakesADeletion(t *testing.T) {
	r := newRacer(t)
	r.replicated = true
	r.write(message(key, "counted by the other node"), command.WriteOptions{})
	r.write(message(key, "counted here"), command.WriteOptions{})
	r.overtake = func() {
		_, err := r.cleaner().DeleteAt(t.Context(), queue, 0)
		check(t, err)
	}
	if count, err := r.cleaner().DeleteKey(t.Context(), queue, key); count != 1 || err != nil {
		t.Errorf("the deletion counts %d messages, with the error %v; want 1", count, err)
	}
	r.want(queue)
}

func TestDeletionWaitsForAnotherInASingleStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRacer(t)
		c := r.cleaner()
		r.write(message(key, "secret"), command.WriteOptions{})
		var second sync.WaitGroup
		r.overtake = func() {
			second.Go(func() {
				if count, err := c.DeleteAt(t.Context(), queue, 0); count != 0 || err != nil {
					t.Errorf("the second deletion counts %d messages, with the error %v", count, err)
				}
			})
			synctest.Wait()
		}
		if count, err := c.DeleteKey(t.Context(), queue, key); count != 1 || err != nil {
			t.Errorf("the first deletion counts %d messages, with the error %v", count, err)
		}
		second.Wait()
	})
}

func TestReleaseOvertakesADeletion(t *testing.T) {
	eachDeletion(t, func(t *testing.T, r *racer, remove func()) {
		r.write(message(key, "secret"), command.WriteOptions{Scheduled: true, Due: commitlog.TimeOf(time.Now().Add(time.Hour))})
		r.overtake = func() {
			c := command.Command{Records: []commitlog.Record{message(key, "secret")}, Resolves: compaction.Ranges{{From: 0, To: 1}}}
			_, err := r.Submit(t.Context(), &c)
			check(t, err)
		}
		remove()
		r.want(queue)
	})
}

func TestDeadLetterOvertakesADeletion(t *testing.T) {
	eachDeletion(t, func(_ *testing.T, r *racer, remove func()) {
		r.write(message(key, "secret"), command.WriteOptions{})
		r.overtake = func() { r.write(deadLetterOf(message(key, "secret")), command.WriteOptions{}) }
		remove()
		r.want(deadLetters)
	})
}

func TestDeadLetterQueueIsNotDroppedUnderANewLetter(t *testing.T) {
	r, other := newRacer(t), message(nil, "another topic's")
	other.Queue = "u\x00q"
	r.write(message(key, "secret"), command.WriteOptions{})
	r.write(deadLetterOf(message(key, "secret")), command.WriteOptions{})
	r.overtake = func() { r.write(deadLetterOf(other), command.WriteOptions{}) }
	check(t, r.cleaner().DropQueue(t.Context(), queue))
	r.want(deadLetters, "another topic's")
}
