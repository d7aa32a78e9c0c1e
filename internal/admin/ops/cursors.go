package ops

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/limits"
)

// Cursors picks cursors by their names. An empty name picks all.
type Cursors struct {
	Group string
	Subject
}

// In yields the cursors of a store that are picked, by topic, queue and group.
func (sel Cursors) In(ctx context.Context, s *braid.Store) iter.Seq2[braid.CursorInfo, error] {
	candidates := s.Cursors(ctx, sel.Group, sel.Topic)
	if sel.Topic != "" && sel.Queue != "" {
		candidates = s.Queue(sel.Topic, sel.Queue).Cursors(ctx, braid.Prefix(sel.Group))
	}
	return func(yield func(braid.CursorInfo, error) bool) {
		for info, err := range candidates {
			selected := (sel.Group == "" || info.Group == sel.Group) && (sel.Queue == "" || info.Queue == sel.Queue)
			if (selected || err != nil) && !yield(info, err) {
				return
			}
		}
	}
}

// A CursorChange is what happens to one cursor. An offset is nil where the cursor does not exist.
type CursorChange struct {
	Group string        `json:"group"`
	Topic string        `json:"topic"`
	Queue string        `json:"queue"`
	Old   *braid.Offset `json:"old_offset"`
	New   *braid.Offset `json:"new_offset"`
	Lag   *int64        `json:"lag"` // from New
}

// removalOf returns the change that leaves no cursor.
func removalOf(old braid.CursorInfo) CursorChange {
	change := CursorChange{Group: old.Group, Topic: old.Topic, Queue: old.Queue}
	if old.Offset != braid.Start {
		change.Old = new(old.Offset)
	}
	return change
}

func (c CursorChange) addTo(batch *braid.Batch, s *braid.Store) error {
	cursor := s.Queue(c.Topic, c.Queue).Cursor(c.Group)
	if c.New == nil {
		return batch.DeleteCursor(cursor)
	}
	return batch.CommitCursor(cursor, *c.New)
}

// apply makes changes, atomically as far as one batch holds them, and returns those that stand.
func apply(ctx context.Context, s *braid.Store, changes []CursorChange) ([]CursorChange, error) {
	done := 0
	for part := range slices.Chunk(changes, limits.BatchMessages) {
		var batch braid.Batch
		for _, change := range part {
			if err := change.addTo(&batch, s); err != nil {
				return changes[:done], err
			}
		}
		err := finishing(ctx, func(ctx context.Context) error {
			_, err := s.Write(ctx, &batch)
			return err
		})
		if err != nil {
			return changes[:done], err
		}
		done += len(part)
	}
	return changes, nil
}

// DeleteCursors deletes some or all of one group's cursors. It returns the changes that it has made
// or, in a dry run, would make.
type DeleteCursors struct {
	Cursors
	DryRun bool
}

// Run implements Op.
func (op DeleteCursors) Run(ctx context.Context, s *braid.Store) (changes []CursorChange, err error) {
	if err := limits.Name("group", op.Group); err != nil { // an empty one would select all
		return nil, err
	}
	for info, err := range op.In(ctx, s) {
		if err != nil {
			return nil, err
		}
		changes = append(changes, removalOf(info))
	}
	if op.DryRun {
		return changes, nil
	}
	if changes, err = apply(ctx, s, changes); err != nil {
		return changes, fmt.Errorf("delete the cursors: %w", err)
	}
	return changes, nil
}

// Missing says what a reset does about the queues in which the group has no cursor.
type Missing string

// The values of Missing.
const (
	// RefuseIfMixed makes the cursors for a group that has none in the topic, and refuses a group that has some. A
	// service that has yet to reach a few queues looks the same as a user who takes part in only a few.
	RefuseIfMixed Missing = ""
	SkipMissing   Missing = "skip"
	CreateMissing Missing = "create"
)

