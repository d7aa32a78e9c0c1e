package braid

import (
	"math"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A Filter narrows what a query returns. Whatever returns messages takes [WithTag], [WithoutTag], [WithTags],
// [WithoutTags], [Since], [Until], [LatestOnly] and [Limit]. A result must pass all that are given. The zero Filter
// passes everything.
//
// A call fails with [ErrInvalid] on a filter that does not apply to it, and on a second one for the tag.
// Of two by any other function, such as two Limits, only the later counts.
type Filter struct {
	_ [0]func() // not comparable, so that any kind of field can be added

	name   filterName
	text   string
	time   commitlog.Time
	number int
	more   *[]string // tags, after the one in text
	inner  []Filter
}

type filterName uint8

const (
	byTag filterName = iota + 1
	byOtherTag
	bySince
	byUntil
	byLimit
	byOlderThan
	byPrefix
	byAfterName
	byDeletions
	byAfterQueue
	byAfterCursor
	byLatest
	byKey
	byEarlier
	byUnread
)

// A filterKind is a set of filters that a call takes.
type filterKind uint32

const (
	tagFilters        filterKind = 1<<byTag | 1<<byOtherTag
	contentFilters    filterKind = tagFilters | 1<<bySince | 1<<byUntil
	limitFilter       filterKind = 1 << byLimit
	olderThanFilter   filterKind = 1 << byOlderThan
	nameFilters       filterKind = 1<<byPrefix | 1<<byAfterName
	deletionsFilter   filterKind = 1 << byDeletions
	afterQueueFilter  filterKind = 1 << byAfterQueue
	afterCursorFilter filterKind = 1 << byAfterCursor
	latestFilter      filterKind = 1 << byLatest
	afterKeyFilter    filterKind = 1 << byKey
	inboxFilters      filterKind = 1<<byEarlier | 1<<byUnread

	messageFilters = contentFilters | latestFilter | limitFilter
)

// selection is a query's filters, together.
type selection struct {
	query.Filter
	limit         int
	olderThan     ID
	prefix, after string
	// last is the queue of AfterQueue, or the key of AfterCursor's cursor. No call takes both.
	last      string
	deletions bool
	afterKey  *string
	earlier   Token
	unread    *[]Filter
}

// WithTag passes the messages with exactly this tag; an empty one passes those with none. Reads of
// a queue skip other tags without reading their messages.
func WithTag(tag string) Filter { return Filter{name: byTag, text: tag} }

// WithoutTag passes the messages that [WithTag] would not.
func WithoutTag(tag string) Filter { return Filter{name: byOtherTag, text: tag} }

// WithTags passes the messages with any of some tags, and so none if it is given none.
func WithTags(tags ...string) Filter { return tagsFilter(byTag, tags) }

// WithoutTags passes the messages that [WithTags] would not.
func WithoutTags(tags ...string) Filter { return tagsFilter(byOtherTag, tags) }

func tagsFilter(name filterName, tags []string) Filter {
	const noTag = "\xff" // which is not UTF-8
	switch len(tags) {
	case 0:
		return Filter{name: name, text: noTag}
	case 1:
		return Filter{name: name, text: tags[0]}
	}
	return Filter{name: name, text: tags[0], more: new(slices.Clone(tags[1:]))}
}

// LatestOnly leaves out superseded versions: it passes a message unless a later one in its queue has the same Key. An
// edited message then shows once, at the place of its last edit. It costs a probe of the index for each message.
func LatestOnly() Filter { return Filter{name: byLatest} }

// Since passes the messages whose Time is t or later.
func Since(t time.Time) Filter { return Filter{name: bySince, time: commitlog.TimeOf(t)} }

// Until passes the messages whose Time is before t.
func Until(t time.Time) Filter { return Filter{name: byUntil, time: commitlog.TimeOf(t)} }

// Limit ends a query after n results, so zero gives none. A page has at most the smaller of its two limits.
func Limit(n int) Filter { return Filter{name: byLimit, number: n} }

// OlderThan pages a lookup: it passes the messages that were appended before the one with this ID,
// which is the last of the page before. An empty ID passes all. That message may have been deleted since.
// If cleaning has also removed every trace of its place among results of the same stored time, the lookup fails with
// [ErrNotFound]. Go on from the message before it on the page then.
func OlderThan(id ID) Filter { return Filter{name: byOlderThan, text: string(id)} }

// Prefix narrows a listing to the names, or the keys, that start with some text.
func Prefix(text string) Filter { return Filter{name: byPrefix, text: text} }

// AfterName pages a listing: it passes the names that sort, as bytes, after this one, which is the
// last of the page before. An empty name passes all. A listing in which one name does not identify the
// place, because it spans topics or groups, refuses it: page that with [AfterQueue] or [AfterCursor].
func AfterName(name string) Filter { return Filter{name: byAfterName, text: name} }

// AfterQueue pages any listing of queues: it passes those that sort, by topic and then by name, after this one, which
// is the last of the page before. Only Topic and Queue count, and the queue need not exist any more. The zero
// QueueInfo passes all.
func AfterQueue(last QueueInfo) Filter {
	return Filter{name: byAfterQueue, text: string(commitlog.JoinName(last.Topic, last.Queue))}
}

// AfterCursor pages any listing of cursors: it passes those that sort, by topic, queue and group, after this one, which
// is the last of the page before. Only those three names count, and the cursor need not exist any more. The zero
// CursorInfo passes all.
func AfterCursor(last CursorInfo) Filter {
	id := cursors.ID{Group: last.Group, Queue: commitlog.JoinName(last.Topic, last.Queue)}
	return Filter{name: byAfterCursor, text: id.Key()}
}

// AfterKey pages [Queue.Keys]: it passes the keys that sort, as bytes, after this one, which is the last of the page
// before. A nil key passes all.
func AfterKey(key []byte) Filter {
	if key == nil {
		return Filter{}
	}
	return Filter{name: byKey, text: string(key)}
}

// EarlierThan pages [Inbox.List]: it passes the conversations that come after the one with this [Conversation.Token],
// which is the last of the page before. The empty token passes all.
func EarlierThan(last Token) Filter { return Filter{name: byEarlier, text: string(last)} }

// Unread gives [Inbox.List] other filters for its counts than for its last messages. With a [Limit] among them, a count
// stops there. Unread(WithoutTag("bob"), Limit(100)) counts up to 100 messages that Bob has not sent himself.
func Unread(filters ...Filter) Filter { return Filter{name: byUnread, inner: slices.Clone(filters)} }

// WithDeletions makes [Scope.Follow] and [Scope.Changes] yield deletions as well as messages.
func WithDeletions() Filter { return Filter{name: byDeletions} }

// selectionOf gathers the filters of a call that takes some kinds.
func selectionOf(filters []Filter, takes filterKind) (selection, error) {
	s := selection{limit: math.MaxInt}
	for i := range filters {
		f := &filters[i]
		if f.name == 0 || f.name == byOlderThan && f.text == "" {
			continue
		}
		kind := filterKind(1) << f.name
		switch {
		case kind&takes == 0:
			return s, errs.Invalidf("%s", kind.usage())
		case kind&tagFilters != 0 && (s.ByTag || s.NotTag):
			return s, errs.Invalidf("a query takes one WithTag or WithoutTag, and has been given more; " +
				"WithTags and WithoutTags take several tags")
		}
		s.narrow(f)
	}
	if err := checkLimit(s.limit); err != nil {
		return s, err
	}
	if s.prefix == "" && s.after == "" || takes&afterKeyFilter != 0 { // A key may hold any bytes.
		return s, nil
	}
	if err := limits.Prefix(s.prefix); err != nil {
		return s, err
	}
	return s, limits.Prefix(s.after)
}

func (s *selection) narrow(f *Filter) {
	switch f.name {
	case byTag, byOtherTag:
		s.ByTag = f.name == byTag
		s.NotTag = f.name == byOtherTag
		s.Tag = f.text
		s.MoreTags = f.more
	case byLatest:
		s.LatestOnly = true
	case byKey:
		s.afterKey = new(f.text)
	case byEarlier:
		s.earlier = Token(f.text)
	case byUnread:
		s.unread = new(f.inner)
	case bySince:
		s.Since = new(f.time)
	case byUntil:
		s.Until = new(f.time)
	case byLimit:
		s.limit = f.number
	case byOlderThan:
		s.olderThan = ID(f.text)
	case byPrefix:
		s.prefix = f.text
	case byAfterName:
		s.after = f.text
	case byAfterQueue, byAfterCursor:
		s.last = f.text
	case byDeletions:
		s.deletions = true
	}
}

// usage says what some filters are for, to a call that does not take them.
func (k filterKind) usage() string {
	switch {
	case k&contentFilters != 0:
		return "WithTag, WithoutTag, Since and Until narrow a query of messages"
	case k&nameFilters != 0:
		return "Prefix and AfterName narrow a listing of topics, queues or cursors"
	case k == afterQueueFilter:
		return "AfterQueue pages a listing of queues"
	case k == afterCursorFilter:
		return "AfterCursor pages a listing of cursors"
	case k == latestFilter:
		return "LatestOnly narrows a query of the messages in queues"
	case k == afterKeyFilter:
		return "AfterKey pages a listing of keys"
	case k&inboxFilters != 0:
		return "EarlierThan and Unread are for the list of an inbox"
	case k == limitFilter:
		return "the call has a limit of its own"
	case k == olderThanFilter:
		return "OlderThan pages a lookup; page a queue with Before or After"
	}
	return "WithDeletions is for following a Scope"
}

func checkLimit(limit int) error {
	if limit < 0 {
		return errs.Invalidf("the limit %d is negative", limit)
	}
	return nil
}
