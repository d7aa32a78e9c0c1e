package cleaner

import (
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Dropping a queue's messages frees their bytes, but leaves marks that stay for good. For a short queue those can take
// more than its messages did. So this file counts what a drop gains: the difference.

const (
	// indexBytes is about what a message takes in the views.
	indexBytes = 37
	// A queue's first trim takes about trimBytes in the log and the views, and twice its name. Later ones replace it.
	trimBytes = 150
	// The stub of an emptied queue takes about stubBytes, and its name.
	stubBytes = 80
	// dropSteps is how finely the place to drop to is chosen, as a fraction of the bytes that are wanted.
	dropSteps = 256
)

// dropOldest drops the oldest messages until that gains the wanted bytes, or all that gain any. It drops nothing if
// that would not gain the needed bytes. It reports whether it has dropped any.
func (j *job) dropOldest(needed, wanted int64, diskFull bool) (dropped bool, _ error) {
	err := j.withViews(func(views *viewset.Set) error {
		below, gain, err := j.chooseDrop(views, wanted)
		if err != nil || gain == 0 || gain < needed {
			return err
		}
		dropped = true
		return j.trimBelow(views, below)
	})
	if err != nil || !dropped {
		return false, err
	}
	j.drops = true
	return true, j.reclaim(anyDead, diskFull)
}

// chooseDrop returns the position below which messages have to go to gain so many bytes, and what they gain. That is
// less only if it is all that can be gained.
func (j *job) chooseDrop(views *viewset.Set, wanted int64) (below commitlog.Position, gain int64, _ error) {
	step := commitlog.Position(wanted/dropSteps + 1)
	gains := map[commitlog.Position]int64{} // by the end of a step of the log
	err := views.EachQueue("", func(queue commitlog.QueueName) error {
		return j.eachGain(views, queue, consumequeue.Unbounded, func(e consumequeue.Entry, more int64) {
			gains[(e.Position/step+1)*step] += more
		})
	})
	if err != nil {
		return 0, 0, err
	}
	for _, end := range slices.Sorted(maps.Keys(gains)) {
		below = end
		gain += gains[end]
		if gain >= wanted {
			break
		}
	}
	return below, gain, nil
}

// trimBelow trims each queue past the last of its messages below a position whose drop gains anything.
func (j *job) trimBelow(views *viewset.Set, below commitlog.Position) error {
	p := planner{job: j, views: views}
	err := views.EachQueue("", func(queue commitlog.QueueName) error {
		var start commitlog.Offset
		err := j.eachGain(views, queue, below, func(e consumequeue.Entry, _ int64) { start = e.Offset + 1 })
		if err != nil || start == 0 {
			return err
		}
		return p.mark(commitlog.Record{Kind: commitlog.KindTrim, Queue: queue, Offset: start})
	})
	if err != nil {
		return err
	}
	return p.flush()
}

// eachGain visits those of a queue's live messages below a position, at which a trim would gain more than at any
// earlier one. It gives visit how much more.
func (j *job) eachGain(
	views *viewset.Set, queue commitlog.QueueName, below commitlog.Position, visit func(e consumequeue.Entry, more int64),
) error {
	if queue.Internal() {
		return nil
	}
	state, err := views.Marks.State(queue)
	if err != nil {
		return err
	}
	next, err := views.Queues.Next(queue, consumequeue.Unbounded)
	if err != nil {
		return err
	}
	name := int64(len(queue))
	var uncounted int64 // what has been freed since the last visit, less what the marks take
	if state.Start == 0 {
		uncounted = -trimBytes - 2*name
	}
	return j.eachLive(views, viewset.Everything(queue, below), func(e consumequeue.Entry) bool {
		uncounted += int64(e.Size) + indexBytes
		if e.Offset+1 == next {
			uncounted -= stubBytes + name
		}
		if uncounted > 0 {
			visit(e, uncounted)
			uncounted = 0
		}
		return true
	})
}
