package watch

import (
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
)

// maxNews is how many changed queues an Inbox remembers. With more, its follower may as well look at all.
const maxNews = 256

// An Inbox is one follower of the queues in a topic on which a group has a cursor.
type Inbox struct {
	// Wake has a token while there may be news.
	Wake chan struct{}

	key     string                // that all of its cursors' keys start with
	queues  map[*watchedQueue]int // its index in each one's inboxes
	changed map[*watchedQueue]struct{}
	from    commitlog.Position // of the first of those changes
	unknown bool
}

// News is what has happened to an inbox since its follower last asked.
type News struct {
	Queues []commitlog.QueueName // that have changed
	From   commitlog.Position    // of the first of those changes
	// Unknown says instead that anything may have changed, and that the hub may not be watching all of the inbox's
	// queues.
	Unknown bool
}

type watchedQueue struct {
	name    commitlog.QueueName
	hash    uint64
	inboxes []*Inbox
}

// inboxes is the part of a Hub that wakes Inboxes. It knows queues by their hashes, as the notice of a change to a
// schedule does.
type inboxes struct {
	hash    view.Hash
	byGroup map[string][]*Inbox // by Inbox.key
	byQueue map[uint64]*watchedQueue
}

// NewInbox returns the follower of a group's inbox in a topic, which starts with news that is Unknown.
func NewInbox(group string, topic commitlog.QueueName) *Inbox {
	in := &Inbox{Wake: make(chan struct{}, 1), key: cursors.ID{Group: group, Queue: topic}.Key()}
	in.queues = map[*watchedQueue]int{}
	in.LoseTrack()
	return in
}

// LoseTrack wakes the follower with news that is Unknown.
func (in *Inbox) LoseTrack() {
	in.unknown = true
	in.changed = nil
	in.wake()
}

func (in *Inbox) wake() {
	select {
	case in.Wake <- struct{}{}:
	default:
	}
}

// note takes a change to one of the inbox's queues.
func (in *Inbox) note(q *watchedQueue, at commitlog.Position) {
	switch {
	case in.unknown:
	case len(in.changed) == maxNews:
		in.LoseTrack()
	case in.changed == nil:
		in.changed = map[*watchedQueue]struct{}{q: {}}
		in.from = at
		in.wake()
	default:
		in.changed[q] = struct{}{}
	}
}

// Take returns the inbox's news, and forgets it.
func (in *Inbox) Take() News {
	news := News{From: in.from, Unknown: in.unknown}
	for q := range in.changed {
		news.Queues = append(news.Queues, q.name)
	}
	slices.Sort(news.Queues)
	news.Queues = slices.Compact(news.Queues)
	in.changed = nil
	in.unknown = false
	return news
}

// Subscribe adds an inbox, given the store's hash. From then on the hub watches each queue on which its group moves a
// cursor, until the group deletes that.
func (h *Hub) Subscribe(in *Inbox, hash view.Hash) {
	if h.byGroup == nil {
		h.inboxes = inboxes{hash, map[string][]*Inbox{}, map[uint64]*watchedQueue{}}
	}
	h.byGroup[in.key] = append(h.byGroup[in.key], in)
}

// Unsubscribe removes an inbox that Subscribe has added.
func (h *Hub) Unsubscribe(in *Inbox) {
	for q := range in.queues {
		h.forget(q, in)
	}
	h.byGroup[in.key] = slices.DeleteFunc(h.byGroup[in.key], func(other *Inbox) bool { return other == in })
	if len(h.byGroup[in.key]) == 0 {
		delete(h.byGroup, in.key)
	}
}

// Watch has an inbox woken by the changes to some queues.
func (h *Hub) Watch(in *Inbox, queues []commitlog.QueueName) {
	for _, name := range queues {
		h.watch(in, name)
	}
}

func (s *inboxes) watch(in *Inbox, name commitlog.QueueName) *watchedQueue {
	hash := s.hash.OfString(string(name))
	q := s.byQueue[hash]
	if q == nil {
		q = &watchedQueue{name: commitlog.QueueName(strings.Clone(string(name))), hash: hash}
		s.byQueue[hash] = q
	}
	if _, watches := in.queues[q]; !watches {
		in.queues[q] = len(q.inboxes)
		q.inboxes = append(q.inboxes, in)
	}
	return q
}

// forget undoes watch. The queue's last inbox takes the place of the one that goes.
func (s *inboxes) forget(q *watchedQueue, in *Inbox) {
	i, end := in.queues[q], len(q.inboxes)-1
	moved := q.inboxes[end]
	q.inboxes[i] = moved
	moved.queues[q] = i
	q.inboxes = slices.Delete(q.inboxes, end, end+1)
	delete(in.queues, q)
	if len(q.inboxes) == 0 {
		delete(s.byQueue, q.hash)
	}
}

// changed wakes the inboxes that a record concerns.
func (s *inboxes) changed(r *commitlog.Record) {
	var hash uint64
	switch r.Kind {
	case commitlog.KindCursor:
		s.moved(r)
		return
	case commitlog.KindMessage, commitlog.KindDead, commitlog.KindTrim, commitlog.KindDrop:
		hash = s.hash.OfString(string(r.Queue))
	default:
		var rescheduled bool
		if hash, rescheduled = cursors.Rescheduled(r); !rescheduled {
			return
		}
	}
	if q := s.byQueue[hash]; q != nil {
		for _, in := range q.inboxes {
			in.note(q, r.Position)
		}
	}
}

// moved wakes the inboxes of a cursor's group, and keeps their queues up to date.
func (s *inboxes) moved(r *commitlog.Record) {
	id := cursors.IDOf(view.Borrow(r.Key))
	topicEnd := min(len(id.Group)+1+len(id.Queue.Topic())+1, len(r.Key))
	for _, in := range s.byGroup[string(r.Key[:topicEnd])] {
		q := s.watch(in, id.Queue)
		in.note(q, r.Position)
		if r.Body == nil {
			s.forget(q, in)
		}
	}
}

// loseTrack wakes all inboxes with news that is Unknown.
func (s *inboxes) loseTrack() {
	for _, group := range s.byGroup {
		for _, in := range group {
			in.LoseTrack()
		}
	}
}
