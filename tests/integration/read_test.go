package integration_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

// fillLayers stores 1,200 messages in each of t/q and t/other, with times that mostly rise. Two
// thirds end up in the files of two checkpoints, and the rest in memory. It returns them all in the
// order of the log.
func fillLayers(s *testStore) (all []braid.Record) {
	random := seeded(1)
	for i := range 24 {
		if i == 8 || i == 16 {
			s.reopen()
		}
		messages := make([]braid.Message, 100)
		for j := range messages {
			n := i/2*100 + j
			messages[j] = braid.Message{
				Key:        []byte{"aaaaabbc"[random.IntN(8)]},
				LookupKeys: [][]byte{{"cd"[random.IntN(2)]}},
				Body:       []byte(strconv.Itoa(n)),
				Tag:        []string{"", "red", "red", "reddish"}[random.IntN(4)],
				Time:       minute(n),
			}
			if random.IntN(20) == 0 {
				messages[j].Time = minute(n + random.IntN(400) - 200)
			}
			if n%550 == 7 {
				messages[j].Tag = "rare"
			}
		}
		all = append(all, s.putBatch("t", []string{"q", "other"}[i%2], messages...)...)
	}
	return all
}

func inQueueQ(r braid.Record) bool { return r.Queue == "q" }

// filterCases pairs filters with what they mean, for the messages of fillLayers.
var filterCases = []struct {
	name    string
	filters []braid.Filter
	pass    func(braid.Record) bool
}{
	{"none", nil, func(braid.Record) bool { return true }},
	{"the zero Filter", []braid.Filter{{}}, func(braid.Record) bool { return true }},
	{"a tag", []braid.Filter{braid.WithTag("red")}, func(r braid.Record) bool { return r.Tag == "red" }},
	{"no tag", []braid.Filter{braid.WithTag("")}, func(r braid.Record) bool { return r.Tag == "" }},
	{"an unused tag", []braid.Filter{braid.WithTag("re")}, func(braid.Record) bool { return false }},
	{"since", []braid.Filter{braid.Since(minute(700))}, func(r braid.Record) bool { return !r.Time.Before(minute(700)) }},
	{"since just after", []braid.Filter{braid.Since(minute(700).Add(1))}, func(r braid.Record) bool { return r.Time.After(minute(700)) }},
	{"until", []braid.Filter{braid.Until(minute(450))}, func(r braid.Record) bool { return r.Time.Before(minute(450)) }},
	{"all time", []braid.Filter{braid.Since(time.Time{}), braid.Until(lastInstant.AddDate(1e6, 0, 0))}, func(braid.Record) bool { return true }},
	{"an inverted range", []braid.Filter{braid.Since(minute(500)), braid.Until(minute(400))}, func(braid.Record) bool { return false }},
	{"a range and a tag", []braid.Filter{braid.Until(minute(900)), braid.WithTag("red"), braid.Since(minute(300))}, func(r braid.Record) bool {
		return r.Tag == "red" && !r.Time.Before(minute(300)) && r.Time.Before(minute(900))
	}},
}

func TestPagingBothWays(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	all := where(fillLayers(s), inQueueQ)
	q := s.Queue("t", "q")
	for _, c := range filterCases {
		want := where(all, c.pass)
		for _, size := range []int{1, 7, 256, 257, math.MaxInt} {
			what := fmt.Sprintf("%s, in pages of %d", c.name, size)

			for from, left := braid.Start, want; ; {
				page := must(q.After(t.Context(), from, size, c.filters...))(t)
				wantRecords(t, "After: "+what, page, left[:min(size, len(left))])
				if len(page) == 0 || t.Failed() {
					break
				}
				from, left = page[len(page)-1].Offset, left[len(page):]
			}
			for to, left := braid.End, want; ; {
				page := must(q.Before(t.Context(), to, size, c.filters...))(t)
				wantRecords(t, "Before: "+what, page, left[max(len(left)-size, 0):])
				if len(page) == 0 || t.Failed() {
					break
				}
				to, left = page[0].Offset, left[:len(left)-len(page)]
			}
		}
	}
}

