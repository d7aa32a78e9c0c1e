package cluster_test

import (
	"context"
	"errors"
	"iter"
	"sync"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

// pause takes so many records from an iterator, and returns a function that takes the rest and gives their error.
func pause(t *testing.T, records iter.Seq2[braid.Record, error], count int) (finish func() error) {
	next, stop := iter.Pull2(records)
	t.Cleanup(stop)
	for range count {
		_, err, _ := next()
		must(t, err)
	}
	return func() error {
		for {
			r, err, more := next()
			if string(r.Key) == "other" {
				t.Errorf("a reader of the old log has gone on to offset %d of the new", r.Offset)
			}
			if !more || err != nil {
				return err
			}
		}
	}
}

// The new log has other messages at the old ones' offsets, or is shorter than the readers have come.
func TestThoseWhoReadALogThatIsSetAsideAreTold(t *testing.T) {
	for name, others := range map[string]int{"a longer log": 8, "a shorter log": 0} {
		t.Run(name, func(t *testing.T) {
			f := newFork(t, false, nil)
			f.a.put(t, "q", "own", "own", "own")
			ctx, cancel := context.WithTimeout(cluster.Local(t.Context()), clustertest.Timeout)
			defer cancel()
			q := f.a.Queue("t", "q")
			readers := map[string]func() error{
				"a read":                 pause(t, q.Read(ctx, braid.Start), 1),
				"a lookup":               pause(t, f.a.Lookup(ctx, "t", []byte("own")), 1),
				"a follower":             pause(t, q.Follow(ctx, braid.Start), 1),
				"a follower at the end":  pause(t, q.Follow(ctx, braid.Start), 5),
				"a follower of a cursor": pause(t, q.Cursor("g").Follow(ctx), 5),
			}
			f.setCut(f.a, true)
			f.restoreOldCopy()
			f.b.put(t, "besides", "so that they have a leader")
			for range others {
				f.b.put(t, "q", "other")
			}
			f.setCut(f.a, false)
			clustertest.Eventually(t, "the snapshot", func() error {
				if len(setAsideIn(t, f.a)) == 0 {
					return errors.New("nothing is set aside")
				}
				return nil
			})
			f.awaitSetAside(f.a)
			for name, finish := range readers {
				if err := finish(); !errors.Is(err, cluster.ErrDiverged) || !errors.Is(err, errs.StaleToken) {
					t.Errorf("%s ends with %v", name, err)
				}
			}
			for info, err := range f.b.Cursors(t.Context(), "g", "") {
				t.Errorf("an offset of the old log has been committed to the new: %+v, %v", info, err)
			}
			f.wantEqual()
		})
	}
}

// holdGroup runs a group on a node until its handler has a message. finish lets the handler succeed, and ends the group.
func holdGroup(t *testing.T, n *node) (finish func()) {
	must(t, n.Queue("t", "q").Cursor("g").Commit(t.Context(), 1))
	ctx, cancel := context.WithCancel(t.Context())
	handling, handle := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		defer handle()
		err := n.Topic("t").Consume(ctx, "g", braid.GroupOptions{}, func(context.Context, *braid.Delivery) error {
			handle()
			<-ctx.Done()
			return nil
		})
		t.Log("the group has ended with", err)
	})
	<-handling.Done()
	return func() {
		cancel()
		running.Wait()
	}
}

// The cursor is the same in both histories, with the group at another message of the same offset.
func TestAGroupCommitsNothingThatItHasReadFromALogThatIsSetAside(t *testing.T) {
	f := newFork(t, false, nil)
	f.lead(f.a)
	finishOld := holdGroup(t, f.a)
	f.setCut(f.a, true)
	f.restoreOldCopy()
	f.lead(f.b)
	f.b.put(t, "q", "other")
	finishNew := holdGroup(t, f.b)
	defer finishNew()
	f.setCut(f.a, false)
	f.awaitSetAside(f.a)
	finishOld()
	for info, err := range f.b.Cursors(t.Context(), "g", "") {
		if err != nil || info.Offset != 1 {
			t.Errorf("the cursor has passed a message that has not been handled: %+v, %v", info, err)
		}
	}
}
