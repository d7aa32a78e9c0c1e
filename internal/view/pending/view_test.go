package pending

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewtest"
)

func neverDeadForGood(commitlog.QueueName, commitlog.Offset, commitlog.Offset) (bool, error) {
	return false, nil
}

func TestASearchByQueueVisitsOnlyItsOwnEntries(t *testing.T) {
	t.Run("of a queue", func(t *testing.T) { testSearch(t, Query{For: commitlog.JoinName("3", "7")}) })
	t.Run("of a topic", func(t *testing.T) { testSearch(t, Query{For: commitlog.JoinName("3", ""), ByQueue: true}) })
}

func testSearch(t *testing.T, own Query) {
	const names, messages = 30, 100_000
	random := rand.New(rand.NewPCG(1, 2))
	name := func() string { return strconv.Itoa(random.IntN(names)) }
	v := New(viewtest.Directory(ScheduleName, view.KeyedHash(viewtest.ID)), commitlog.KindScheduled, neverDeadForGood)
	var want []Entry
	for offset := range commitlog.Offset(messages) {
		to := Envelope{Due: commitlog.Time{Sec: random.Int64N(100)}, Queue: commitlog.JoinName(name(), name())}
		r := commitlog.Record{Kind: commitlog.KindScheduled, Queue: Scheduled, Offset: offset, Envelope: to.Encode()}
		v.Lifecycle().Apply(view.One(&r))
		if to.Queue.Within(own.For) {
			want = append(want, v.EntryOf(&r))
		}
		if offset%(messages/3) == 1000 {
			viewtest.Flush(t, v.Lifecycle())
		}
	}
	slices.SortFunc(want, byQueue.compare)

	var got []Entry
	for q := own; len(got) <= len(want); {
		page, err := v.Find(q, func(commitlog.Offset) (bool, error) { return false, nil }, make([]Entry, 0, 7))
		viewtest.Must(t, err)
		if len(page) == 0 {
			break
		}
		got = append(got, page...)
		q.After = &page[len(page)-1]
	}
	if !slices.Equal(got, want) {
		t.Errorf("found %v, want %v", got, want)
	}

	s := searchFor(v.hash, own)
	viewtest.Must(t, v.stack.Read(func(l *layers) error {
		inMemory, _ := l.Memory[0].inRuns(s.order)
		runs := append(runsOf(l.Files, s.order), inMemory...)
		var visited int64
		for _, r := range runs {
			h, err := s.start(r)
			first := h.index
			for more := err == nil; more; {
				more, err = s.advance(&h)
			}
			viewtest.Must(t, err)
			visited += h.index - first
		}
		if most := int64(len(want) + len(runs)); visited > most {
			t.Errorf("the search visits %d entries, want at most %d", visited, most)
		}
		return nil
	}))
}
