package integration_test

import (
	"context"
	"iter"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/braidlog/braid"
)

// loopRecords is enough for a loop to go back to the store several times.
const loopRecords = 1000

// A loop is a query that runs the caller's code for each record of t/q.
type loop struct {
	store   *testStore
	records iter.Seq2[braid.Record, error]
	want    []braid.Record
	cancel  context.CancelFunc
}

func forEachLoop(t *testing.T, test func(t *testing.T, l loop)) {
	for _, name := range []string{"Read", "Follow", "Lookup", "Scan"} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, async)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			l := loop{store: s, want: s.putBatch("t", "q", numbered(loopRecords)...), cancel: cancel}
			switch q := s.Queue("t", "q"); name {
			case "Read":
				l.records = q.Read(ctx, 0)
			case "Follow":
				l.records = q.Follow(ctx, 0, braid.Limit(loopRecords))
			case "Lookup":
				l.records, l.want = q.Lookup(ctx, []byte("k")), reversed(l.want)
			case "Scan":
				l.records = scanned(ctx, q, 0)
			}
			test(t, l)
		})
	}
}

// run ranges over the query, and calls during at the fourth record, which is in the middle of a page.
func (l loop) run(during func()) ([]braid.Record, error) {
	return collect(func(yield func(braid.Record, error) bool) {
		i := 0
		for r, err := range l.records {
			if i++; i == 4 {
				during()
			}
			if !yield(r, err) {
				return
			}
		}
	})
}

// wantUsable checks that an abandoned loop left nothing locked, and can be run again from the top.
func (l loop) wantUsable(t *testing.T) {
	t.Helper()
	check(t, l.store.Rebuild(t.Context()))
	l.store.put("t", "other", text("x"))
	wantRecords(t, "the next loop", must(collect(l.records))(t), l.want)
}

func TestBreakingOutOfALoop(t *testing.T) {
	t.Parallel()
	forEachLoop(t, func(t *testing.T, l loop) {
		for _, n := range []int{1, 2, 5, 6, 256, 341, loopRecords} { // at and inside the ends of pages
			var got []braid.Record
			for r, err := range l.records {
				if got = append(got, must(r, err)(t)); len(got) == n {
					break
				}
			}
			wantRecords(t, "before the break", got, l.want[:n])
		}
		l.wantUsable(t)
	})
}

func panicOf(fn func()) (cause any) {
	defer func() { cause = recover() }()
	fn()
	return nil
}

func TestPanicInALoopReachesTheCaller(t *testing.T) {
	t.Parallel()
	forEachLoop(t, func(t *testing.T, l loop) {
		wantEqual(t, "the panic", panicOf(func() { _, _ = l.run(func() { panic("mine") }) }), "mine")

		// Faults on the log's mapping are turned into errors, but the caller's own must not be.
		var missing *braid.Record
		cause := panicOf(func() { _, _ = l.run(func() { missing.Offset++ }) })
		if _, ok := cause.(runtime.Error); !ok {
			t.Errorf("a nil dereference became %v", cause)
		}

		var exiting sync.WaitGroup
		exiting.Go(func() {
			_, err := l.run(runtime.Goexit)
			t.Errorf("the loop returned %v after Goexit", err)
		})
		exiting.Wait()
		l.wantUsable(t)
	})
}

func TestLoopMayCallTheStore(t *testing.T) {
	t.Parallel()
	forEachLoop(t, func(t *testing.T, l loop) {
		got, err := l.run(func() {
			l.store.useSmallSegments()
			for i := range 3 { // these match the query, but come after its start
				l.store.put("t", "q", braid.Message{Key: []byte("k"), Body: noise(i, mib)})
			}
			for _, c := range allCalls(l.store.Store, l.want[0]) {
				if c.name == "Erase" && runtime.GOOS == "windows" && strings.HasSuffix(t.Name(), "/Scan") {
					continue // The lent record keeps its file open.
				}
				if err := c.do(t.Context()); err != nil {
					t.Errorf("%s: %v", c.name, err)
				}
			}
		})
		wantRecords(t, "the loop", must(got, err)(t), l.want)
	})
}

func TestCloseInsideALoop(t *testing.T) {
	t.Parallel()
	forEachLoop(t, func(t *testing.T, l loop) {
		got, err := l.run(func() { check(t, l.store.Close()) })
		wantError(t, "the loop", err, braid.ErrClosed)
		wantRecords(t, "before the error", got, l.want[:len(got)])
	})
}

func TestCancelInsideALoop(t *testing.T) {
	t.Parallel()
	forEachLoop(t, func(t *testing.T, l loop) {
		got, err := l.run(l.cancel)
		wantError(t, "the loop", err, context.Canceled)
		wantRecords(t, "before the error", got, l.want[:len(got)])
	})
}

func TestLentBytesOutlastCloseInsideScan(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	want := s.put("t", "q", braid.Message{Body: noise(1, 100*kib)})
	var got []byte
	check(t, s.Queue("t", "q").Scan(t.Context(), 0, func(r *braid.Record) bool {
		s.reopen()
		got = append(got, r.Body...)
		return false
	}))
	wantEqual(t, "the body", got, want.Body)
}

func TestLeavingALoopOverQueues(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	for _, m := range numbered(loopRecords) {
		s.put("t", string(m.Body), m)
	}
	queues := s.Queues(t.Context(), "t")
	for info, err := range queues {
		wantEqual(t, "the first queue", must(info, err)(t).Queue, "0")
		break
	}
	wantEqual(t, "the panic", panicOf(func() { queues(func(braid.QueueInfo, error) bool { panic("mine") }) }), "mine")

	var last error
	for _, last = range queues {
		check(t, s.Close())
	}
	wantError(t, "the end of a loop that closes the store", last, braid.ErrClosed)
}
