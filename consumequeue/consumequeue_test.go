package consumequeue_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/viewtest"
)

const queue commitlog.QueueName = "t\x00q"

func eachShape(t *testing.T, hash view.Hash, records []commitlog.Record, check func(*testing.T, *consumequeue.View)) {
	for i := range records {
		records[i].Location = commitlog.Location{Position: positionOf(i), Size: 50}
	}
	viewtest.EachShape(t, maker(hash), records, check)
}

func maker(hash view.Hash) func() *consumequeue.View {
	return func() *consumequeue.View {
		gone := retired.New(viewtest.Directory(retired.Name, hash))
		return consumequeue.New(viewtest.Directory(consumequeue.Name, hash), viewtest.Queues(hash), gone)
	}
}

func positionOf(i int) commitlog.Position { return commitlog.Position(100 * (i + 1)) }

func messagesAt(offsets ...commitlog.Offset) (records []commitlog.Record) {
	for _, offset := range offsets {
		records = append(records, commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Offset: offset})
	}
	return records
}

// mustFind checks a query in both directions. want is ascending.
func mustFind(t *testing.T, v *consumequeue.View, q consumequeue.Query, limit int, want []commitlog.Offset) {
	t.Helper()
	want = slices.Clone(want)
	for _, q.Backward = range []bool{false, true} {
		entries, err := v.Find(&q, make([]consumequeue.Entry, 0, limit))
		viewtest.Must(t, err)
		var got []commitlog.Offset
		for _, e := range entries {
			got = append(got, e.Offset)
		}
		if want := want[:min(limit, len(want))]; !slices.Equal(got, want) {
			t.Fatalf("%+v: got %v, want %v", q, got, want)
		}
		slices.Reverse(want)
	}
}

func TestEveryRangeOfAQueueWithGaps(t *testing.T) {
	offsets := []commitlog.Offset{3, 4, 5, 9, 11, 12, 13, 14, 20, 22, 24, 25, 1 << 33, 1<<33 + 1, 1 << 62}
	bounds := []commitlog.Offset{0, commitlog.EndOffset}
	for _, o := range offsets {
		bounds = append(bounds, o-1, o, o+1)
	}
	eachShape(t, viewtest.Constant, messagesAt(offsets...), func(t *testing.T, v *consumequeue.View) {
		for _, from := range bounds {
			for _, to := range bounds {
				want := slices.DeleteFunc(slices.Clone(offsets), func(o commitlog.Offset) bool { return o < from || o >= to })
				q := consumequeue.Query{Queue: queue, From: from, To: to, Below: consumequeue.Unbounded}
				mustFind(t, v, q, 2, want)
				mustFind(t, v, q, 100, want)
				if n, err := v.Count(queue, from, to, q.Below); n != int64(len(want)) || err != nil {
					t.Fatalf("count from %d: got %d, %v, want %d", from, n, err, len(want))
				}
			}
		}
	})
}

