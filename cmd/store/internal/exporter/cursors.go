package exporter

import (
	"cmp"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// joinsPerPass bounds the joins in memory to twice as many, of about 100 bytes each.
const joinsPerPass = 1 << 18

// A join is the making of a cursor. An inbox lists a conversation without a message by when that was.
type join struct {
	cursors.ID
	cursors.Join
}

// A joinOrder gives the joins in the order of the log. Compaction may have removed their records, and the view lists
// cursors by name. So each pass over the view picks the earliest joins that are left.
type joinOrder struct {
	limit  int                // of one pass
	picked []join             // and not yet written, in order
	past   commitlog.Position // all joins up to here have been picked
	done   bool               // no pass is left
}

// eachCursor visits the cursors that exist.
func (x *exporter) eachCursor(visit func(query.Cursor) error) (visitErr error) {
	err := x.store.Cursors(x.ctx, cursors.OnQueues("", ""), func(c query.Cursor) bool {
		visitErr = visit(c)
		return visitErr == nil
	})
	return cmp.Or(visitErr, err)
}

// pickJoins makes the next pass.
func (x *exporter) pickJoins() error {
	o := &x.joins
	o.done = true
	keepEarliest := func() {
		slices.SortFunc(o.picked, func(a, b join) int { return cmp.Compare(a.At, b.At) })
		o.done = o.done && len(o.picked) <= o.limit
		o.picked = o.picked[:min(len(o.picked), o.limit)]
	}
	err := x.eachCursor(func(c query.Cursor) error {
		row, err := x.store.CursorRow(x.ctx, c.ID)
		if err != nil || row.Joined.At <= o.past {
			return err
		}
		// An import moves no cursor back, so one that has gone back since has to start there.
		row.Joined.From = min(row.Joined.From, c.Offset)
		o.picked = append(o.picked, join{c.ID, row.Joined})
		if len(o.picked) == 2*o.limit {
			keepEarliest()
		}
		return nil
	})
	keepEarliest()
	if len(o.picked) > 0 {
		o.past = o.picked[len(o.picked)-1].At
	}
	return err
}

func (x *exporter) writeJoinsBefore(position commitlog.Position) error {
	o := &x.joins
	for {
		if len(o.picked) == 0 && !o.done {
			if err := x.pickJoins(); err != nil {
				return err
			}
		}
		if len(o.picked) == 0 || o.picked[0].At >= position {
			return nil
		}
		if err := x.out.Encode(cursorLine(msgjson.KindJoin, o.picked[0].ID, o.picked[0].From)); err != nil {
			return err
		}
		o.picked = o.picked[1:]
	}
}

func cursorLine(kind msgjson.Kind, id cursors.ID, offset commitlog.Offset) msgjson.StateObject {
	line := msgjson.StateObject{Kind: kind, Group: id.Group, Offset: new(braid.Offset(offset))}
	line.Topic, line.Queue = id.Queue.Split()
	return line
}

// writeCursors writes where each cursor stands, and its failures there.
func (x *exporter) writeCursors() error {
	var last commitlog.QueueName
	return x.eachCursor(func(c query.Cursor) error {
		if c.Queue != last {
			last = c.Queue
			if err := x.writeQueueIfRetired(c.Queue); err != nil {
				return err
			}
		}
		retry, err := x.store.RetryOf(x.ctx, c)
		if err != nil {
			return err
		}
		line := cursorLine(msgjson.KindCursor, c.ID, c.Offset)
		if retry.Attempts > 0 {
			line.Attempts = retry.Attempts
			line.RetryAt = formatStamp(retry.At)
			line.LastError, line.LastErrorBase64 = msgjson.TextOrBinary([]byte(retry.Cause))
		}
		x.summary.Cursors++
		return x.out.Encode(line)
	})
}

// writeQueueIfRetired writes the line of a retired queue that a cursor names, since an import checks each cursor
// against its queue's line.
func (x *exporter) writeQueueIfRetired(queue commitlog.QueueName) error {
	var isRetired bool
	err := x.store.WithViews(x.ctx, func(views *viewset.Set) (err error) {
		isRetired, err = views.IsRetired(queue)
		return err
	})
	if err != nil || !isRetired {
		return err
	}
	return x.writeQueue(queue)
}
