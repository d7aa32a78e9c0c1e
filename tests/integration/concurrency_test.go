package integration_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/braidlog/braid"
)

// repeatUntil runs the steps in turn, at least once, until done is closed or the test has failed.
func repeatUntil(t *testing.T, done <-chan struct{}, steps ...func() error) {
	for !t.Failed() {
		for _, step := range steps {
			if err := step(); err != nil {
				t.Error(err)
			}
		}
		select {
		case <-done:
			return
		default:
			runtime.Gosched()
		}
	}
}

// appendAndFind appends a message with a key of its own, and checks that each index has it at once.
// It returns the record, if there is one, even with an error.
func appendAndFind(ctx context.Context, t *testing.T, q *braid.Queue, m braid.Message) ([]braid.Record, error) {
	receipt, err := q.Append(ctx, m)
	if err != nil {
		return nil, err
	}
	want := []braid.Record{recordOf(m, receipt)}
	page, pageErr := q.After(ctx, receipt.Offset-1, 1)
	found, lookupErr := collect(q.Lookup(ctx, m.Key))
	offset, reached, seekErr := q.OffsetAt(ctx, receipt.StoredAt)
	if err := errors.Join(pageErr, lookupErr, seekErr); err != nil {
		return want, err
	}
	wantRecords(t, "After", page, want)
	wantRecords(t, "Lookup", found, want)
	if !reached || offset > receipt.Offset {
		t.Errorf("OffsetAt the time of offset %d = %d, %t", receipt.Offset, offset, reached)
	}
	return want, nil
}

// Close comes while every method is running. Each call must succeed or fail with ErrClosed, and the
// store must hold exactly the appends that succeeded.
func TestEverythingAtOnceUntilClose(t *testing.T) {
	t.Parallel()
	const rounds, writers = 6, 8
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.useSmallSegments()
		seed := s.put("calls", "q", keyed("k", "v"))
		var mu sync.Mutex
		acknowledged := map[braid.Offset]braid.Record{}
		var serial atomic.Int64

		for round := range rounds {
			var running sync.WaitGroup
			enough := make(chan struct{})
			stop := sync.OnceFunc(func() { close(enough) })
			untilClosed := func(what string, step func() error) {
				running.Go(func() {
					defer stop()
					var err error
					for ; err == nil; runtime.Gosched() {
						err = step()
					}
					wantNothingStored(t, what, err, braid.ErrClosed)
				})
			}
			for _, c := range allCalls(s.Store, seed) {
				untilClosed(c.name, func() error { return c.do(t.Context()) })
			}
			q, target := s.Queue("t", "q"), serial.Load()+int64(20+30*round)
			for w := range writers {
				// A sync runs on its caller's goroutine only if that cannot be cancelled.
				ctx := []context.Context{t.Context(), context.WithoutCancel(t.Context())}[w%2]
				untilClosed("a writer", func() error {
					n := serial.Add(1)
					if n >= target {
						stop()
					}
					stored, err := appendAndFind(ctx, t, q, braid.Message{Key: []byte(strconv.Itoa(int(n))), Body: noise(int(n), 8*kib)})
					mu.Lock()
					defer mu.Unlock()
					for _, r := range stored {
						if _, taken := acknowledged[r.Offset]; taken {
							t.Errorf("offset %d was given out twice", r.Offset)
						}
						acknowledged[r.Offset] = r
					}
					return err
				})
			}
			<-enough
			if err := s.Close(); err != nil {
				t.Errorf("Close: %v", err)
			}
			running.Wait()

			s.reopen()
			want := make([]braid.Record, len(acknowledged))
			for i := range want {
				want[i] = acknowledged[braid.Offset(i)]
			}
			wantRecords(t, "after reopening", readAll(t, s.Queue("t", "q")), want)
		}
	})
}

// With nothing left to checkpoint, Close goes straight to its last steps while the rebuild runs.
func TestCloseDuringRebuild(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		want := s.putBatch("t", "q", numbered(20_000)...)
		for round := 0; round < 10 && !t.Failed(); round++ {
			s.reopen()
			synctest.Wait() // the background has done what Open left it
			started, rebuilt := make(chan struct{}), make(chan error)
			go func() {
				close(started)
				rebuilt <- s.Rebuild(t.Context())
			}()
			<-started
			for range round { // lets the rebuild get further each time
				s.stats()
			}
			if err := s.Close(); err != nil {
				t.Errorf("Close: %v", err)
			}
			if err := <-rebuilt; err != nil {
				wantError(t, "Rebuild", err, braid.ErrClosed)
			}
		}
		s.reopen()
		wantRecords(t, "after reopening", readAll(t, s.Queue("t", "q")), want)
	})
}

// A follower that ends with ErrClosed may run a deferred Close of its own, and take its success to
// mean that the writes are durable and the directory is free.
func TestCloseReturnsOnlyOnceTheStoreIsReleased(t *testing.T) {
	t.Parallel()
	for round := 0; round < 5 && !t.Failed(); round++ {
		s := newStore(t, async)
		s.putBatch("t", "q", numbered(1000)...)
		records := s.Queue("t", "q").Follow(t.Context(), braid.End)
		first := make(chan error)
		go func() { first <- s.Close() }()

		wantError(t, "Follow", errorOf(collect(records)), braid.ErrClosed)
		if err := errors.Join(s.Close(), tryOpen(s.dir, async)); err != nil {
			t.Errorf("Open after the second Close returned: %v", err)
		}
		check(t, <-first)
	}
}

func TestCancelledAppendSaysWhetherItMayBeStored(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	s.useSmallSegments()
	q := s.Queue("t", "q")
	outcomes := make([]error, 300)
	for i := range outcomes {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			for range i % 30 {
				runtime.Gosched()
			}
			cancel()
		}()
		_, outcomes[i] = q.Append(ctx, braid.Message{Key: []byte(strconv.Itoa(i)), Body: make([]byte, 20*kib)})
	}

	s.reopen()
	for i, err := range outcomes {
		copies := len(must(collect(s.Lookup(t.Context(), "t", []byte(strconv.Itoa(i)))))(t))
		if err != nil {
			wantError(t, "Append", err, context.Canceled)
		}
		mayBeStored := err == nil || errors.Is(err, braid.ErrOutcomeUnknown)
		if err == nil && copies == 0 || !mayBeStored && copies > 0 || copies > 1 {
			t.Errorf("append %d returned %v, and is stored %d times", i, err, copies)
		}
	}
}
