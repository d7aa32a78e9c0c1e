package query

import (
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// keptMembers is the longest list of an inbox's queues whose memory a session keeps for the next.
const keptMembers = 4096

// members is the queues of an inbox, with those that its group has lately left.
//
// A row counts only while its record is alive. Most queries have no business with most of the queues, so they look that
// up only for the ones that they report.
type members struct {
	cursors.Members
	activity []commitlog.Position // see viewset.Set.Activity; filled by findActivity
}

func (m *members) at(i int) (commitlog.QueueName, *cursors.Row) { return m.Queues[i], &m.Rows[i] }

func (m *members) release() {
	if cap(m.Rows) > keptMembers {
		*m = members{}
	}
	m.Reset()
}

func (m *members) findActivity(views *viewset.Set) error {
	m.activity = slices.Grow(m.activity[:0], len(m.Queues))[:len(m.Queues)]
	return views.Activity(m.Queues, m.activity)
}

// listMembers fills s.members with a group's cursors in a topic or, given some queues, with those on these. It then
// calls more with the same views. It returns once the cursors have been acknowledged, which may be after the snapshot.
func (s *session) listMembers(
	group string, topic commitlog.QueueName, only []commitlog.QueueName, more func(*viewset.Set) error,
) error {
	step := func(views *viewset.Set) error {
		if err := s.members.fill(views.Cursors, group, topic, only); err != nil {
			return err
		}
		return more(views)
	}
	return s.untilAcknowledged(s.ctx, step, func(views *viewset.Set) commitlog.Position {
		last := views.Marks.LastMarkOf(cursors.Queue)
		for i := range s.members.Rows {
			last = max(last, s.members.Rows[i].Position)
		}
		return last
	})
}

func (m *members) fill(v *cursors.View, group string, topic commitlog.QueueName, only []commitlog.QueueName) error {
	if only == nil {
		return v.AllOf(group, topic, &m.Members)
	}
	m.Reset()
	for _, queue := range only {
		row, found, err := v.Get(cursors.ID{Group: group, Queue: queue})
		if err != nil {
			return err
		}
		if found {
			m.Add(queue, row)
		}
	}
	return nil
}

// isCurrent reports whether a cursor's row still counted when it was listed. If its record has died since, because the
// cursor has moved on, the cursor has a later row.
func isCurrent(views *viewset.Set, id cursors.ID, row *cursors.Row) (bool, error) {
	dead, err := views.IsDead(cursors.Queue, row.Serial)
	if err != nil || !dead {
		return true, err
	}
	now, err := views.Cursor(id)
	return now.Position > row.Position, err
}

// Memberships returns the queues of a topic on which a group may have a cursor.
func (r *Runner) Memberships(
	ctx context.Context, group string, topic commitlog.QueueName,
) ([]commitlog.QueueName, error) {
	var all cursors.Members
	err := r.WithViews(ctx, func(views *viewset.Set) error { return views.Cursors.AllOf(group, topic, &all) })
	queues := all.Queues[:0]
	for i, queue := range all.Queues {
		if all.Rows[i].Offset != cursors.None {
			queues = append(queues, queue)
		}
	}
	return queues, err
}

// A memberSet is an inbox's queues, for a lookup.
type memberSet struct {
	group  string
	rows   map[commitlog.QueueName]cursors.Row
	hashes [1 << 16 / 64]uint64 // a bit for each indexfile.Hit.QueueHash
}

func (s *session) memberSetOf(group string, topic commitlog.QueueName) (set *memberSet, _ error) {
	err := s.listMembers(group, topic, nil, func(views *viewset.Set) error {
		set = &memberSet{group: group, rows: make(map[commitlog.QueueName]cursors.Row, len(s.members.Rows))}
		for i, queue := range s.members.Queues {
			if s.members.Rows[i].Offset != cursors.None {
				hash := views.Keys.QueueHash(queue)
				set.hashes[hash/64] |= 1 << (hash % 64)
				set.rows[queue] = s.members.Rows[i]
			}
		}
		return nil
	})
	return set, err
}

func (set *memberSet) mayHave(queueHash uint16) bool {
	return set.hashes[queueHash/64]>>(queueHash%64)&1 != 0
}

func (s *session) isMember(set *memberSet, queue commitlog.QueueName) (member bool, _ error) {
	row, listed := set.rows[queue]
	if !listed {
		return false, nil
	}
	err := s.WithViews(s.ctx, func(views *viewset.Set) (err error) {
		member, err = isCurrent(views, cursors.ID{Group: set.group, Queue: queue}, &row)
		return err
	})
	return member, err
}
