package viewset_test

import (
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/timeline"
)

// timelines returns the world's, starting with timeline zero.
func (w *world) timelines() []timeline.Timeline {
	all := []timeline.Timeline{{}}
	for i := range w.records {
		if w.records[i].Kind == commitlog.KindTimeline {
			all = append(all, timeline.Of(&w.records[i]))
		}
	}
	return all
}

func (w *world) beginTimeline() {
	next := timeline.Timeline{Number: timeline.Number(len(w.timelines())), ID: timeline.ID(w.random.Uint32()), ParentEnd: w.writer.Written()}
	w.append(next.Record())
}

func askTimelines(w *world, _ commitlog.QueueName) error {
	all := w.timelines()
	i := w.random.IntN(len(all))
	var next timeline.Timeline
	if i+1 < len(all) {
		next = all[i+1]
	}
	flat := func(s timeline.Span) [2]timeline.Timeline {
		if s.Next == nil {
			return [2]timeline.Timeline{s.Timeline}
		}
		return [2]timeline.Timeline{s.Timeline, *s.Next}
	}
	want := [2]timeline.Timeline{all[i], next}
	numbered, numberedErr := w.set.Timelines.Numbered(timeline.Number(i))
	before, beforeErr := w.set.Timelines.Before(all[i].Start + 1)
	last, lastErr := w.set.Timelines.Last()
	return errors.Join(differ("numbered", flat(numbered), want, numberedErr), differ("before", flat(before), want, beforeErr),
		differ("last", last, all[len(all)-1], lastErr))
}