func TestReadAndScanWithFilters(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	all := where(fillLayers(s), inQueueQ)
	s.inEveryState(func(t *testing.T, s *braid.Store) {
		q := s.Queue("t", "q")
		for _, c := range filterCases {
			for _, from := range []braid.Offset{0, 399, 800} {
				for _, limit := range []int{0, 1, 22, math.MaxInt} {
					want := where(all[from:], c.pass)
					want = want[:min(limit, len(want))]
					filters := append(slices.Clone(c.filters), braid.Limit(limit))
					what := fmt.Sprintf("%s, from %d, limit %d", c.name, from, limit)
					wantRecords(t, "Read: "+what, must(collect(q.Read(t.Context(), from, filters...)))(t), want)
					wantRecords(t, "Scan: "+what, must(collect(scanned(t.Context(), q, from, filters...)))(t), want)
				}
			}
		}
	})
}

func TestOffsetsAtAndPastTheEnds(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	for queue, all := range map[string][]braid.Record{"three": s.putBatch("t", "three", numbered(3)...), "empty": nil} {
		q := s.Queue("t", queue)
		for _, at := range []braid.Offset{braid.Start, 0, 1, 2, 3, 4, braid.End - 1, braid.End} {
			what := fmt.Sprintf("(%d) in %s", at, queue)
			onward := where(all, func(r braid.Record) bool { return r.Offset >= at })
			wantRecords(t, "Read"+what, must(collect(q.Read(ctx, at)))(t), onward)
			wantRecords(t, "Read with Since"+what, must(collect(q.Read(ctx, at, braid.Since(time.Time{}))))(t), onward)
			wantRecords(t, "Scan"+what, must(collect(scanned(t.Context(), q, at)))(t), onward)
			wantRecords(t, "After"+what, must(q.After(ctx, at, 9))(t), where(all, func(r braid.Record) bool { return r.Offset > at }))
			wantRecords(t, "Before"+what, must(q.Before(ctx, at, 9))(t), where(all, func(r braid.Record) bool { return r.Offset < at }))
		}
	}
}

func TestPageTakesTheSmallerOfItsLimits(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	all := s.putBatch("t", "q", numbered(5)...)
	q := s.Queue("t", "q")
	for _, c := range []struct{ limit, filter, want int }{{0, 3, 0}, {3, 0, 0}, {2, 3, 2}, {3, 2, 2}} {
		wantRecords(t, "After", must(q.After(ctx, braid.Start, c.limit, braid.Limit(c.filter)))(t), all[:c.want])
		wantRecords(t, "Before", must(q.Before(ctx, braid.End, c.limit, braid.Limit(c.filter)))(t), all[5-c.want:])
	}
}

func TestBadQueries(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	r := s.put("t", "q", keyed("k", "v"))
	q := s.Queue("t", "q")
	for name, f := range map[string]braid.Filter{"negative": braid.Limit(-1), "OlderThan": braid.OlderThan(r.ID())} {
		wantError(t, "After", errorOf(q.After(ctx, braid.Start, 1, f)), braid.ErrInvalid, name)
		wantError(t, "Before", errorOf(q.Before(ctx, braid.End, 1, f)), braid.ErrInvalid, name)
		wantError(t, "Read", errorOf(collect(q.Read(ctx, 0, f))), braid.ErrInvalid, name)
		wantError(t, "Scan", errorOf(collect(scanned(t.Context(), q, 0, f))), braid.ErrInvalid, name)
		wantError(t, "Follow", errorOf(collect(q.Follow(ctx, braid.End, f))), braid.ErrInvalid, name)
	}
	wantError(t, "After", errorOf(q.After(ctx, braid.Start, -1)), braid.ErrInvalid, "negative")
	wantError(t, "Before", errorOf(q.Before(ctx, braid.End, -1)), braid.ErrInvalid, "negative")
	wantError(t, "Lookup", errorOf(collect(q.Lookup(ctx, r.Key, braid.Limit(-1)))), braid.ErrInvalid, "negative")
	wantError(t, "Scan", q.Scan(ctx, 0, nil), braid.ErrInvalid, "nil")
}