func TestMessagesFromAPositionOnAreHidden(t *testing.T) {
	offsets := []commitlog.Offset{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	eachShape(t, viewtest.Constant, messagesAt(offsets...), func(t *testing.T, v *consumequeue.View) {
		for n := range len(offsets) + 1 {
			mustFind(t, v, consumequeue.Query{Queue: queue, To: commitlog.EndOffset, Below: positionOf(n)}, 100, offsets[:n])
			if next, err := v.Next(queue, positionOf(n)); next != commitlog.Offset(n) || err != nil {
				t.Errorf("with %d messages visible, the next offset is %d, %v", n, next, err)
			}
		}
	})
}

func TestStubAloneKeepsTheNextOffset(t *testing.T) {
	records := append(messagesAt(0, 1), commitlog.Record{Kind: commitlog.KindStub, Queue: queue, Offset: 9})
	records = append(records, commitlog.Record{Kind: commitlog.KindStub, Queue: "t\x00emptied", Offset: 70})
	eachShape(t, viewtest.Constant, records, func(t *testing.T, v *consumequeue.View) {
		for name, want := range map[commitlog.QueueName]commitlog.Offset{queue: 9, "t\x00emptied": 70, "t\x00unknown": 0} {
			if got, err := v.Next(name, consumequeue.Unbounded); got != want || err != nil {
				t.Errorf("%q: got %d, %v, want %d", name, got, err, want)
			}
		}
		mustFind(t, v, consumequeue.Query{Queue: queue, To: commitlog.EndOffset, Below: consumequeue.Unbounded}, 9, []commitlog.Offset{0, 1})
	})
}

// A checkpoint freezes messages before they are durable, so a stub may follow hidden ones in a
// layer of its own.
func TestStubDoesNotRevealHiddenMessages(t *testing.T) {
	records := append(messagesAt(0, 1), commitlog.Record{Kind: commitlog.KindStub, Queue: queue, Offset: 2})
	eachShape(t, viewtest.Constant, records, func(t *testing.T, v *consumequeue.View) {
		if next, err := v.Next(queue, positionOf(1)); next != 1 || err != nil {
			t.Errorf("with one message visible, the next offset is %d, %v", next, err)
		}
	})
}

// The rare tag lies further apart than one step of a search reads.
func TestTagFilter(t *testing.T) {
	var records []commitlog.Record
	byTag := map[string][]commitlog.Offset{"absent": nil}
	for i := range 3000 {
		r := messagesAt(commitlog.Offset(i + i/1000))[0]
		if r.Tag = []string{"", "common"}[i%2]; i%700 == 0 {
			r.Tag = "rare"
		}
		records, byTag[r.Tag] = append(records, r), append(byTag[r.Tag], r.Offset)
	}
	eachShape(t, view.KeyedHash(viewtest.ID), records, func(t *testing.T, v *consumequeue.View) {
		for tag, want := range byTag {
			q := consumequeue.Query{Queue: queue, To: commitlog.EndOffset, Below: consumequeue.Unbounded, ByTag: true, Tag: tag}
			mustFind(t, v, q, 3, want)
			mustFind(t, v, q, len(records), want)
		}
	})
}

func TestQueuesPageWithinATopic(t *testing.T) {
	var records []commitlog.Record
	var want []commitlog.QueueName
	for i := range 100 { // each queue twice, in two layers, and in no order
		for _, topic := range []string{"s", "t", "tt"} {
			name := commitlog.JoinName(topic, fmt.Sprintf("%02d", i*7%50))
			records = append(records, commitlog.Record{Kind: commitlog.KindMessage, Queue: name, Offset: commitlog.Offset(i / 50)})
		}
		if i < 50 {
			want = append(want, commitlog.JoinName("t", fmt.Sprintf("%02d", i)))
		}
	}
	viewtest.EachHash(t, func(t *testing.T, hash view.Hash) {
		eachShape(t, hash, records, func(t *testing.T, v *consumequeue.View) {
			for _, limit := range []int{1, 7, 50, 51} {
				var got []commitlog.QueueName
				for from, more := commitlog.QueueName(""), true; more; more = from != "" {
					names, next, err := v.Queues(commitlog.JoinName("t", ""), from, limit)
					viewtest.Must(t, err)
					got, from = append(got, names...), next
				}
				if !slices.Equal(got, want) {
					t.Errorf("in pages of %d: got %q", limit, got)
				}
			}
		})
	})
}

// Each extent has fields of its own widths, up to the widest there are, and a merge has to hold them all.
func TestEntriesKeepTheirFieldsAtAnyWidth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, gapBits := range []int{0, 7, 20, 50} {
		var records []commitlog.Record
		var want []consumequeue.Entry
		position := commitlog.Position(1) << gapBits
		for i := range 2000 {
			r := messagesAt(commitlog.Offset(i))[0]
			position += 1 + commitlog.Position(random.Int64N(1<<gapBits))
			r.Location = commitlog.Location{Position: position, Size: random.Uint32N(1 << (1 + i/80))}
			r.KeyIsDedupeKey = i%3 == 0
			r.Tag = []string{"", "late"}[i/1500]
			records = append(records, r)
			want = append(want, consumequeue.Entry{Location: r.Location, Offset: r.Offset, KeyIsDedupeKey: r.KeyIsDedupeKey})
		}
		viewtest.EachShape(t, maker(viewtest.Constant), records, func(t *testing.T, v *consumequeue.View) {
			for range 200 { // So many queries make a file remember the queue.
				from := random.IntN(len(want))
				q := consumequeue.Query{
					Queue: queue, From: commitlog.Offset(from), To: commitlog.EndOffset, Below: consumequeue.Unbounded,
				}
				got, err := v.Find(&q, make([]consumequeue.Entry, 0, 300))
				if !slices.Equal(got, want[from:min(from+300, len(want))]) || err != nil {
					t.Fatalf("with gaps of %d bits, from %d: got %v, %v", gapBits, from, got, err)
				}
				q.Queue = "u\x00q" // It shares the queue's place among those that a file remembers.
				mustFind(t, v, q, 1, nil)
			}
		})
	}
}
