package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// sendByKey sends the messages from..to-1 with their keys as their dedupe keys, and returns the receipts.
func (r *rig) sendByKey(from, to int) (receipts []dedupe.Receipt) {
	r.t.Helper()
	for n := from; n < to; n++ {
		var err error
		receipts, err = r.Submit(r.t.Context(), send(message(n), string(message(n).Key)), receipts)
		check(r.t, err)
	}
	return receipts
}

func (r *rig) receiptRecords() commitlog.Offset {
	r.t.Helper()
	next, err := r.Next(r.t.Context(), dedupe.QueueFor(queue.Topic()))
	check(r.t, err)
	return next
}

func asDuplicates(receipts []dedupe.Receipt) []dedupe.Receipt {
	for i := range receipts {
		receipts[i].Duplicate = true
	}
	return receipts
}

func TestAMessageStandsForItsReceiptUnlessItIsBoundToDie(t *testing.T) {
	for _, test := range []struct {
		settings map[string]string
		records  commitlog.Offset
	}{
		{map[string]string{"cleanup.policy": "delete"}, 0},
		{map[string]string{"cleanup.policy": "compact", "retention.ms": "1000"}, 0},
		{map[string]string{"retention.hours": "24"}, 0},
		{map[string]string{"retention.hours": "23"}, 3},
		{map[string]string{"retention.bytes": "100000"}, 3},
		{map[string]string{"store.max.bytes": "100000000", "store.full.policy": "drop.oldest"}, 3},
	} {
		r := open(t, newDisk(), "/s")
		r.configure(test.settings)
		want := asDuplicates(r.sendByKey(0, 3))
		if got := r.sendByKey(0, 3); !slices.Equal(got, want) || r.receiptRecords() != test.records {
			t.Errorf("with %v: got %v and %d records, want %v and %d", test.settings, got, r.receiptRecords(), want, test.records)
		}
	}
}

func TestDedupeKeysOutlastTheErasureOfManyMessages(t *testing.T) {
	const old, young = 500, 2*keysPerBatch + 10
	disk := newDisk()
	r := open(t, disk, "/s", async, segmentBytes(1<<20))
	r.sendByKey(0, old)
	r.clock = r.clock.Add(20 * time.Hour)
	want := asDuplicates(r.sendByKey(old, old+young))
	r.clock = r.clock.Add(5 * time.Hour)
	check(t, r.cleaner.DropQueue(t.Context(), queue))
	if got := r.receiptRecords(); got != young {
		t.Errorf("%d receipts have been written, want %d", got, young)
	}
	check(t, r.cleaner.Erase(t.Context()))
	check(t, r.Rebuild(t.Context()))
	if !slices.Equal(r.sendByKey(old, old+young), want) {
		t.Error("the keys within their window do not give their first receipts")
	}
	r.clock = r.clock.Add(19 * time.Hour)
	if r.sendByKey(old, old+1)[0].Duplicate {
		t.Error("the deletion has lengthened the window")
	}
}

func TestADropKeepsTheKeyOfAMessageThatCameAfterItsPlan(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s", async, segmentBytes(1<<20))
	r.sendByKey(0, 1)
	check(t, r.Checkpoint(t.Context()))
	disk.Uncached = true
	var want []dedupe.Receipt
	disk.Reading = func(simfs.Read) { // The plan has its snapshot by its first read.
		disk.Reading = nil
		want = asDuplicates(r.sendByKey(1, 2))
	}
	check(t, r.mark(t.Context(), command.Drop(queue)))
	if got := r.sendByKey(1, 2); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	r.wantOffsets(0, 0)
}

func TestADamagedMessageCostsOnlyItsOwnKey(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	want := asDuplicates(r.sendByKey(0, 60))
	check(t, r.Close())
	spoil(t, disk, 0)
	spoil(t, disk, 5)
	r = open(t, disk, "/s")
	check(t, r.cleaner.DropQueue(t.Context(), queue))
	if got := slices.Concat(r.sendByKey(1, 5), r.sendByKey(6, 60)); !slices.Equal(got, slices.Concat(want[1:5], want[6:])) {
		t.Errorf("the receipts are %v", got)
	}
}

