package model

import (
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
)

// inboxes asks for one group's inbox in each topic.
func (c *Checker) inboxes() {
	for _, topic := range c.Vocabulary.Topics {
		group := pick(c.Random, c.Vocabulary.Groups)
		if c.Excuse == nil { // A list leaves out a last message that is damaged, and reports nothing.
			c.conversations(group, topic)
		}
		c.search(group, topic)
	}
}

// conversations takes an inbox's list in pages, each from the token of the one before.
func (c *Checker) conversations(group, topic string) {
	l := query.InboxListing{Group: group, Topic: commitlog.JoinName(topic, ""), MaxUnread: math.MaxInt64}
	var counts func(*commitlog.Record) bool
	l.Filter, counts = c.filter()
	l.Unread = l.Filter
	unread := counts
	if c.Random.IntN(2) == 0 {
		l.Unread, unread = c.filter()
		l.MaxUnread = pick(c.Random, []int64{0, 1, 3, math.MaxInt64})
	}
	want := c.shown.Inbox(group, topic, counts, unread)
	for i := range want {
		want[i].Unread = min(want[i].Unread, l.MaxUnread)
	}
	var got []Conversation
	for size, more := 1+c.Random.IntN(3), true; more && len(got) <= len(want); {
		more = false
		page := l
		err := c.Store.Inbox(c.ctx, &page, func(found *query.Conversation) bool {
			got = append(got, c.conversationOf(found))
			l.Before = found.Token.From
			more = len(got)%size == 0
			return !more
		})
		if !c.answered(err, "list an inbox") {
			return
		}
	}
	c.fail(sameList(got, want), "list the inbox of %q in %q", group, topic)
}

func (c *Checker) conversationOf(found *query.Conversation) Conversation {
	got := Conversation{found.Queue, found.Cursor, found.Unread, NoLast}
	if found.Last != nil {
		got.Last = found.Last.Offset
		c.fail(diffMessages(listOf(found.Last), listOf(c.shown.messageAt(found.Queue, got.Last))), "an inbox's last message")
	}
	return got
}

// search looks up several keys at once in an inbox's queues.
func (c *Checker) search(group, topic string) {
	keys := make([][]byte, 1+c.Random.IntN(3))
	for i := range keys {
		keys[i] = pick(c.Random, c.Vocabulary.Keys)
	}
	l := query.Lookup{
		Queue: commitlog.JoinName(topic, ""), Group: group, Key: keys[0], MoreKeys: keys[1:], LookupKeys: true,
	}
	passes := c.sometimesFilter(&l.Filter)
	want := c.shown.Where(func(m *commitlog.Record) bool {
		lacks := func(key []byte) bool { return !HasKey(m, key) && !HasLookupKey(m, key) }
		isMember := c.shown.IsMember(cursors.ID{Group: group, Queue: m.Queue})
		return m.Queue.Topic() == topic && isMember && !slices.ContainsFunc(keys, lacks) && passes(m)
	})
	slices.Reverse(want)
	c.fail(c.pages("search an inbox", want, func(visit query.Visit) (bool, error) {
		err := c.Store.Lookup(c.ctx, &l, visit)
		return l.Done(), err
	}), "search the inbox of %q in %q for %q", group, topic, keys)
}
