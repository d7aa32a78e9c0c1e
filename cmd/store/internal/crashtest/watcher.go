package crashtest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// passesPerOpen lets a watcher both open a store that is changing and catch up with one.
const passesPerOpen = 8

// A watcher reads a store while another process writes and cleans it. No query may fail, and none
// may miss a message that stays alive throughout.
type watcher struct {
	dir      string
	workload workload
	model    *refmodel.Store
	targets  []*refmodel.Entry // of the model's
	churn    churnModel

	lasting  [lastingKeys]*item // the newest value seen of each
	next     map[refmodel.QueueName]braid.Offset
	stopping atomic.Bool
	blind    atomic.Bool // the power is failing, so answers no longer count
}

// start begins to read, until stop is called.
func (w *watcher) start(ctx context.Context) (stop func() error) {
	w.next = map[refmodel.QueueName]braid.Offset{}
	for name, q := range w.churn.queues {
		w.next[name] = q.Next
	}
	for n := range w.lasting {
		w.lasting[n], _ = w.churn.queues[compactedQueue].Newest(churnKey(n))
	}
	result := make(chan error, 1)
	go func() {
		err := w.watch(ctx)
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

// watch opens the store again and again, until it is stopped or finds a wrong answer.
func (w *watcher) watch(ctx context.Context) error {
	for !w.stopping.Load() {
		if err := w.visit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// visit opens the store read-only, and checks it passesPerOpen times.
func (w *watcher) visit(ctx context.Context) error {
	s, err := braid.Open(w.dir, braid.Options{ReadOnly: true, CacheBytes: -1})
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	v := refmodel.Verifier{Store: s, Model: w.model, Scope: refmodel.Scope{From: len(w.model.History), Sample: w.targets}}
	for pass := 0; pass < passesPerOpen && !w.stopping.Load(); pass++ {
		if err := errors.Join(v.IDs(ctx), w.checkValues(ctx, s), w.checkQueues(ctx, s)); err != nil {
			return errors.Join(err, s.Close())
		}
	}
	return s.Close()
}

func (w *watcher) checkValues(ctx context.Context, s *braid.Store) error {
	for n, seen := range w.lasting {
		got, err := latestItem(ctx, compactedQueue.In(s), w.workload, churnKey(n))
		if err != nil {
			return err
		}
		if seen != nil && !sameItem(got, seen) && (got == nil || got.Offset <= seen.Offset) {
			return fmt.Errorf("%s was at %v and has lost its value or gone back", churnKey(n), seen)
		}
		w.lasting[n] = got
	}
	return nil
}

func (w *watcher) checkQueues(ctx context.Context, s *braid.Store) error {
	for _, name := range churnQueues {
		contents, err := readContents(ctx, name.In(s), w.workload)
		if errors.Is(err, braid.ErrTrimmed) && name != compactedQueue { // a trim overtook the reader
			continue
		}
		if err != nil {
			return fmt.Errorf("%v: %w", name, err)
		}
		if contents.Next < w.next[name] {
			return fmt.Errorf("the end of %v went back from %d to %d", name, w.next[name], contents.Next)
		}
		w.next[name] = contents.Next

		// Retention removes only from the start, so it leaves no gap.
		if n := len(contents.Messages); n > 0 && (name == boundedQueue || name == expiringQueue) {
			first, last := contents.Messages[0].Offset, contents.Messages[n-1].Offset
			if last-first >= braid.Offset(n) {
				return fmt.Errorf("%v has a gap between offsets %d and %d", name, first, last)
			}
		}
	}
	return nil
}

// A watchedSupply notifies a watcher of a power cut before it comes.
type watchedSupply struct {
	powerSupply
	watcher *watcher
}

func (s watchedSupply) cut() error {
	s.watcher.blind.Store(true)
	return s.powerSupply.cut()
}
