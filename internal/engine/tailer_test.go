package engine

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

func TestAReadOnlyStoreWakesOnlyTheFollowersThatAnAppendConcerns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newDisk()
		writer := open(t, disk, "/s")
		writer.fill(0, 1)
		reader := open(t, disk, "/s", func(c *Config) { c.ReadOnly = true })

		var followers sync.WaitGroup
		var woken atomic.Int64
		await := func(queue commitlog.QueueName, offset commitlog.Offset, want error) {
			if err := reader.Await(context.Background(), queue, offset); !errors.Is(err, want) {
				t.Errorf("the follower of %q got %v, want %v", queue, err, want)
			}
			woken.Add(1)
		}
		for i := range 5000 {
			followers.Go(func() { await(commitlog.JoinName("idle", strconv.Itoa(i)), 0, errs.Closed) })
		}
		followers.Go(func() { await(queue, 1, nil) })
		// The append falls between two polls. The simulated disk gives both stores one memory for the durable mark, so the
		// race detector would take a read during its store, which the mark's two slots allow, for a fault.
		time.Sleep(time.Minute + pollInterval/2)
		if n := woken.Load(); n != 0 {
			t.Errorf("%d followers woke in an idle minute", n)
		}

		writer.fill(1, 2)
		time.Sleep(pollInterval)
		synctest.Wait()
		if n := woken.Load(); n != 1 {
			t.Errorf("%d followers woke for one append, want 1", n)
		}
		check(t, reader.Close())
		followers.Wait()
	})
}

func TestIdleFollowersOfAReadOnlyStoreShareOnePoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newDisk()
		writer := open(t, disk, "/s")
		writer.fill(0, 1)
		check(t, writer.Close())
		var reads atomic.Int64
		disk.Uncached = true
		disk.Reading = func(simfs.Read) { reads.Add(1) }
		reader := open(t, disk, "/s", func(c *Config) { c.ReadOnly = true })
		var followers sync.WaitGroup
		readsWith := func(more int) int64 {
			for range more {
				followers.Go(func() { _ = reader.Await(context.Background(), queue, 1) }) // until Close
			}
			synctest.Wait()
			reads.Store(0)
			time.Sleep(100 * pollInterval)
			return reads.Load()
		}
		if one, many := readsWith(1), readsWith(500); one < 100 || many > 2*one {
			t.Errorf("one idle follower causes %d reads, and 501 cause %d", one, many)
		}
		check(t, reader.Close())
		followers.Wait()
	})
}
