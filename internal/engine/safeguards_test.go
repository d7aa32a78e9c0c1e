package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/clock"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/decoded"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

func TestALeapWhileRunningHoldsExpiry(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	r.configure(map[string]string{"retention.minutes": "30"})
	r.fill(0, 3)
	r.leap(time.Hour)
	check(t, r.Background.Clean())
	r.wantOffsets(0, 3)

	check(t, r.Engine.clock.save())
	killed := open(t, disk.Kill(), "/s")
	if held := killed.stats().ExpiryHold; held != clock.HoldTime {
		t.Errorf("after a kill the hold has %v left", held)
	}

	r.leap(-time.Hour)
	r.clock = r.clock.Add(clock.HoldTime)
	check(t, r.Background.Clean())
	r.wantOffsets(0, 3)
	r.clock = r.clock.Add(20 * time.Minute)
	check(t, r.Background.Clean())
	r.wantOffsets(0, 0)
}

func TestAStepOfLessThanAnHourIsNoLeap(t *testing.T) {
	r := open(t, newDisk(), "/s")
	r.configure(map[string]string{"retention.minutes": "30"})
	r.fill(0, 3)
	r.leap(time.Hour - time.Second)
	check(t, r.Background.Clean())
	r.wantOffsets(0, 0)
}

// The cap counts from the batch that sets it, which a cluster's node applies without a call of Configure.
func TestTheStoreKnowsItsSizeBeforeItHasACap(t *testing.T) {
	for _, policy := range []string{"drop.oldest", "refuse"} {
		r := open(t, newDisk(), "/s", segmentBytes(1<<20))
		r.fill(0, 500)
		check(t, r.cleaner.Trim(t.Context(), queue, commitlog.EndOffset))
		check(t, r.cleaner.Compact(t.Context(), ""))
		r.fill(500, 510)
		change, err := settings.Parse("", map[string]string{"store.max.bytes": "16777216", "store.full.policy": policy})
		check(t, err)
		_, err = r.Submit(t.Context(), &command.Command{Records: change.Records()}, nil)
		check(t, err)
		stats, size := r.stats(), int64(0)
		for _, v := range stats.Views {
			size += v.Bytes
		}
		size += stats.LogBytes
		known := r.space.used() - r.space.unflushed.Load()
		if known != size {
			t.Errorf("%s: the store takes itself for %d bytes, and has %d", policy, known, size)
		}
	}
}

func TestSheddingDropsNothingIfDeadBytesMakeRoom(t *testing.T) {
	const live, dead = 200, 12
	r := open(t, newDisk(), "/s", func(c *Config) { c.BuiltIn[settings.StoreFullPolicy] = settings.DropOldest })
	r.fill(0, live+dead)
	check(t, r.cleaner.Trim(t.Context(), queue, dead))
	check(t, r.Checkpoint(t.Context()))
	size := r.space.used()
	check(t, r.Close())

	capped := open(t, r.config.FS, "/s", func(c *Config) {
		c.BuiltIn[settings.StoreFullPolicy] = settings.DropOldest
		c.BuiltIn[settings.StoreMaxBytes] = settings.Value(size)
	})
	capped.fill(live+dead, live+dead+1)
	capped.wantOffsets(dead, live+dead+1)
}

func TestAFailedBatchShowsInNoAnswer(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	r.fill(0, 3)
	check(t, r.Checkpoint(t.Context()))
	r.fill(3, 6)
	holdSyncs(disk)(syscall.EIO)
	change, err := settings.Parse("", map[string]string{"retention.ms": "1"})
	check(t, err)
	records := append(change.Records(), commitlog.Record{Kind: commitlog.KindTrim, Queue: queue, Offset: 5})
	if _, err := r.Submit(t.Context(), &command.Command{Records: records}, nil); !errors.Is(err, errs.OutcomeUnknown) {
		t.Fatalf("the write returns %v", err)
	}
	all, err := r.Settings(t.Context(), "")
	check(t, err)
	for _, s := range all {
		if s.ID == settings.RetentionMs && s.Source != settings.BuiltIn {
			t.Errorf("the settings show %+v", s)
		}
	}
	r.wantOffsets(0, 6)
	check(t, r.rebuilder.replaceDamaged(t.Context(), r.views.Load(), errors.New("as if a view were damaged")))
	r.wantOffsets(0, 6)
}

