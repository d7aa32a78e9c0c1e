package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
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
	check(t, r.appends.submitMarks(t.Context(), []commitlog.Record{command.Drop(queue)}, nil))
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

func TestAFullDiskIsFreedThoughNotAllKeysFit(t *testing.T) {
	const messages = 5000
	disk := newDisk()
	r := open(t, disk, "/s", async, segmentBytes(16<<10), func(c *Config) { c.ReserveBytes = 64 << 10 })
	r.sendByKey(0, messages)
	check(t, r.Checkpoint(t.Context()))
	disk.Capacity = disk.Used()
	check(t, r.cleaner.DropQueue(t.Context(), queue))
	check(t, r.cleaner.Compact(t.Context(), ""))
	if disk.Used() > disk.Capacity/2 {
		t.Errorf("the store has gone from %d bytes to %d", disk.Capacity, disk.Used())
	}
	for n, receipt := range r.sendByKey(0, keysOnFullDisk) {
		if !receipt.Duplicate {
			t.Fatalf("the key of message %d is forgotten", n)
		}
	}
}
