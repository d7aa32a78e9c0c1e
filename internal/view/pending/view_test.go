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

func TestASearchForOneQueueVisitsOnlyItsEntries(t *testing.T) {
	const queues, messages = 1000, 100_000
	random := rand.New(rand.NewPCG(1, 2))
	v := New(viewtest.Directory(ScheduleName, view.KeyedHash(viewtest.ID)), commitlog.KindScheduled, neverDeadForGood)
	own := commitlog.JoinName("t", "7")
	var want []Entry
	for offset := range commitlog.Offset(messages) {
		to := Envelope{
			Due: commitlog.Time{Sec: random.Int64N(100)}, Queue: commitlog.JoinName("t", strconv.Itoa(random.IntN(queues))),
		}
		r := commitlog.Record{Kind: commitlog.KindScheduled, Queue: Scheduled, Offset: offset, Envelope: to.Encode()}
		v.Lifecycle().Apply(view.One(&r))
		if to.Queue == own {
			want = append(want, v.EntryOf(&r))
		}
		if offset%(messages/3) == 1000 {
			viewtest.Flush(t, v.Lifecycle())
		}
	}
	slices.SortFunc(want, byTime.compare)

	var got []Entry
	for q := (Query{For: own}); len(got) <= len(want); {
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

	s := searchFor(v.hash, Query{For: own})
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
