package timeindex_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewtest"
	"github.com/braidlog/braid/timeindex"
)

const queue commitlog.QueueName = "t\x00q"

const (
	recordBytes = 100
	year9999    = 253402300799
)

func newView(interval int64, deadBelow commitlog.Offset) *timeindex.View {
	directory := viewtest.Directory(timeindex.Name, viewtest.Constant)
	return timeindex.New(directory, viewtest.Queues(viewtest.Constant), timeindex.Config{
		Interval: func(commitlog.QueueName) int64 { return interval },
		Dead:     func(_ commitlog.QueueName, _, last commitlog.Offset) (bool, error) { return last < deadBelow, nil },
	})
}

func messages(n int, second func(i int) int64) []commitlog.Record {
	records := make([]commitlog.Record, n)
	for i := range records {
		records[i] = commitlog.Record{
			Kind: commitlog.KindMessage, Queue: queue, Offset: commitlog.Offset(i),
			Location: commitlog.Location{Size: recordBytes}, Time: commitlog.Time{Sec: second(i), Nsec: int32(i % 2)},
		}
	}
	return records
}

// spansReaching returns every span that a search for a time stops at, resuming past each.
func spansReaching(t *testing.T, v *timeindex.View, at commitlog.Time) (spans []timeindex.Span) {
	for from := commitlog.Offset(0); ; from = spans[len(spans)-1].Last + 1 {
		span, found, err := v.Find(queue, at, from)
		viewtest.Must(t, err)
		if !found {
			return spans
		}
		if again, _, err := v.Find(queue, at, span.Last); span.First < from || again != span || err != nil {
			t.Fatalf("from %d got %+v, and from its last offset %+v, %v", from, span, again, err)
		}
		spans = append(spans, span)
	}
}

// The spans found have to hold every message that is late enough, and each at least one.
func TestSearchWithTimesInAnyOrder(t *testing.T) {
	shuffled := rand.New(rand.NewPCG(1, 1)).Perm(150)
	for name, second := range map[string]func(int) int64{
		"rising":   func(i int) int64 { return int64(i) },
		"falling":  func(i int) int64 { return int64(-i) },
		"equal":    func(int) int64 { return 7 },
		"shuffled": func(i int) int64 { return int64(shuffled[i] - 75) },
		"jittered": func(i int) int64 { return int64(i + i*i%23) },
	} {
		records := messages(len(shuffled), second)
		for _, interval := range []int64{0, 3 * recordBytes, math.MaxInt32} {
			t.Run(fmt.Sprint(name, " by ", interval), func(t *testing.T) {
				viewtest.EachShape(t, func() *timeindex.View { return newView(interval, 0) }, records, func(t *testing.T, v *timeindex.View) {
					for i := 0; i < len(records); i += 7 {
						at := records[i].Time
						checkSpans(t, records, at, spansReaching(t, v, at))
						at.Nsec++
						checkSpans(t, records, at, spansReaching(t, v, at))
					}
				})
			})
		}
	}
}

func checkSpans(t *testing.T, records []commitlog.Record, at commitlog.Time, spans []timeindex.Span) {
	late := func(r commitlog.Record) bool { return !r.Time.Before(at) }
	var passed commitlog.Offset
	for _, s := range spans {
		within := records[s.First : s.Last+1]
		if slices.ContainsFunc(records[passed:s.First], late) || !slices.ContainsFunc(within, late) {
			t.Fatalf("seeking %v from %d: got %+v", at, passed, s)
		}
		if s.Sorted && !slices.IsSortedFunc(within, func(a, b commitlog.Record) int { return a.Time.Std().Compare(b.Time.Std()) }) {
			t.Fatalf("%+v is not sorted", s)
		}
		passed = s.Last + 1
	}
	if slices.ContainsFunc(records[passed:], late) {
		t.Fatalf("seeking %v from %d: got nothing", at, passed)
	}
}

// Under a running maximum, every span after the first would claim the year 9999.
func TestFarFutureMessageCostsOneSpan(t *testing.T) {
	records := messages(5000, func(i int) int64 { return int64(i) })
	records[1].Time.Sec = year9999
	viewtest.EachShape(t, func() *timeindex.View { return newView(2*recordBytes, 0) }, records, func(t *testing.T, v *timeindex.View) {
		spans := spansReaching(t, v, commitlog.Time{Sec: 4999})
		if len(spans) != 2 || spans[0].First != 0 || spans[1].Last != 4999 {
			t.Errorf("got %+v, want the first span and the last", spans)
		}
	})
}

func TestSpanEndsAtAGapThatItCannotHold(t *testing.T) {
	records := messages(10, func(i int) int64 { return int64(i) })
	records[9].Offset += 1 << 32
	viewtest.EachShape(t, func() *timeindex.View { return newView(math.MaxInt32, 0) }, records, func(t *testing.T, v *timeindex.View) {
		if spans := spansReaching(t, v, records[9].Time); len(spans) != 1 || spans[0].Last != records[9].Offset {
			t.Errorf("got %+v, want a span that ends at %d", spans, records[9].Offset)
		}
	})
}

func TestMergeFusesShortSpansAndDropsDeadOnes(t *testing.T) {
	v := newView(4*recordBytes, 3)
	for _, r := range messages(12, func(i int) int64 { return int64(i) }) {
		v.Lifecycle().Apply(view.One(&r))
		viewtest.Flush(t, v.Lifecycle())
	}
	_, err := v.Lifecycle().Merge(t.Context(), view.Merging{All: true, MaxBytes: math.MaxInt64, RemovedSet: new(commitlog.RemovedSet)})
	viewtest.Must(t, err)
	var got [][2]commitlog.Offset
	for _, s := range spansReaching(t, v, commitlog.Time{}) {
		got = append(got, [2]commitlog.Offset{s.First, s.Last})
	}
	if want := [][2]commitlog.Offset{{3, 5}, {6, 8}, {9, 11}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
