package studies

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid"
)

const (
	queuesPerTopic = 10
	busyTopic      = "busy" // has one queue and no follower; the other topics are named by number
)

// A followFunc follows a topic, or its first queue, from past the message that each queue starts with.
// That is where the token is.
type followFunc func(
	ctx context.Context, db *braid.Store, topic string, after braid.Token,
) iter.Seq2[braid.Record, error]

func followTopic(ctx context.Context, db *braid.Store, topic string, after braid.Token) iter.Seq2[braid.Record, error] {
	return func(yield func(braid.Record, error) bool) {
		db.Topic(topic).Follow(ctx, after)(func(c braid.Change, err error) bool { return yield(c.Record, err) })
	}
}

func followQueue(ctx context.Context, db *braid.Store, topic string, _ braid.Token) iter.Seq2[braid.Record, error] {
	return db.Queue(topic, "0").Follow(ctx, 1)
}

// An arrival is a message as it reaches a follower's loop.
type arrival struct {
	follower int
	record   braid.Record
	at       time.Time
}

// A subscriberSet is a follower for each topic, and one consumer group over them all.
type subscriberSet struct {
	db       *braid.Store
	topics   int
	ctx      context.Context // ends with the first failure as its cause
	fail     context.CancelCauseFunc
	running  sync.WaitGroup
	arrivals chan arrival

	next      []atomic.Int64 // the offset that the group is to be given next, by queue; the busy one is last
	unhandled atomic.Int64   // messages that have been or are being appended, less those handled
	caughtUp  chan struct{}  // signalled when that falls to zero
}

func newSubscriberSet(db *braid.Store, topics int) *subscriberSet {
	a := &subscriberSet{
		db: db, topics: topics, arrivals: make(chan arrival, topics),
		next: make([]atomic.Int64, topics*queuesPerTopic+1), caughtUp: make(chan struct{}, 1),
	}
	a.ctx, a.fail = context.WithCancelCause(context.Background())
	a.unhandled.Store(int64(topics * queuesPerTopic))
	return a
}

func (a *subscriberSet) start(follow followFunc) error {
	token, err := a.db.Token(a.ctx)
	if err != nil {
		return err
	}
	for follower := range a.topics {
		a.running.Go(func() {
			for r, err := range follow(a.ctx, a.db, strconv.Itoa(follower), token) {
				if err != nil {
					a.fail(fmt.Errorf("follower %d: %w", follower, err))
					return
				}
				select {
				case a.arrivals <- arrival{follower, r, time.Now()}:
				case <-a.ctx.Done():
				}
			}
		})
	}
	a.running.Go(func() {
		a.fail(fmt.Errorf("the group: %w", a.db.TopicPrefix("").Consume(a.ctx, "group", braid.GroupOptions{}, a.handle)))
	})
	return nil
}

// handle checks that the group is given each queue's messages once and in order.
func (a *subscriberSet) handle(_ context.Context, d *braid.Delivery) error {
	queue := len(a.next) - 1
	if d.Topic != busyTopic {
		topic, err := strconv.Atoi(d.Topic)
		if err != nil {
			a.fail(fmt.Errorf("the group was given a strange topic: %w", err))
			return nil
		}
		queue = topic*queuesPerTopic + int(d.Queue[0]-'0')
	}
	if want := a.next[queue].Add(1) - 1; int64(d.Offset) != want {
		a.fail(fmt.Errorf("the group was given offset %d of %s/%s, want %d", d.Offset, d.Topic, d.Queue, want))
	}
	if a.unhandled.Add(-1) == 0 {
		select {
		case a.caughtUp <- struct{}{}:
		default:
		}
	}
	return nil
}

// awaitGroup returns once the group has handled all that has been appended.
func (a *subscriberSet) awaitGroup() error {
	for a.unhandled.Load() != 0 {
		if _, err := receive(a.ctx, a.caughtUp); err != nil {
			return fmt.Errorf("wait for the group, %d messages behind: %w", a.unhandled.Load(), err)
		}
	}
	return nil
}

func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(waitTimeout):
		err = fmt.Errorf("nothing came in %v", waitTimeout)
	}
	return value, err
}

// stop ends the followers and the group, and reports a failure or a message that nobody was waiting for.
func (a *subscriberSet) stop() error {
	err := context.Cause(a.ctx)
	a.fail(nil)
	a.running.Wait()
	if err == nil && len(a.arrivals) > 0 {
		return fmt.Errorf("followers were given %d messages too many", len(a.arrivals))
	}
	return err
}
