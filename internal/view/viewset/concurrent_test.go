package viewset_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/internal/view/viewtest"
)

// The retirements make the table of queues forget and start anew, while others load queues and read them.
func TestLoadsAndQueriesRunBesideTheWriter(t *testing.T) {
	const queueCount, messages = 40, 4000
	set := maker(viewtest.NewDisk(), keyed).Empty()
	defer set.Close()
	nameOf := func(i int) commitlog.QueueName { return commitlog.JoinName("t", fmt.Sprintf("%0*d", i, i)) }
	var applied [queueCount]atomic.Int64
	var done atomic.Bool
	var readers sync.WaitGroup
	for seed := range uint64(2) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for !done.Load() && !t.Failed() {
				i := random.IntN(queueCount)
				if err := checkQueue(set, nameOf(i), commitlog.Offset(applied[i].Load())); err != nil {
					t.Error(err)
				}
			}
		})
	}
	defer readers.Wait()
	defer done.Store(true)

	random, position := rand.New(rand.NewPCG(9, 0)), commitlog.Origin
	apply := func(r commitlog.Record) {
		r.Location = commitlog.Location{Position: position, Size: 50}
		position = r.End()
		set.Apply(view.One(&r))
	}
	for n := range messages {
		i := random.IntN(queueCount)
		next, err := assign(set, nameOf(i))
		must(t, differ("next", int64(next), applied[i].Load(), err))
		apply(commitlog.Record{Kind: commitlog.KindMessage, Queue: nameOf(i), Offset: next})
		applied[i].Add(1)
		if n%500 == 0 {
			apply(set.Retired.Records([]retired.Queue{{Name: "t\x00gone", Next: 1}})[0])
		}
		if n%200 == 0 {
			must(t, set.Flush(nil))
			set.Freeze()
		}
	}
}

// checkQueue loads a queue that has at least so many messages, and asks each way for the last of those.
func checkQueue(set *viewset.Set, name commitlog.QueueName, count commitlog.Offset) error {
	if err := set.LoadQueue(name); err != nil || count == 0 {
		return err
	}
	q := viewset.Everything(name, consumequeue.Unbounded)
	q.From = count - 1
	entries, err := set.Queues.Find(&q, make([]consumequeue.Entry, 0, 1))
	if len(entries) != 1 || entries[0].Offset != q.From || err != nil {
		return fmt.Errorf("%q from %d: got %v: %w", name, q.From, entries, err)
	}
	if _, found, err := set.Times.Find(name, commitlog.Time{}, q.From); !found {
		return fmt.Errorf("%q has no span at %d: %w", name, q.From, err)
	}
	names, _, err := set.Queues.Queues("t\x00", name, 1)
	if len(names) != 1 || names[0] != name {
		return fmt.Errorf("the names from %q are %q: %w", name, names, err)
	}
	return err
}
