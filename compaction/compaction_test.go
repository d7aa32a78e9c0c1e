package compaction

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/viewtest"
)

const queue commitlog.QueueName = "t\x00q"

func newView() *View {
	retirements := retired.New(viewtest.Directory(retired.Name, viewtest.Constant))
	return New(viewtest.Directory(Name, viewtest.Constant), retirements, func(_ commitlog.QueueName, r Range) (int64, error) {
		return entriesIn(r)
	})
}

// A deadSet says of each offset whether it is dead. All past its end are alive.
type deadSet []bool

func (d deadSet) has(o commitlog.Offset) bool { return o < commitlog.Offset(len(d)) && d[o] }

func (d deadSet) kill(r Range) {
	for o := r.From; o < r.To; o++ {
		d[o] = true
	}
}

func TestCursorAgreesWithAPlainSet(t *testing.T) {
	const offsets = 300
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		dead, start := make(deadSet, offsets), commitlog.Offset(random.IntN(2)*random.IntN(50))
		dead.kill(Range{0, start})
		records := []commitlog.Record{{Kind: commitlog.KindTrim, Queue: queue, Offset: start}, {Kind: commitlog.KindTrim, Queue: queue}}
		for range 5 + 4*seed { // marks that overlap, touch and repeat
			var ranges Ranges
			for from := random.IntN(offsets); from < offsets; from += 1 + random.IntN(150) {
				r := Range{commitlog.Offset(from), commitlog.Offset(min(from+1+random.IntN(6), offsets))}
				ranges = ranges.Add(r)
				dead.kill(r)
			}
			records = append(records, ranges.Marks(commitlog.KindDead, queue)...)
		}
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		t.Run("seed "+strconv.FormatUint(seed, 10), func(t *testing.T) {
			viewtest.EachShape(t, newView, records, func(t *testing.T, v *View) {
				viewtest.Must(t, v.With(queue, func(c *Iterator) error {
					// A cursor remembers its place, so the order of the questions matters.
					for i, jump := range random.Perm(offsets + 2) {
						checkCursorAt(t, c, dead, commitlog.Offset(i))
						checkCursorAt(t, c, dead, commitlog.Offset(jump))
					}
					for o := commitlog.Offset(offsets); o >= 0; o-- {
						checkCursorAt(t, c, dead, o)
					}
					checkEachDead(t, c, dead, start)
					checkCounts(t, c, dead)
					return nil
				}))
			})
		})
	}
}

func checkCursorAt(t *testing.T, c *Iterator, dead deadSet, o commitlog.Offset) {
	s, err := c.At(o)
	if o < s.From || o >= s.To || err != nil {
		t.Fatalf("At(%d) = %+v, %v", o, s, err)
	}
	for in := s.From; in < min(s.To, commitlog.Offset(len(dead))+1); in++ {
		if dead.has(in) != s.Dead {
			t.Fatalf("At(%d) = %+v, which is wrong about %d", o, s, in)
		}
	}
	next, before := o, o
	for dead.has(next) {
		next++
	}
	for before > 0 && dead.has(before-1) {
		before--
	}
	if got, err := c.NextLive(o); got != next || err != nil {
		t.Fatalf("NextLive(%d) = %d, %v, want %d", o, got, err, next)
	}
	if got, err := c.LiveBefore(o); got != before || err != nil {
		t.Fatalf("LiveBefore(%d) = %d, %v, want %d", o, got, err, before)
	}
}

func checkEachDead(t *testing.T, c *Iterator, dead deadSet, start commitlog.Offset) {
	var got, want Ranges
	for o := start; o < commitlog.Offset(len(dead)); o++ {
		if dead[o] {
			want = want.Add(Range{o, o + 1})
		}
	}
	err := c.EachDead(func(r Range) bool {
		got = append(got, r)
		return true
	})
	if !slices.Equal(got, want) || err != nil {
		t.Fatalf("EachDead: got %v, %v, want %v", got, err, want)
	}
}

func TestOnlyFlushedMarksAreForGood(t *testing.T) {
	v := newView()
	mustBe := func(when string, last commitlog.Offset, want bool) {
		if got, err := v.DeadForGood(queue, 2, last); got != want || err != nil {
			t.Errorf("%s, 2 to %d: got %t, %v", when, last, got, err)
		}
	}
	v.Lifecycle().Apply(Ranges{{2, 5}}.Marks(commitlog.KindDead, queue))
	mustBe("applied", 4, false)
	v.Lifecycle().Freeze()
	mustBe("frozen", 4, false)
	viewtest.Must(t, v.Lifecycle().Flush(nil))
	mustBe("flushed", 4, true)
	mustBe("flushed", 5, false)
}

