package cleaner

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// retirementsPerBatch bounds the names that a job holds in memory.
const retirementsPerBatch = 1 << 16

// retire appends retirements for the queues that have been deleted, and for the topics whose settings
// have all been reset. A queue that is appended to meanwhile comes to no harm: see package retired.
func (j *job) retire() error {
	return j.withViews(func(views *viewset.Set) error {
		err := j.eachRetirable(views, views.EachMarked, func(batch []retired.Queue) error {
			if err := noteVanishing(views, batch); err != nil {
				return err
			}
			return j.store.Mark(j.ctx, views.Retired.Records(batch), nil)
		})
		unretired := func(topic settings.Unset) bool { return !topic.Retired }
		if err != nil || !slices.ContainsFunc(views.Settings.Unset(), unretired) {
			return err
		}
		return j.store.Mark(j.ctx, views.Retired.Records(nil), nil)
	})
}

// eachRetirable goes through some queues in order, and passes on in batches those that can be retired.
func (j *job) eachRetirable(
	views *viewset.Set, each func(visit func(commitlog.QueueName) error) error, take func([]retired.Queue) error,
) error {
	var batch []retired.Queue
	err := each(func(name commitlog.QueueName) error {
		if err := j.checkOpen(); err != nil {
			return err
		}
		queue, due, err := retirementOf(views, name)
		if !due || err != nil {
			return err
		}
		batch = append(batch, queue)
		if len(batch) < retirementsPerBatch {
			return nil
		}
		err = take(batch)
		batch = batch[:0]
		return err
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return take(batch)
}

// noteVanishing notes which of some queues, which are in order, leave their topics without any. If a topic still has a
// queue now, that one can only be deleted later than these, and its own retirement will then say so.
func noteVanishing(views *viewset.Set, batch []retired.Queue) error {
	for i := range batch {
		topic := batch[i].Name.Topic()
		if i > 0 && topic == batch[i-1].Name.Topic() {
			batch[i].Vanishes = batch[i-1].Vanishes
			continue
		}
		listed, err := views.FirstTopic(commitlog.JoinName(topic, ""), "", consumequeue.Unbounded)
		if err != nil {
			return err
		}
		batch[i].Vanishes = listed == ""
	}
	return nil
}

// retirementOf describes a queue if it has been deleted, and neither appended to nor retired since.
func retirementOf(views *viewset.Set, name commitlog.QueueName) (queue retired.Queue, due bool, err error) {
	state, err := views.Marks.State(name)
	if state.Dropped == 0 || err != nil {
		return queue, false, err
	}
	already, err := views.Retired.Next(name)
	if already >= state.Dropped || err != nil {
		return queue, false, err
	}
	next, err := views.Queues.Next(name, consumequeue.Unbounded)
	if next > state.Dropped || err != nil {
		return queue, false, err
	}
	refs, err := views.Marks.Refs(name, nil)
	if err != nil {
		return queue, false, err
	}
	queue = retired.Queue{Name: name, Next: state.Dropped}
	for _, n := range refs {
		if n.Kind == commitlog.KindDrop {
			queue.DroppedAt = n.Position
		}
	}
	return queue, true, nil
}
