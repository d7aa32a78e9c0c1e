package query

import (
	"context"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/minheap"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// An InboxListing asks for the queues of a topic on which a group has a cursor, the most recent first.
type InboxListing struct {
	Group string
	Topic commitlog.QueueName
	// Filter chooses the messages that can be a queue's last, and Unread those that count as unread, up to MaxUnread.
	Filter, Unread Filter
	MaxUnread      int64
	// Before, unless it is zero, leaves out the queues whose place is that recent or more.
	Before commitlog.Position
}

// A Conversation is a queue in an inbox.
type Conversation struct {
	Queue  commitlog.QueueName
	Cursor commitlog.Offset
	Unread int64
	Last   *commitlog.Record // in bytes of its own, or nil
	// Token has for its From the place by which the inbox is ordered: that of the last message, or else of the join.
	Token Token
}

// A candidate is a queue that a listing has yet to visit.
type candidate struct {
	// place is at first only a bound: the position of the queue's last record of any kind. Most queues never come to
	// the top of the heap, and so are never read.
	place  commitlog.Position
	member int  // the queue's index in the inbox's members
	placed bool // place is exact
	last   *commitlog.Record
}

func moreRecent(a, b *candidate) bool { return a.place > b.place }

// Inbox visits the conversations of a listing until visit returns false. It keeps nothing pinned meanwhile.
func (r *Runner) Inbox(ctx context.Context, l *InboxListing, visit func(*Conversation) (more bool)) error {
	snapshot := inboxSnapshots.Get().(*inboxSnapshot)
	defer snapshot.release()
	if err := r.takeInbox(ctx, l, snapshot); err != nil {
		return err
	}
	for heap := snapshot.candidates; len(heap) > 0; {
		c := &heap[0]
		if !c.placed {
			listed, err := r.place(ctx, l, c, snapshot)
			if err != nil {
				return err
			}
			if listed {
				minheap.FixFirst(heap, moreRecent)
			} else {
				heap = minheap.DropFirst(heap, moreRecent)
			}
			continue
		}
		if c.last != nil && r.HasExpired(c.last) {
			c.placed = false
			continue
		}
		found, err := r.describe(ctx, l, c, snapshot)
		if err != nil {
			return err
		}
		if !visit(&found) {
			return nil
		}
		heap = minheap.DropFirst(heap, moreRecent)
	}
	return nil
}

// An inboxSnapshot is the log and the inbox as a listing sees it.
type inboxSnapshot struct {
	below   commitlog.Position
	history context.Context
	token   Token

	members    members
	candidates []candidate // a heap
}

// inboxSnapshots keeps the lists, which have all of an inbox's queues although a page needs few.
var inboxSnapshots = sync.Pool{New: func() any { return new(inboxSnapshot) }}

func (s *inboxSnapshot) release() {
	if cap(s.candidates) > keptMembers {
		return
	}
	s.members.release()
	clear(s.candidates)
	*s = inboxSnapshot{members: s.members, candidates: s.candidates[:0]}
	inboxSnapshots.Put(s)
}

func (s *inboxSnapshot) reading(queue commitlog.QueueName, filter Filter) Range {
	return Range{Queue: queue, To: commitlog.EndOffset, Filter: filter, Below: s.below, history: s.history}
}

// takeInbox fills an empty snapshot.
func (r *Runner) takeInbox(ctx context.Context, l *InboxListing, snapshot *inboxSnapshot) error {
	return r.resume(ctx, &snapshot.below, &snapshot.history, func(s *session) error {
		// A cursor that was made before the snapshot and still exists after it has existed at the snapshot.
		err := s.listMembers(l.Group, l.Topic, nil, func(*viewset.Set) error { return nil })
		if err != nil {
			return err
		}
		if err := s.WithViews(ctx, s.members.findActivity); err != nil {
			return err
		}
		m := &snapshot.members
		*m, s.members = s.members, *m
		for i := range m.Rows {
			if row := &m.Rows[i]; row.Offset != cursors.None && row.Joined.At < s.below {
				c := candidate{place: max(m.activity[i], row.Joined.At), member: i}
				snapshot.candidates = append(snapshot.candidates, c)
			}
		}
		minheap.Init(snapshot.candidates, moreRecent)
		snapshot.token.History, _, err = s.historyAt(snapshot.below, History{})
		return err
	})
}

// place finds a candidate's last message and its place, and reports whether the listing has it.
func (r *Runner) place(
	ctx context.Context, l *InboxListing, c *candidate, snapshot *inboxSnapshot,
) (listed bool, _ error) {
	queue, row := snapshot.members.at(c.member)
	id := cursors.ID{Group: l.Group, Queue: queue}
	err := r.WithViews(ctx, func(views *viewset.Set) (err error) {
		listed, err = isCurrent(views, id, row)
		return err
	})
	if err != nil || !listed {
		return false, err
	}
	c.placed = true
	if err := r.findLast(ctx, c, snapshot.reading(queue, l.Filter)); err != nil {
		return false, err
	}
	if lastMarkIn(r.Views.Load(), queue) >= snapshot.below {
		// The last message may have given way to one past the snapshot, which only a user who is still a member may
		// see.
		if err := r.findLast(ctx, c, Range{Queue: queue, To: commitlog.EndOffset, Filter: l.Filter}); err != nil {
			return false, err
		}
		now, err := r.cursorRow(ctx, id)
		if err != nil || now.Offset == cursors.None || now.Joined != row.Joined {
			return false, err
		}
	}
	if c.last == nil {
		c.place = row.Joined.At
	} else { // It never moves ahead of a conversation that has been visited.
		c.place = min(c.last.Position, c.place, snapshot.below-1)
	}
	return l.Before == 0 || c.place < l.Before, nil
}

// findLast gives a candidate the last message in a range, or none if that is damaged. One record must not keep a whole
// inbox from its reader.
func (r *Runner) findLast(ctx context.Context, c *candidate, among Range) error {
	c.last = nil
	among.Backward = true
	among.Expect = 1
	err := r.Read(ctx, &among, func(m *commitlog.Record) bool {
		c.last = new(m.Clone())
		return false
	})
	if view.IsLogDamage(err) {
		return nil
	}
	return err
}

func (r *Runner) cursorRow(ctx context.Context, id cursors.ID) (row cursors.Row, err error) {
	err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
		row, err = views.Cursor(id)
		return err
	})
	return row, err
}

func (r *Runner) describe(
	ctx context.Context, l *InboxListing, c *candidate, snapshot *inboxSnapshot,
) (Conversation, error) {
	queue, row := snapshot.members.at(c.member)
	found := Conversation{Queue: queue, Cursor: row.Offset, Last: c.last, Token: snapshot.token}
	found.Token.From = c.place
	found.Token.Known = c.place
	found.Token.Deaths = found.Token.History.End
	if c.last != nil && c.last.Offset < row.Offset && (l.Filter == Filter{} || l.Filter == l.Unread) {
		return found, nil
	}
	unread := snapshot.reading(queue, l.Unread)
	unread.From = row.Offset
	unfiltered := snapshot.reading(queue, Filter{})
	unfiltered.From = row.Offset
	var err error
	found.Unread, err = r.Count(ctx, &unread, l.MaxUnread)
	if view.IsLogDamage(err) { // A count without a filter reads no record.
		found.Unread, err = r.Count(ctx, &unfiltered, l.MaxUnread)
	}
	return found, err
}
