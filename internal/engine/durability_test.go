package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// inFlight starts so many durable writers, and returns a function that waits for their results.
func (r *rig) inFlight(ctx context.Context, writers int) (results func() []error) {
	failures := make([]error, writers)
	var running sync.WaitGroup
	for i := range writers {
		running.Go(func() { failures[i] = r.write(ctx, message(i)) })
	}
	synctest.Wait()
	return func() []error {
		running.Wait()
		return failures
	}
}

func TestWritersShareSyncsAndReadersWaitForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newDisk()
		r := open(t, disk, "/s", segmentBytes(1<<20))
		first := message(0) // A writer's first batch begins its timeline, and joins no group.
		first.Queue = commitlog.JoinName("other", "q")
		check(t, r.write(t.Context(), first))
		release := holdSyncs(disk)
		var syncs atomic.Int32
		hold := disk.Before
		disk.Before = func(op simfs.Op) error {
			if syncsLog(op) {
				syncs.Add(1)
			}
			return hold(op)
		}
		results := r.inFlight(t.Context(), 64)
		r.wantOffsets(0, 0)
		if next, err := r.Next(t.Context(), queue); next != 0 || err != nil {
			t.Errorf("before the sync, the next offset is %d, with error %v", next, err)
		}
		release(nil)
		check(t, errors.Join(results()...))
		if r.wantOffsets(0, 64); syncs.Load() > 2 {
			t.Errorf("64 waiting writers took %d syncs", syncs.Load())
		}
	})
}

func TestFailedSyncFailsEveryWriterThatItCovered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newDisk()
		r := open(t, disk, "/s", segmentBytes(1<<20))
		r.fill(0, 3)
		durable := r.stats().Durable
		release := holdSyncs(disk)
		results := r.inFlight(t.Context(), 64)
		release(syscall.EIO)
		covered := 0 // The others had yet to be written.
		for _, err := range results() {
			if !errors.Is(err, errs.WriteFailed) || !errors.Is(err, syscall.EIO) {
				t.Fatalf("a writer got %v", err)
			}
			if errors.Is(err, errs.OutcomeUnknown) {
				covered++
			}
		}
		if covered == 0 {
			t.Error("no writer was told that its outcome is unknown")
		}
		disk.Before = nil // a retry would now succeed, and prove nothing
		if err := r.Sync(t.Context()); !errors.Is(err, errs.WriteFailed) || r.stats().Durable != durable {
			t.Errorf("Sync returns %v, and the durable mark has gone from %d to %d", err, durable, r.stats().Durable)
		}
		r.wantOffsets(0, 3)
		open(t, disk.Kill(), "/s").wantOffsets(0, commitlog.Offset(3+covered))
	})
}

func TestPagesThatAFailedSyncDroppedAreWrittenAgain(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s", async, segmentBytes(1<<20))
	r.fill(0, 100)
	holdSyncs(disk)(syscall.EIO)
	if err := r.Sync(t.Context()); !errors.Is(err, errs.WriteFailed) {
		t.Fatalf("Sync returns %v", err)
	}
	disk = disk.Kill() // the page cache still shows all of it
	open(t, disk, "/s").fill(100, 101)
	open(t, disk.PowerCutKeeping(0), "/s").wantOffsets(0, 101)
}

func TestWhatRecoveryCallsDurableIs(t *testing.T) {
	disk := newDisk()
	open(t, disk, "/s", async).fill(0, 100)
	open(t, disk.PowerCutKeeping(0), "/s").wantOffsets(0, 0) // so nothing had been synced
	disk = disk.Kill()
	if s := open(t, disk, "/s").stats(); s.Durable != s.Written {
		t.Fatalf("after recovery, the log is durable to %d of %d", s.Durable, s.Written)
	}
	open(t, disk.PowerCutKeeping(0), "/s").wantOffsets(0, 100)
}

