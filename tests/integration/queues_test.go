package integration_test

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/braidlog/braid"
)

func TestQueuesAreListedInOrder(t *testing.T) {
	t.Parallel()
	// Each topic's name begins with the one before, and sorts differently if joined to a queue's
	// with any printable separator.
	topics := []string{"a", "a b", "a b/", "世"}
	s, random := newStore(t, async), seeded(1)
	infos := map[[2]string]braid.QueueInfo{}
	for range 3 { // a queue may be in either file, in memory, or in several of them
		s.reopen()
		var b braid.Batch
		for i := range 1200 {
			topic, queue := topics[random.IntN(len(topics))], strconv.Itoa(random.IntN(600))
			check(t, b.Append(topic, queue, braid.Message{Time: minute(i)}))
			n := infos[[2]string{topic, queue}].Messages + 1
			infos[[2]string{topic, queue}] = braid.QueueInfo{Topic: topic, Queue: queue, Next: braid.Offset(n), Messages: n, LastTime: minute(i)}
		}
		must(s.Write(t.Context(), &b))(t)
	}
	all := slices.SortedFunc(maps.Values(infos), func(a, b braid.QueueInfo) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue))
	})

	s.inEveryState(func(t *testing.T, s *braid.Store) {
		wantEqual(t, "all topics", must(collect(s.Queues(t.Context(), "")))(t), all)
		for _, topic := range topics {
			want := slices.DeleteFunc(slices.Clone(all), func(info braid.QueueInfo) bool { return info.Topic != topic })
			wantEqual(t, "topic "+topic, must(collect(s.Queues(t.Context(), topic)))(t), want)
		}
		for _, unused := range []string{" ", "a ", "b", "界"} {
			wantEqual(t, "topic "+unused, must(collect(s.Queues(t.Context(), unused)))(t), nil)
		}
		for _, info := range all {
			wantEqual(t, "Info", must(s.Queue(info.Topic, info.Queue).Info(t.Context()))(t), info)
		}
	})
}

func TestAskingAboutAQueueDoesNotMakeIt(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.wantNoWrite(func() {
		q := s.Queue("t", "q")
		wantEqual(t, "Info", must(q.Info(t.Context()))(t), braid.QueueInfo{Topic: "t", Queue: "q"})
		wantRecords(t, "Read", readAll(t, q), nil)
		wantEqual(t, "Queues", must(collect(s.Queues(t.Context(), "")))(t), nil)
	})
}

func TestQueuesIsAsOfTheStartOfItsLoop(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	for i := range 700 {
		s.put("t", strconv.Itoa(i), text("x"))
	}
	want := must(collect(s.Queues(t.Context(), "t")))(t)

	var got []braid.QueueInfo
	for info, err := range s.Queues(t.Context(), "t") {
		got = append(got, must(info, err)(t))
		s.put("t", "99", text("to the last queue"))
		s.put("t", "5"+info.Queue+"+", text("to a new queue"))
		if len(got) == 300 {
			check(t, s.Rebuild(t.Context()))
		}
	}
	wantEqual(t, "Queues", got, want)
}