// fullOfKeys returns a store whose disk has no room but the reserve, and the receipts of its messages as duplicates.
func fullOfKeys(t *testing.T, messages int) (*rig, *simfs.Disk, []dedupe.Receipt) {
	disk := newDisk()
	r := open(t, disk, "/s", async, segmentBytes(16<<10), func(c *Config) { c.ReserveBytes = 128 << 10 })
	receipts := asDuplicates(r.sendByKey(0, messages))
	check(t, r.Checkpoint(t.Context()))
	disk.Capacity = disk.Used()
	return r, disk, receipts
}

func TestADeletionOnAFullDiskKeepsTheKeysThatFit(t *testing.T) {
	const messages = 700
	r, _, want := fullOfKeys(t, messages)
	check(t, r.cleaner.DropQueue(t.Context(), queue))
	if !slices.Equal(r.sendByKey(0, messages), want) {
		t.Error("the keys do not give their first receipts")
	}
}

func TestAFullDiskIsFreedThoughNotAllKeysFit(t *testing.T) {
	const messages = 5000
	for _, test := range []struct {
		name   string
		wayOut func(*rig) error
		left   float64 // the share of the disk that may stay in use
	}{
		{"a shorter window", func(r *rig) error {
			r.configure(map[string]string{"dedupe.window.ms": "0"})
			return r.cleaner.DropQueue(t.Context(), queue)
		}, 0.5},
		{"the deletion of the topic", func(r *rig) error { return r.cleaner.DropTopic(t.Context(), queue.Topic()) }, 0.5},
		{"fewer messages at a time, which keeps all keys", func(r *rig) (err error) {
			for before := commitlog.Offset(500); before <= messages && err == nil; before += 500 {
				err = errors.Join(r.cleaner.Trim(t.Context(), queue, before), r.cleaner.Compact(t.Context(), ""))
			}
			return err
		}, 0.7},
	} {
		t.Run(test.name, func(t *testing.T) {
			r, disk, want := fullOfKeys(t, messages)
			if err := r.cleaner.DropQueue(t.Context(), queue); !errors.Is(err, errs.NoSpace) {
				t.Fatalf("a deletion that cannot keep its keys returns %v", err)
			}
			if n := r.receiptRecords(); n != 0 {
				t.Errorf("the refused deletion has spent the reserve on %d receipts", n)
			}
			r.wantOffsets(0, messages)
			if !slices.Equal(r.sendByKey(0, messages), want) {
				t.Error("the keys do not give their first receipts")
			}
			check(t, test.wayOut(r))
			check(t, r.cleaner.Compact(t.Context(), ""))
			if float64(disk.Used()) > test.left*float64(disk.Capacity) {
				t.Errorf("the store has gone from %d bytes to %d", disk.Capacity, disk.Used())
			}
		})
	}
}

func TestOneTopicsKeysDoNotStopTheRetentionOfOthersOnAFullDisk(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s", async, segmentBytes(1<<20), func(c *Config) { c.ReserveBytes = 1 << 20 })
	r.fill(0, 50_000)
	for n := range 20_000 {
		m := message(n)
		m.Queue = commitlog.JoinName("chat", fmt.Sprint(n%100))
		_, err := r.Submit(t.Context(), send(m, string(m.Key)), nil)
		check(t, err)
	}
	check(t, r.Checkpoint(t.Context()))
	r.clock = r.clock.Add(2 * time.Hour)
	disk.Capacity = disk.Used()
	r.configure(map[string]string{"retention.ms": "3600000"})
	if err := r.cleaner.Compact(t.Context(), ""); !errors.Is(err, errs.NoSpace) || !strings.Contains(err.Error(), `"chat"`) {
		t.Errorf("the first compaction gives %v", err)
	}
	if left, _ := r.offsets(query.Filter{}); len(left) > 0 {
		t.Errorf("%d expired messages are left in the topic without keys", len(left))
	}
	check(t, r.cleaner.Compact(t.Context(), "")) // The keys fit now.
}

func (r *rig) mark(ctx context.Context, marks ...commitlog.Record) error {
	_, err := r.appends.submitMarks(ctx, &command.Command{Records: marks})
	return err
}