// With no sync ever ending, an Open or a read that waited for one would hang the test.
func TestReadsAfterAKillDoNotWaitForTheLogsSyncButWritesDo(t *testing.T) {
	for _, mode := range []func(*Config){func(*Config) {}, async} {
		synctest.Test(t, func(t *testing.T) {
			disk := newDisk()
			open(t, disk, "/s", mode).fill(0, 100)
			disk = disk.Kill()
			release := holdSyncs(disk)
			r := open(t, disk, "/s", mode)
			r.wantOffsets(0, 100)
			check(t, r.Await(t.Context(), queue, 99))
			written := r.writer().Written()
			results := r.inFlight(t.Context(), 1)
			if r.writer().Written() != written {
				t.Error("a batch has been written before the cut of the tail is durable")
			}
			release(nil)
			check(t, results()[0])
			if got, err := open(t, disk.PowerCutKeeping(0), "/s").offsets(query.Filter{}); len(got) < 100 || err != nil {
				t.Errorf("a power cut leaves %d messages, with error %v", len(got), err)
			}
		})
	}
}

func TestAStoreThatFallsIdleTakesACheckpointUnlessItsTailIsShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, newDisk(), "/s", async, segmentBytes(1<<20), func(c *Config) { c.CheckpointBytes = 160_000 })
		r.Start()
		before := r.checkpointed.Load()
		for n := range 20 {
			r.fill(n, n+1)
			time.Sleep(time.Second)
		}
		if r.checkpointed.Load() != before {
			t.Error("a trickle of writes has led to a checkpoint")
		}
		r.fill(20, 100)
		time.Sleep(time.Second)
		if s := r.stats(); s.Checkpointed != s.Written {
			t.Errorf("the checkpoint is at %d of %d", s.Checkpointed, s.Written)
		}
	})
}

func TestReplayAllocatesNothingForEachMessage(t *testing.T) {
	const messages = 20_000
	disk := newDisk()
	r := open(t, disk, "/s", async, segmentBytes(16<<20))
	for n := range messages {
		m := message(n)
		m.Queue += commitlog.QueueName(rune('a' + n%8))
		m.Tag = string(rune('a'+n%3)) + "-sender"
		check(t, r.write(t.Context(), m))
	}
	killed := []*simfs.Disk{disk.Kill(), disk.Kill()}
	allocations := testing.AllocsPerRun(1, func() {
		open(t, killed[0], "/s", async, segmentBytes(16<<20))
		killed = killed[1:]
	})
	if allocations > messages/10 {
		t.Errorf("the replay of %d messages has made %v allocations", messages, allocations)
	}
}

func TestNewDirectoriesAndSegmentsSurviveWithTheirFirstRecord(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/new/parents/s")
	for n := range 100 {
		r.fill(n, n+1)
		open(t, disk.PowerCutKeeping(0), "/new/parents/s").wantOffsets(0, commitlog.Offset(n+1))
	}
	if r.stats().Segments < 3 {
		t.Error("the log has not rolled")
	}
}

func TestCancelledWriteSaysThatItsOutcomeIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newDisk()
		r := open(t, disk, "/s")
		r.fill(0, 1)
		release := holdSyncs(disk)
		ctx, cancel := context.WithCancel(t.Context())
		written := r.inFlight(ctx, 1)
		waiting := r.inFlight(ctx, 2)
		cancel()
		if err := written()[0]; !errors.Is(err, errs.OutcomeUnknown) || !errors.Is(err, context.Canceled) {
			t.Errorf("the writer whose sync is under way got %v", err)
		}
		for _, err := range waiting() {
			if errors.Is(err, errs.OutcomeUnknown) || !errors.Is(err, context.Canceled) {
				t.Errorf("a writer that waits for the next group got %v", err)
			}
		}
		if left := len(r.appends.group.waiting); left > 0 {
			t.Errorf("%d requests are left for the next leader, though their writers have returned", left)
		}
		release(nil)
		r.fill(2, 3)
		r.wantOffsets(0, 3)
	})
}

// With no sync ever ending, anything that waited for one would hang the test.
func TestAsyncAppendsDoNotWaitForSyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newDisk()
		r := open(t, disk, "/s", async, func(c *Config) { c.CheckpointBytes = 12_000 })
		r.configure(map[string]string{"retention.bytes": "1000"})
		r.fill(0, 60)
		release := holdSyncs(disk)
		var stuck sync.WaitGroup
		stuck.Go(func() { _ = r.Checkpoint(context.Background()) })
		stuck.Go(func() { _ = r.Background.Clean() })
		synctest.Wait()
		r.fill(60, 200) // across rolls, and beside a checkpoint and an expiry

		// In the end the backlog does hold a writer up, which its context can end.
		ctx, cancel := context.WithCancel(t.Context())
		var err error
		stuck.Go(func() {
			for err == nil {
				err = r.write(ctx, message(0))
			}
		})
		synctest.Wait()
		cancel()
		synctest.Wait()
		if !errors.Is(err, context.Canceled) || errors.Is(err, errs.OutcomeUnknown) {
			t.Errorf("the writer that was held up got %v", err)
		}
		release(nil)
		stuck.Wait()
	})
}

