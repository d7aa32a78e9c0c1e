package viewset

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/cursors"
	"github.com/braidlog/braid/internal/pending"
)

// Cursor returns a cursor's last record. Its offset is cursors.None if the cursor does not exist.
func (s *Set) Cursor(id cursors.ID) (cursors.Row, error) {
	none := cursors.Row{Offset: cursors.None}
	// A dead record may have been superseded since it was found, so ask until the answer stays.
	for deadRow := none; ; {
		row, found, err := s.Cursors.Get(id)
		if err != nil || !found || row == deadRow {
			return none, err
		}
		if dead, err := s.IsDead(cursors.Queue, row.Serial); !dead || err != nil {
			return row, err
		}
		deadRow = row
	}
}

// FindPending appends the first live entries of the Schedule or the Deadlines to dst, until it is full.
func (s *Set) FindPending(v *pending.View, q pending.Query, dst []pending.Entry) (found []pending.Entry, err error) {
	err = s.Marks.With(v.Queue, func(c *compaction.Cursor) (err error) {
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

// AllLive reports whether no mark has killed any offset in some ranges of a queue.
func (s *Set) AllLive(queue commitlog.QueueName, ranges compaction.Ranges) (live bool, err error) {
	err = s.Marks.With(queue, func(c *compaction.Cursor) error {
		for _, r := range ranges {
			if at, err := c.At(r.From); err != nil || at.Dead || at.To < r.To {
				return err
			}
		}
		live = true
		return nil
	})
	return live, err
}