// ResetCursors moves a group's cursors in a topic, or in one of its queues. It returns the changes
// that it has made or, in a dry run, would make.
type ResetCursors struct {
	Cursors
	Offset  braid.Offset // or braid.Start or braid.End
	Time    *time.Time   // in UTC; if it is set, it counts in place of Offset
	Missing Missing
	DryRun  bool
}

// Run implements Op.
func (op ResetCursors) Run(ctx context.Context, s *braid.Store) (changes []CursorChange, err error) {
	if err := op.check(); err != nil {
		return nil, err
	}
	queues, err := op.chooseQueues(ctx, s)
	if err != nil {
		return nil, err
	}
	for _, info := range queues {
		change, err := op.plan(ctx, s.Queue(info.Topic, info.Queue), info)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	if op.DryRun {
		return changes, nil
	}
	if changes, err = apply(ctx, s, changes); err != nil {
		return changes, fmt.Errorf("reset the cursors: %w", err)
	}
	return changes, nil
}

// check refuses an empty name, which would select all.
func (op ResetCursors) check() error {
	if err := limits.Name("group", op.Group); err != nil {
		return err
	}
	if err := limits.Name("topic", op.Topic); err != nil {
		return err
	}
	if !slices.Contains([]Missing{RefuseIfMixed, SkipMissing, CreateMissing}, op.Missing) {
		return errs.Invalidf("%.80q is not a way to treat missing cursors", op.Missing)
	}
	return nil
}

// chooseQueues returns, in order, the queues in which a cursor is to be moved or made. Those in which the group has one
// count even if the store does not list them, as it does not before their first message.
func (op ResetCursors) chooseQueues(ctx context.Context, s *braid.Store) (queues []braid.QueueInfo, _ error) {
	hasCursor := map[string]bool{}
	for cursor, err := range op.In(ctx, s) {
		if err != nil {
			return nil, err
		}
		info, err := s.Queue(cursor.Topic, cursor.Queue).Info(ctx)
		if err != nil {
			return nil, err
		}
		hasCursor[cursor.Queue] = true
		queues = append(queues, info)
	}
	if op.Missing == SkipMissing {
		return queues, nil
	}
	for info, err := range op.Queues(ctx, s) {
		if err != nil {
			return nil, err
		}
		if !hasCursor[info.Queue] {
			queues = append(queues, info)
		}
	}
	existing, missing := len(hasCursor), len(queues)-len(hasCursor)
	if op.Missing == RefuseIfMixed && existing > 0 && missing > 0 {
		return nil, errs.Invalidf("group %q has a cursor in %d of the %d queues of %s; give --existing to move only what it has, or --create to make the other %d as well",
			op.Group, existing, len(queues), op.Subject, missing)
	}
	slices.SortFunc(queues, func(a, b braid.QueueInfo) int { return strings.Compare(a.Queue, b.Queue) })
	return queues, nil
}

func (op ResetCursors) plan(ctx context.Context, q *braid.Queue, info braid.QueueInfo) (CursorChange, error) {
	old, err := q.Cursor(op.Group).Info(ctx)
	if err != nil {
		return CursorChange{}, err
	}
	to, err := op.offsetIn(ctx, q, info)
	if err != nil {
		return CursorChange{}, err
	}
	lag, err := q.Count(ctx, to)
	change := removalOf(old)
	change.New = &to
	change.Lag = &lag
	return change, err
}

// offsetIn returns where the cursor of a queue goes. Queues differ in length, so an offset past the
// end is a mistake only if the operation names the queue.
func (op ResetCursors) offsetIn(ctx context.Context, q *braid.Queue, info braid.QueueInfo) (braid.Offset, error) {
	switch {
	case op.Time != nil:
		offset, found, err := q.OffsetAt(ctx, *op.Time)
		if !found {
			offset = Unreserved(info).Next
		}
		return offset, err
	case op.Queue != "" && op.Offset > info.Next && op.Offset != braid.End:
		return 0, errs.Invalidf("the offset %d lies past the end of %s; give at most %d, or --to-end", op.Offset,
			op.Subject, info.Next)
	}
	return min(max(op.Offset, info.First), Unreserved(info).Next), nil
}
