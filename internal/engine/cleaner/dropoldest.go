package cleaner

import (
	"maps"
	"slices"
	"sort"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Dropping a queue's messages frees their bytes, but leaves marks that stay for good. For a short queue those can take
// more than its messages did. So this file counts what a drop gains: the difference.

const (
	// A queue's first trim takes about trimBytes in the log and the views, and twice its name. Later ones replace it.
	trimBytes = 150
	// The stub of an emptied queue takes about stubBytes, and its name.
	stubBytes = 80
	// dropSteps is how finely the place to drop to is chosen, as a fraction of the bytes that are wanted.
	dropSteps = 256
	// A gain may be off by this fraction, since a rewrite adds a little to the records that it keeps.
	gainErrorFraction = 16
)

// A gain is what dropping some messages frees, without their entries in the index of keys.
type gain struct{ bytes, messages int64 }

// dropOldest drops the oldest messages until the store has some headroom, or else as many as gain the most. It drops
// none if the store would still be over its cap, and reports whether it has dropped any. A store that is far over its
// cap takes several calls.
func (j *job) dropOldest(excess func() int64, headroom int64, diskFull bool) (dropped bool, _ error) {
	// The views' share of a message is measured by their files, so those have to cover it.
	if err := j.store.Release(j.ctx, j.queries.Applied()-1); err != nil {
		return false, err
	}
	over := excess()
	if over <= -headroom/slackFraction {
		return false, nil
	}
	wanted := over + headroom
	err := j.withViews(func(views *viewset.Set) error {
		below, gained, err := j.chooseDrop(views, wanted)
		if err != nil {
			return err
		}
		margin := gained / gainErrorFraction
		fallsShort := gained < wanted && gained-margin < over
		if margin > headroom && gained+margin >= over {
			// These messages take over twice the cap, and the estimate's error could be all that it holds. Half of
			// them have to go whatever is written, and the next call estimates the rest more closely.
			below, gained, err = j.chooseDrop(views, min(wanted, gained/2))
			if err != nil {
				return err
			}
			fallsShort = false
		}
		if gained == 0 || fallsShort {
			return nil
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

// chooseDrop returns the position below which all messages have to go to gain so many bytes, and what they gain. That
// is less only if no position gains more.
func (j *job) chooseDrop(views *viewset.Set, wanted int64) (below commitlog.Position, most int64, _ error) {
	step := commitlog.Position(wanted/dropSteps + 1)
	gains := map[commitlog.Position]gain{} // by the end of a step of the log
	stored, err := j.storedSizes()
	if err != nil {
		return 0, 0, err
	}
	var records int64
	err = views.EachQueue("", func(queue commitlog.QueueName) error {
		return j.eachGain(views, queue, stored, func(at commitlog.Position, bytes int64) {
			records++
			if !queue.Internal() {
				end := (at/step + 1) * step
				gains[end] = gain{gains[end].bytes + bytes, gains[end].messages + 1}
			}
		})
	})
	if err != nil {
		return 0, 0, err
	}
	keyBytes := float64(viewset.FileBytes(views.Keys.Lifecycle())) / float64(max(records, 1))
	var sum gain
	for _, end := range slices.Sorted(maps.Keys(gains)) {
		sum = gain{sum.bytes + gains[end].bytes, sum.messages + gains[end].messages}
		if gained := sum.bytes + int64(keyBytes*float64(sum.messages)); gained > most {
			below = end
			most = gained
		}
		if most >= wanted {
			break
		}
	}
	return below, most, nil
}

// A storedSize returns about what a record takes in the log's files.
type storedSize func(commitlog.Location) int64

// storedSizes takes a record in a sorted segment to have shrunk as much as the whole segment has.
func (j *job) storedSizes() (storedSize, error) {
	files, err := j.store.Segments()
	if err != nil {
		return nil, err
	}
	usages, err := j.usages(files)
	segments := bySegment(usages)
	shares := make([]float64, len(segments))
	for i, s := range segments {
		shares[i] = min(float64(s.bytes())/float64(max(s.sum(segmentUsage.recordBytes), 1)), 1)
	}
	return func(at commitlog.Location) int64 {
		after := sort.Search(len(segments), func(i int) bool { return segments[i][0].Base > at.Position })
		return int64(shares[max(after-1, 0)] * float64(at.Size))
	}, err
}

// eachGain visits a queue's live records, with the bytes that dropping each one gains once those before it have gone.
// That is negative for one that leaves a mark which is larger.
func (j *job) eachGain(
	views *viewset.Set, queue commitlog.QueueName, stored storedSize, visit func(commitlog.Position, int64),
) error {
	state, err := views.Marks.State(queue)
	if err != nil {
		return err
	}
	next, err := views.Queues.Next(queue, consumequeue.Unbounded)
	if err != nil {
		return err
	}
	name := int64(len(queue))
	trimmed := state.Start > 0
	return j.eachLive(views, viewset.Everything(queue, consumequeue.Unbounded), func(e consumequeue.Entry) bool {
		bytes := stored(e.Location) + consumequeue.EntryBytes
		if !trimmed {
			bytes -= trimBytes + 2*name
			trimmed = true
		}
		if e.Offset+1 == next {
			bytes -= stubBytes + name
		}
		visit(e.Position, bytes)
		return true
	})
}

// trimBelow trims every queue past its last message below a position. It passes over none, not even where that gains
// nothing, since an old value that outlived a later one in another queue would be its key's latest again.
func (j *job) trimBelow(views *viewset.Set, below commitlog.Position) error {
	p := planner{job: j, views: views}
	err := views.EachQueue("", func(queue commitlog.QueueName) error {
		if queue.Internal() {
			return nil
		}
		var buf [1]consumequeue.Entry
		q := viewset.Everything(queue, below)
		q.Backward = true
		last, _, err := views.FindLive(q, buf[:0])
		if err != nil || len(last) == 0 {
			return err
		}
		return p.mark(commitlog.Record{Kind: commitlog.KindTrim, Queue: queue, Offset: last[0].Offset + 1})
	})
	if err != nil {
		return err
	}
	return p.flush()
}