func TestLongListsSplitIntoMarksThatStandAlone(t *testing.T) {
	var want, got Ranges
	for i := range commitlog.Offset(2*rangesPerMark + 1) {
		want = want.Add(Range{3 * i, 3*i + 2})
	}
	marks := want.Marks(commitlog.KindDead, queue)
	for _, mark := range marks {
		got = slices.AppendSeq(got, Listed(mark.Body))
	}
	if len(marks) != 3 || !slices.Equal(got, want) {
		t.Errorf("got %d ranges in %d marks, want %d in 3", len(got), len(marks), len(want))
	}
}

func keyedMessage(offset int, key []byte) commitlog.Record {
	return commitlog.Record{
		Location: commitlog.Location{Position: commitlog.Position(100 + 10*offset), Size: 10},
		Offset:   commitlog.Offset(offset), Key: key, Body: []byte{},
	}
}

func TestPassKeepsToItsBudget(t *testing.T) {
	for budget, want := range map[int64]int{0: 1, 3*(keyOverheadBytes+1) - 1: 2, 3 * (keyOverheadBytes + 1): 3} {
		p, keys := NewPass(0, budget), 0
		for r := keyedMessage(0, []byte{0}); p.Add(&r); r = keyedMessage(keys, []byte{byte(keys)}) {
			keys++
		}
		if keys != want || p.Span != (Range{0, commitlog.Offset(want)}) {
			t.Errorf("a budget of %d took %d keys over %v, want %d", budget, keys, p.Span, want)
		}
		if known := keyedMessage(keys, []byte{0}); !p.Add(&known) {
			t.Errorf("a budget of %d refused a key that it holds", budget)
		}
	}
}

func TestPassesOfAnySizeLeaveTheLastOfEachKey(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	records, last := make([]commitlog.Record, 400), map[string]commitlog.Offset{}
	keyless := 0
	for i := range records {
		records[i] = keyedMessage(i, [][]byte{nil, {}, {byte(random.IntN(40))}, {byte(random.IntN(40))}}[random.IntN(4)])
		if random.IntN(5) == 0 {
			records[i].Body = nil
		}
		if records[i].Key != nil {
			last[string(records[i].Key)] = records[i].Offset
		} else {
			keyless++
		}
	}
	for _, budget := range []int64{0, 5 * keyOverheadBytes, 1 << 20} {
		dead, listed := make(deadSet, len(records)), make(deadSet, len(records))
		var superseded int64
		for from := commitlog.Offset(0); int(from) < len(records); {
			p := NewPass(from, budget)
			for i := int(from); i < len(records) && p.Add(&records[i]); {
				i++
			}
			keys := slices.Collect(p.Keys())
			for _, r := range records[:from] {
				if !dead[r.Offset] && r.Key != nil && slices.Contains(keys, string(r.Key)) {
					p.Supersede(&r)
				}
			}
			for _, mark := range p.Marks(queue) {
				into := dead
				if mark.Kind == commitlog.KindCompacted {
					into, from = listed, mark.Offset
				}
				for r := range Listed(mark.Body) {
					into.kill(r)
				}
			}
			superseded += p.Superseded
		}
		for i, r := range records {
			if survives := r.Key == nil || last[string(r.Key)] == r.Offset; dead[i] == survives || survives && listed[i] != (r.Key != nil && r.Body == nil) {
				t.Fatalf("budget %d, offset %d: dead %t, listed as a tombstone %t", budget, i, dead[i], listed[i])
			}
		}
		if want := int64(10 * (len(records) - len(last) - keyless)); superseded != want {
			t.Errorf("budget %d: %d bytes superseded, want %d", budget, superseded, want)
		}
	}
}

// entriesIn counts the entries of a queue that has one at each offset below 300 that is not a multiple of 7.
func entriesIn(r Range) (n int64, _ error) {
	for o := r.From; o < min(r.To, 300); o++ {
		if o%7 != 0 {
			n++
		}
	}
	return n, nil
}

func checkCounts(t *testing.T, c *Iterator, dead deadSet) {
	var want int64
	for from := commitlog.Offset(len(dead)); from >= 0; from-- {
		if n, _ := entriesIn(Range{from, from + 1}); !dead.has(from) {
			want += n
		}
		if got, err := c.CountLive(from, entriesIn); got != want || err != nil {
			t.Fatalf("CountLive(%d) = %d, %v, want %d", from, got, err, want)
		}
	}
}
