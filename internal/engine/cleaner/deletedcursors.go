package cleaner

import (
	"bytes"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// killCursorTombstones kills the tombstones of deleted cursors, which hold the cursors' names. Compaction by itself
// would keep each for one more round.
func (j *job) killCursorTombstones() error {
	if err := j.plan(cursors.Queue); err != nil {
		return err
	}
	tombstones, err := j.keptTombstones(cursors.Queue)
	if err != nil {
		return err
	}
	var dead []commitlog.Offset
	for _, offset := range tombstones {
		versions, err := j.cursorRecordsUpTo(offset)
		if err != nil {
			return err
		}
		dead = append(dead, versions...)
	}
	return j.store.Mark(j.ctx, compaction.RangesOf(dead).Marks(commitlog.KindDead, cursors.Queue), nil)
}

// cursorRecordsUpTo returns the offsets of a cursor's live records, up to the one at an offset. A record
// may have outlived its own mark in a repair, and would bring the cursor back once the tombstone had gone.
func (j *job) cursorRecordsUpTo(offset commitlog.Offset) (offsets []commitlog.Offset, err error) {
	versions := query.Lookup{Queue: cursors.Queue, Raw: true}
	last := query.Range{Queue: cursors.Queue, From: offset, To: offset + 1, Expect: 1, Raw: true}
	err = j.queries.Read(j.ctx, &last, func(r *commitlog.Record) bool {
		versions.Key = bytes.Clone(r.Key)
		versions.Below = r.End()
		return false
	})
	if versions.Key == nil || err != nil {
		return nil, err
	}
	err = j.queries.Lookup(j.ctx, &versions, func(r *commitlog.Record) bool {
		offsets = append(offsets, r.Offset)
		return true
	})
	return offsets, err
}

// keptTombstones returns the offsets of the live tombstones that compactions of a queue have listed.
func (j *job) keptTombstones(queue commitlog.QueueName) (offsets []commitlog.Offset, err error) {
	err = j.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) error {
		offsets = nil
		refs, err := views.Marks.Refs(queue, removed)
		if err != nil {
			return err
		}
		for _, n := range refs {
			if n.Kind != commitlog.KindCompacted {
				continue
			}
			listed, err := j.liveListed(views, n)
			if err != nil {
				return err
			}
			offsets = append(offsets, listed...)
		}
		return nil
	})
	return offsets, err
}