func TestReplayIsBoundedWhateverTheStoresSize(t *testing.T) {
	const checkpointBytes = 10_000
	for _, messages := range []int{2000, 20_000} {
		disk := newDisk()
		r := open(t, disk, "/s", async, segmentBytes(1<<16), func(c *Config) { c.CheckpointBytes = checkpointBytes })
		check(t, r.write(t.Context(), commitlog.Record{Kind: commitlog.KindMessage, Queue: "topic\x00idle"}))
		for n := range messages {
			m := message(n)
			m.Key = nil
			if check(t, r.write(t.Context(), m)); n%1000 == 0 {
				check(t, r.Merge(t.Context()))
			}
			if ahead := r.writer().Written() - r.checkpointed.Load(); ahead > backlogCheckpoints*checkpointBytes+300 {
				t.Fatalf("after %d messages, %d bytes lie past the checkpoint", n, ahead)
			}
		}
		if recovered := open(t, disk.Kill(), "/s"); recovered.views.Load().Start != r.checkpointed.Load() {
			t.Errorf("replay starts at %d, and the checkpoint is at %d", recovered.views.Load().Start, r.checkpointed.Load())
		}
	}
}

// The order of these calls is the checkpoint's whole argument, so a change to it should be seen.
func TestCheckpointSyncsTheLogThenTheViewsThenItself(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s", async)
	r.fill(0, 1)
	check(t, r.Checkpoint(t.Context()))
	r.fill(1, 2)
	var got []string
	disk.Before = func(op simfs.Op) error {
		if op.Verb != simfs.Write {
			got = append(got, op.String())
		}
		return nil
	}
	check(t, r.Checkpoint(t.Context()))
	disk.Before = nil
	want := strings.Split(`sync /s/commitlog/00000000000000000000
create /s/consumequeue/000000000002
sync /s/consumequeue/000000000002
syncdir /s/consumequeue
create /s/timeindex/000000000002
sync /s/timeindex/000000000002
syncdir /s/timeindex
create /s/indexfile/000000000002
sync /s/indexfile/000000000002
syncdir /s/indexfile
create /s/checkpoint.tmp
sync /s/checkpoint.tmp
rename /s/checkpoint.tmp
syncdir /s`, "\n")
	if !slices.Equal(got, want) {
		t.Errorf("a checkpoint does:\n%s", strings.Join(got, "\n"))
	}
}

func TestAStoreOpensAfterAKillInItsCreationAndAPowerCutInTheNextOpen(t *testing.T) {
	// crashedAt opens a store, and returns what a crash before one of its steps leaves, or nil if it has too few.
	crashedAt := func(disk *simfs.Disk, step int, crash func(*simfs.Disk) *simfs.Disk) (left *simfs.Disk) {
		steps := 0
		disk.Before = func(simfs.Op) error {
			if steps == step {
				left = crash(disk)
			}
			steps++
			return nil
		}
		c := Defaults("/s")
		c.FS = disk
		c.ReserveBytes = 4096
		e, err := Open(c)
		disk.Before = nil
		if err == nil {
			_ = e.Close() // It fails on a disk that has crashed.
		}
		return left
	}
	losesAll := func(disk *simfs.Disk) *simfs.Disk { return disk.PowerCutKeeping(0) }
	for first := 0; crashedAt(newDisk(), first, (*simfs.Disk).Kill) != nil; first++ {
		for second := 0; ; second++ {
			left := crashedAt(crashedAt(newDisk(), first, (*simfs.Disk).Kill), second, losesAll)
			if left == nil {
				break
			}
			r := open(t, left, "/s")
			r.fill(0, 1)
			check(t, r.Close())
		}
	}
}
