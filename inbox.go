package braid

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
)

// An Inbox is a handle on one user's conversations: the queues of a topic on which the group with the user's name has a
// cursor. So a user joins a conversation with [Cursor.Advance], and leaves it with [Cursor.Delete]. Nothing is copied
// for each member, and neither the list nor the changes cost more for what other users do.
type Inbox struct {
	topic Scope
	group string
}

// Inbox returns the inbox of a group in the scope, which has to be that of one topic.
func (sc *Scope) Inbox(group string) *Inbox {
	in := &Inbox{topic: *sc, group: group}
	in.topic.err = cmp.Or(sc.err, limits.Name("group", group))
	if in.topic.err == nil && !sc.isTopic() {
		in.topic.err = errs.Invalidf("an inbox lies in one topic; get it from Store.Topic")
	}
	return in
}

// A Conversation is a queue in an inbox.
type Conversation struct {
	Topic, Queue string
	Cursor       Offset // that the user reads next
	// Unread counts the messages from there on. If one of them is damaged, the count goes without its filters.
	Unread int64
	// Last is the last message. It is nil if there is none, or if that one is damaged, which reading it reports.
	Last *Record

	token query.Token
	store commitlog.StoreID
}

// Token returns the conversation's place in the list, for [EarlierThan].
func (c Conversation) Token() Token { return Token(c.token.Text(c.store)) }

// List yields the conversations, the most recently active first. A conversation without a message stands where the user
// joined it. Every page looks at each conversation. To page, give [Limit], and then [EarlierThan] with a page's last
// token.
//
// The filters of a read say which messages count, as the last and as unread. [Unread] gives the counts filters of their
// own.
func (in *Inbox) List(ctx context.Context, filters ...Filter) iter.Seq2[Conversation, error] {
	return listing(filters, messageFilters|inboxFilters, func(sel *selection, visit func(Conversation, error) bool) error {
		l, err := in.listingOf(sel)
		if err != nil {
			return err
		}
		e := in.topic.engine
		return e.Inbox(e.Once(ctx), &l, func(found *query.Conversation) bool {
			c := Conversation{Cursor: Offset(found.Cursor), Unread: found.Unread, token: found.Token, store: e.ID()}
			c.Topic, c.Queue = found.Queue.Split()
			if found.Last != nil {
				c.Last = new(Record)
				c.Last.borrow(found.Last)
			}
			return visit(c, nil)
		})
	})
}

func (in *Inbox) listingOf(sel *selection) (query.InboxListing, error) {
	l := query.InboxListing{
		Group: in.group, Topic: in.topic.prefix, Filter: sel.Filter, Unread: sel.Filter, MaxUnread: math.MaxInt64,
	}
	if in.topic.err != nil {
		return l, in.topic.err
	}
	if sel.unread != nil {
		unread, err := selectionOf(*sel.unread, messageFilters)
		if err != nil {
			return l, err
		}
		l.Unread = unread.Filter
		l.MaxUnread = int64(unread.limit)
	}
	if sel.earlier == "" {
		return l, nil
	}
	last, err := query.ParseToken(string(sel.earlier), in.topic.engine.ID())
	l.Before = last.From
	return l, err
}

// Changes returns what has happened in the inbox since a token, in order: messages, deletions, moves of the user's own
// cursors, joins, leaves, and changes to what is scheduled. It returns at most limit changes, or fewer if they come to
// 16 MiB, and never waits. The filters of a read narrow the messages.
//
// Start from the empty token for all that the user is in, or from a [Store.Token] that was taken before [Inbox.List]. A
// queue's changes are those between the user's last join and the leave, if there has been one. Of several moves of a
// cursor, or changes to a schedule, it gives the last. It steps over messages that are dead by now, and a deletion may
// name offsets that it has never given, or has named before.
//
// A token lasts at least 30 days, through any cleaning. The answer is a [ChangeReset] only if the token is older,
// has missed a leave that an erasure has removed, or comes from writes that the store has lost.
func (in *Inbox) Changes(ctx context.Context, after Token, limit int, filters ...Filter) (Changes, error) {
	return in.feed(filters).changes(ctx, after, limit)
}

// Follow yields what [Inbox.Changes] would, and then each change as it is acknowledged, until ctx ends or the store
// closes. A follower that waits costs no processor time, and an append wakes only those who are in its queue.
func (in *Inbox) Follow(ctx context.Context, after Token, filters ...Filter) iter.Seq2[Change, error] {
	return in.feed(filters).follow(ctx, after)
}

func (in *Inbox) feed(filters []Filter) feedSource {
	return feedSource{Scope: in.topic, group: in.group, filters: filters, takes: messageFilters}
}

// markingRead is the options of the move that MarkRead makes.
var markingRead = command.WriteOptions{Forward: true, Existing: true}

// MarkRead is [Cursor.Advance] that never makes a cursor. If the user is not in the queue, it fails with [ErrNotFound],
// so a late report from a device does not bring back a user who has left.
func (in *Inbox) MarkRead(ctx context.Context, queue string, next Offset) error {
	if in.topic.err != nil {
		return in.topic.err
	}
	q := Queue{engine: in.topic.engine}
	q.name, q.err = limits.Queue(in.topic.prefix.Topic(), queue)
	c := q.Cursor(in.group)
	move, err := c.move(next)
	if err != nil {
		return err
	}
	return c.submit(ctx, move, markingRead)
}

// Lookup is [Store.Lookup] within the inbox's queues, for the messages that have all of some keys, each as their key or
// as a lookup key. It costs what the rarest of them in the topic does. With a message's words for its lookup keys, that
// is a search.
func (in *Inbox) Lookup(ctx context.Context, keys [][]byte, filters ...Filter) iter.Seq2[Record, error] {
	q := in.topic.asQueue()
	if len(keys) == 0 && q.err == nil {
		q.err = errs.Invalidf("a lookup needs a key")
	}
	q.err = q.checkKeys(keys...)
	l := q.lookupOf(ctx, nil, filters)
	l.group = in.group
	if l.err == nil && !slices.ContainsFunc(keys, func(key []byte) bool { return key == nil }) { // No message has that.
		for _, key := range keys {
			l.moreKeys = append(l.moreKeys, bytes.Clone(key))
		}
		l.key, l.moreKeys = l.moreKeys[0], l.moreKeys[1:]
	}
	return l.run
}
