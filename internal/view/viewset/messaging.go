package viewset

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
)

// Cursor returns a cursor's last record. Its offset is cursors.None if the cursor does not exist.
func (s *Set) Cursor(id cursors.ID) (cursors.Row, error) {
	none := cursors.Row{Offset: cursors.None}
	// A dead record may have been superseded since it was found, so ask until the answer stays.
	for deadRow := none; ; {
		row, found, err := s.Cursors.Get(id)
		if err != nil {
			return none, err
		}
		if !found || row == deadRow {
			return none, nil
		}
		if dead, err := s.IsDead(cursors.Queue, row.Serial); !dead || err != nil {
			return row, err
		}
		deadRow = row
	}
}

// DeadRetries looks at the first cursors of a listing. It returns those that hold the failures of a message
// which is not alive, and the rest of the listing.
func (s *Set) DeadRetries(l cursors.Listing, limit int) (found []cursors.ID, rest cursors.Listing, err error) {
	ids, rest, err := s.Cursors.List(l, limit)
	if err != nil {
		return nil, rest, err
	}
	for _, id := range ids {
		row, err := s.Cursor(id)
		if err != nil {
			return nil, rest, err
		}
		if row.Attempts == 0 {
			continue
		}
		live, err := s.IsLive(id.Queue, row.Offset)
		if err != nil {
			return nil, rest, err
		}
		if !live {
			found = append(found, id)
		}
	}
	return found, rest, nil
}

// FindPending appends the first live entries of the Schedule or the Deadlines to dst, until it is full.
func (s *Set) FindPending(v *pending.View, q pending.Query, dst []pending.Entry) (found []pending.Entry, err error) {
	err = s.Marks.With(v.Queue, func(c *compaction.Iterator) (err error) {
		var at compaction.Stretch
		found, err = v.Find(q, func(offset commitlog.Offset) (_ bool, err error) {
			if offset < at.From || offset >= at.To {
				at, err = c.At(offset)
			}
			return at.Dead, err
		}, dst)
		return err
	})
	return found, err
}

// IsLive reports whether an offset of a queue has a live record.
func (s *Set) IsLive(queue commitlog.QueueName, offset commitlog.Offset) (bool, error) {
	return s.AllLive(queue, compaction.Ranges{{From: offset, To: offset + 1}})
}

// AllLive reports whether each offset in some ranges of a queue has a live record. The marks alone cannot say:
// views that were rebuilt after cleaning know neither a dead record nor the mark that killed it.
func (s *Set) AllLive(queue commitlog.QueueName, ranges compaction.Ranges) (bool, error) {
	for _, r := range ranges {
		q := Everything(queue, consumequeue.Unbounded)
		q.From = r.From
		q.To = r.To
		missing := r.To - r.From
		err := s.EachLive(q, func(consumequeue.Entry) bool {
			missing--
			return true
		})
		if err != nil {
			return false, err
		}
		if missing > 0 {
			return false, nil
		}
	}
	return true, nil
}