// A reading that has begun meets the deletion while its sync is under way.
func TestAReadingWaitsForADeletionThatItMeets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newDisk()
		r := open(t, disk, "/s")
		r.fill(0, 6)
		var found []commitlog.Offset
		reading := query.Range{Queue: queue, To: commitlog.EndOffset}
		readOne := func() error {
			return r.Read(context.Background(), &reading, func(m *commitlog.Record) bool {
				found = append(found, m.Offset)
				return false
			})
		}
		check(t, readOne())
		release := holdSyncs(disk)
		deleted, read := make(chan error), make(chan error)
		go func() { deleted <- errorOf(r.cleaner.DeleteAt(context.Background(), queue, 1)) }()
		synctest.Wait()
		go func() { read <- readOne() }()
		synctest.Wait()
		release(syscall.EIO)
		if err := <-deleted; !errors.Is(err, errs.OutcomeUnknown) {
			t.Errorf("the deletion returns %v", err)
		}
		if err := <-read; err != nil || fmt.Sprint(found) != "[0 1]" {
			t.Errorf("the reading finds %v, with error %v", found, err)
		}
	})
}

func errorOf[T any](_ T, err error) error { return err }

func TestTheDurableMarkIsSyncedWithinASecond(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s", segmentBytes(1<<20))
	markAfterPowerCut := func(disk *simfs.Disk) commitlog.Position {
		c := r.config
		c.FS = disk.PowerCutKeeping(0)
		parts, err := Inspect(c)
		check(t, err)
		defer parts.Log.Close()
		mark, err := parts.Log.DurableMark()
		check(t, err)
		return mark
	}
	var ends []commitlog.Position
	for i := range 20 {
		r.fill(i, i+1)
		check(t, r.Background.Sync())
		ends = append(ends, r.stats().Durable)
		if aSecondAgo := i - int(time.Second/syncInterval) + 1; aSecondAgo >= 0 && markAfterPowerCut(disk) < ends[aSecondAgo] {
			t.Fatalf("after %d intervals the mark is at %d, and the log was durable to %d a second before", i, markAfterPowerCut(disk), ends[aSecondAgo])
		}
	}
	r.fill(20, 21)
	check(t, r.Background.Sync())
	check(t, r.Background.Sync())
	if mark, durable := markAfterPowerCut(disk), r.stats().Durable; mark != durable {
		t.Errorf("in an idle store the mark is at %d, and the log is durable to %d", mark, durable)
	}
}

// Compaction lets a tombstone go only once the clock has reached the time of the round that kept it.
func TestErasureTakesACursorsNameWhileTheClockGoesBack(t *testing.T) {
	disk := newDisk()
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	r := open(t, disk, "/s", func(c *Config) {
		c.Now = func() time.Time {
			now = now.Add(-time.Millisecond)
			return now
		}
	})
	r.fill(0, 3)
	id := cursors.ID{Group: "carol@example.com", Queue: queue}
	for _, offset := range []commitlog.Offset{1, cursors.None} {
		check(t, r.write(t.Context(), command.Move(id, cursors.Value{Offset: offset})))
	}
	check(t, r.cleaner.Erase(t.Context()))
	for path, data := range disk.Files() {
		if bytes.Contains(decoded.File(path, data), []byte(id.Group)) {
			t.Errorf("%s holds the name", path)
		}
	}
}

func TestASkipOfOffsetsDoesNotShowBeforeItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newDisk()
		r := open(t, disk, "/s")
		r.fill(0, 3)
		release := holdSyncs(disk)
		var running sync.WaitGroup
		running.Go(func() {
			var c command.Command
			c.Add(message(3), command.WriteOptions{Expect: 1000, Expects: true, Skips: true})
			if _, err := r.Submit(t.Context(), &c, nil); !errors.Is(err, errs.OutcomeUnknown) {
				t.Errorf("the write returns %v", err)
			}
		})
		synctest.Wait()
		check(t, r.rebuilder.rebuild(t.Context()))
		running.Go(func() {
			if next, err := r.Next(t.Context(), queue); next != 3 || err != nil {
				t.Errorf("the next offset is %d, with the error %v", next, err)
			}
		})
		synctest.Wait()
		release(syscall.EIO)
		running.Wait()
	})
}

func TestOnlyAnotherDeletionMakesADeletionsMarksOutdated(t *testing.T) {
	r := open(t, newDisk(), "/s")
	r.fill(0, 10)
	kill := func(from, to commitlog.Offset) error {
		marks := command.KillIfAlive(queue, compaction.Ranges{{From: from, To: to}})
		return errorOf(r.Submit(t.Context(), &command.Command{Records: marks}, nil))
	}
	check(t, r.cleaner.Trim(t.Context(), queue, 2))
	check(t, kill(0, 4))
	if err := kill(3, 6); !errors.Is(err, command.ErrOutdated) {
		t.Errorf("a mark that lists a deleted message gives %v", err)
	}
	r.wantOffsets(4, 10)
}
