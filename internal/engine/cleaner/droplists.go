package cleaner

import (
	"errors"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/viewset"
)

// fewestListed is how many deleted queues a routine round waits for. Each retirement makes the writer look up the next
// offsets of its queues again.
const fewestListed = 1024

// listDropped puts the users' queues that have been deleted into drop lists, unless they are fewer than so many. Their
// marks, their stubs and their rows in the views can then go.
func (j *job) listDropped(fewest int) error {
	dropped, all := j.cleaner.dropped.take(fewest)
	if len(dropped) == 0 && !all {
		return nil
	}
	err := j.withViews(func(views *viewset.Set) error {
		each := views.EachMarked
		if !all {
			each = func(visit func(commitlog.QueueName) error) error {
				return eachOf(slices.Sorted(maps.Keys(dropped)), visit)
			}
		}
		return j.eachRetirable(views, each, func(batch []retired.Queue) error {
			batch = slices.DeleteFunc(batch, func(q retired.Queue) bool { return q.Name.Internal() })
			if all && len(batch) < fewest {
				for _, q := range batch {
					j.cleaner.dropped.add(q.Name, q.DroppedAt)
				}
				return nil
			}
			return j.store.Mark(j.ctx, retired.DropLists(batch), nil)
		})
	})
	if err != nil {
		j.cleaner.dropped.addAll()
	}
	return err
}

func eachOf(names []commitlog.QueueName, visit func(commitlog.QueueName) error) error {
	for _, name := range names {
		if err := visit(name); err != nil {
			return err
		}
	}
	return nil
}

// replaceDropLists retires the queues of all drop lists by their digests, so that an erasure can remove the lists.
func (j *job) replaceDropLists() error {
	return j.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) error {
		refs, err := views.Marks.Refs(compaction.StoreQueue, removed)
		if err != nil {
			return err
		}
		replaced := replacedDropLists(refs)
		for _, n := range refs {
			if n.Kind != commitlog.KindDropList || n.Position <= replaced {
				continue
			}
			if err := j.replaceDropList(views, n.Location); err != nil {
				return err
			}
		}
		return nil
	})
}

func (j *job) replaceDropList(views *viewset.Set, at commitlog.Location) error {
	var queues []retired.Queue
	err := j.queries.Record(j.ctx, at, func(list *commitlog.Record) error {
		queues = slices.Collect(retired.Dropped(list))
		return nil
	})
	if err != nil && !errors.Is(err, commitlog.ErrGone) {
		return err
	}
	for i, q := range queues {
		inUse, err := views.Exists(q.Name, consumequeue.Unbounded)
		if err != nil {
			return err
		}
		if inUse { // A follower learns from the queue itself what it has lost.
			queues[i].DroppedAt = 0
		}
	}
	if err := noteVanishing(views, queues); err != nil {
		return err
	}
	return j.store.Mark(j.ctx, views.Retired.Replacing(at.Position, queues), nil)
}

// replacedDropLists returns the position up to which the drop lists have been replaced, given the store's marks.
func replacedDropLists(refs []compaction.MarkRef) (upTo commitlog.Position) {
	for _, n := range refs {
		if n.Kind == commitlog.KindRetire {
			upTo = max(upTo, commitlog.Position(n.Offset))
		}
	}
	return upTo
}