// wantOffsetAt takes -1 for a time that no message reaches.
func wantOffsetAt(t *testing.T, q *braid.Queue, at time.Time, want braid.Offset) {
	t.Helper()
	got, found, err := q.OffsetAt(t.Context(), at)
	check(t, err)
	if found != (want >= 0) || found && got != want {
		t.Errorf("OffsetAt(%v) = %d, %t; want %d", at, got, found, want)
	}
}

func TestOffsetAt(t *testing.T) {
	t.Parallel()
	for _, interval := range []string{"0", "4096", "2147483647"} {
		t.Run("index.interval.bytes="+interval, func(t *testing.T) {
			s := newStore(t, async)
			s.configure("t", "index.interval.bytes", interval)
			all := where(fillLayers(s), inQueueQ)
			s.putBatch("t", "extremes", braid.Message{Time: firstInstant.Add(1)}, braid.Message{Time: lastInstant}, braid.Message{Time: noon})

			s.inEveryState(func(t *testing.T, s *braid.Store) {
				for n := -250; n < 1450; n += 13 {
					want := slices.IndexFunc(all, func(r braid.Record) bool { return !r.Time.Before(minute(n)) })
					wantOffsetAt(t, s.Queue("t", "q"), minute(n), braid.Offset(want))
				}
				extremes := s.Queue("t", "extremes")
				wantOffsetAt(t, extremes, firstInstant.AddDate(-5, 0, 0), 0)
				wantOffsetAt(t, extremes, firstInstant.Add(1), 0)
				wantOffsetAt(t, extremes, firstInstant.Add(2), 1)
				wantOffsetAt(t, extremes, noon, 1)
				wantOffsetAt(t, extremes, lastInstant, 1)
				wantOffsetAt(t, extremes, lastInstant.Add(1), -1)
				wantOffsetAt(t, s.Queue("t", "empty"), time.Time{}, -1)
			})
		})
	}
}

func TestWithoutTag(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	q, mine := s.Queue("t", "q"), braid.Message{Tag: "alice", Body: []byte("x")}
	all := s.putBatch("t", "q", mine, braid.Message{Tag: "bob", Body: []byte("y")}, mine, text("z"))
	wantRecords(t, "Read", must(collect(q.Read(t.Context(), 0, braid.WithoutTag("alice"))))(t), []braid.Record{all[1], all[3]})
	wantEqual(t, "Count", must(q.Count(t.Context(), 2, braid.WithoutTag("alice")))(t), 1)

	later := braid.DeliverAt(time.Now().Add(time.Hour))
	must(q.Append(t.Context(), mine, later))(t)
	other := must(q.Append(t.Context(), text("z"), later))(t)
	found := must(collect(q.Scheduled(t.Context(), braid.WithoutTag("alice"))))(t)
	if len(found) != 1 || found[0].ID != other.ID() {
		t.Errorf("Scheduled: got %v, want only %s", found, other.ID())
	}
}

func TestReadsRefuseWhatIsNoPlaceInAQueue(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.put("t", "q", text("a"))
	ctx, q := t.Context(), s.Queue("t", "q")
	for offset, mention := range map[braid.Offset]string{braid.NoOffset: "scheduled", -2: "-2"} {
		_, read := collect(q.Read(ctx, offset))
		_, follow := collect(q.Follow(ctx, offset, braid.Limit(1)))
		_, scan := collect(scanned(ctx, q, offset))
		_, after := q.After(ctx, offset, 9)
		_, before := q.Before(ctx, offset, 9)
		_, count := q.Count(ctx, offset)
		for i, err := range []error{read, follow, scan, after, before, count, q.Cursor("g").Commit(ctx, offset), q.DeleteBefore(ctx, offset)} {
			wantError(t, fmt.Sprint("call ", i), err, braid.ErrInvalid, mention)
		}
	}
}

func TestASecondFilterForTheTagIsRefused(t *testing.T) {
	t.Parallel()
	q := newStore(t, async).Queue("t", "q")
	for _, first := range []braid.Filter{braid.WithTag(""), braid.WithoutTag("done")} {
		for _, second := range []braid.Filter{braid.WithTag("red"), braid.WithoutTag("dead")} {
			_, err := q.After(t.Context(), braid.Start, 9, first, second)
			wantError(t, "two filters", err, braid.ErrInvalid, "WithoutTag")
		}
	}
}
