package crashtest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/braidlog/braid"
)

// passesPerOpen lets a watcher both open a store that is changing and catch up with one.
const passesPerOpen = 8

// A watcher reads a store while another process writes and cleans it. No query may fail, and none
// may miss a message that stays alive throughout.
type watcher struct {
	dir      string
	workload workload
	model    *model
	targets  []*entry // of the model's
	churn    churnModel

	lasting  [lastingKeys]item // the newest value seen of each
	next     map[queueName]braid.Offset
	stopping atomic.Bool
	blind    atomic.Bool // the power is failing, so answers no longer count
}

// start begins to read, until stop is called.
func (w *watcher) start(ctx context.Context) (stop func() error) {
	w.next = map[queueName]braid.Offset{}
	for name, h := range w.churn.queues {
		w.next[name] = h.next
	}
	for n := range w.lasting {
		w.lasting[n], _ = w.churn.queues[compactedQueue].latest(churnKey(n))
	}
	result := make(chan error, 1)
	go func() {
		var err error
		for err == nil && !w.stopping.Load() {
			err = w.visit(ctx)
		}
		if err == nil || w.blind.Load() {
			result <- nil
			return
		}
		result <- violationf("a reader beside the writer: %w", err)
	}()
	return func() error {
		w.stopping.Store(true)
		return <-result
	}
}

func (w *watcher) visit(ctx context.Context) error {
	s, err := braid.Open(w.dir, braid.Options{ReadOnly: true, CacheBytes: -1})
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	v := verifier{s, w.model, scope{from: len(w.model.entries), sample: w.targets}}
	for pass := 0; pass < passesPerOpen && err == nil && !w.stopping.Load(); pass++ {
		err = errors.Join(v.ids(ctx), w.checkValues(ctx, s), w.checkQueues(ctx, s))
	}
	return errors.Join(err, s.Close())
}

func (w *watcher) checkValues(ctx context.Context, s *braid.Store) error {
	for n, seen := range w.lasting {
		got, err := latestItem(ctx, s.Queue(compactedQueue.topic, compactedQueue.queue), w.workload, churnKey(n))
		if err != nil {
			return err
		}
		if got != seen && seen != (item{}) && got.offset <= seen.offset {
			return fmt.Errorf("%s was at %v and has lost its value or gone back", churnKey(n), seen)
		}
		w.lasting[n] = got
	}
	return nil
}

func (w *watcher) checkQueues(ctx context.Context, s *braid.Store) error {
	for _, name := range churnQueues {
		h, err := readHolding(ctx, s.Queue(name.topic, name.queue), w.workload)
		n := len(h.items)
		switch {
		case errors.Is(err, braid.ErrTrimmed) && name != compactedQueue: // a trim overtook the reader
			continue
		case err != nil:
			return fmt.Errorf("%v: %w", name, err)
		case h.next < w.next[name]:
			return fmt.Errorf("the end of %v went back from %d to %d", name, w.next[name], h.next)
		case (name == boundedQueue || name == expiringQueue) && n > 0 && h.items[n-1].offset-h.items[0].offset >= braid.Offset(n):
			return fmt.Errorf("%v has a gap between offsets %d and %d", name, h.items[0].offset, h.items[n-1].offset)
		}
		w.next[name] = h.next
	}
	return nil
}

// A watchedSupply tells a watcher of a cut before it comes.
type watchedSupply struct {
	powerSupply
	watcher *watcher
}

func (s watchedSupply) cut() error {
	s.watcher.blind.Store(true)
	return s.powerSupply.cut()
}
