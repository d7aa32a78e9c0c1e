package braid

import (
	"context"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// listing turns a search into an iterator. The search passes each item, or the failure to describe
// it, to visit.
func listing[T any](
	filters []Filter, takes filterKind, search func(s *selection, visit func(T, error) bool) error,
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		s, err := selectionOf(filters, takes|limitFilter)
		if err != nil {
			yield(zero, err)
			return
		}
		left := s.limit
		if left == 0 {
			return
		}
		var itemErr error
		err = search(&s, func(item T, err error) bool {
			if err != nil {
				itemErr = err
				return false
			}
			left--
			return yield(item, nil) && left > 0
		})
		if itemErr != nil {
			err = itemErr
		}
		if err != nil {
			yield(zero, err)
		}
	}
}

// from returns the least name that a listing may start with.
func (s *selection) from() string {
	if s.after == "" {
		return ""
	}
	return s.after + "\x01"
}

// queueRange returns the prefix of the queues that a listing covers, and the least of them.
func (s *selection) queueRange(topic string) (prefix, from commitlog.QueueName, err error) {
	switch {
	case topic != "":
		return commitlog.JoinName(topic, s.prefix), commitlog.JoinName(topic, s.from()), limits.Name("topic", topic)
	case s.after != "":
		return "", "", errs.Invalidf("AfterName pages the queues of one topic, so the listing has to name one; " +
			"across topics, use AfterQueue or AfterCursor")
	}
	return commitlog.QueueName(s.prefix), "", nil
}

// checkLast checks the names that AfterQueue or AfterCursor was given, any of which may be empty.
func checkLast(last cursors.ID) error {
	topic, queue := last.Queue.Split()
	for _, name := range []string{topic, queue, last.Group} {
		if err := limits.Prefix(name); err != nil {
			return err
		}
	}
	return nil
}

// Topics yields in order the names of the topics that have a queue. It takes [Prefix], [AfterName]
// and [Limit].
func (s *Store) Topics(ctx context.Context, filters ...Filter) iter.Seq2[string, error] {
	return listing(filters, nameFilters, func(sel *selection, visit func(string, error) bool) error {
		return s.engine().Topics(ctx, sel.prefix, sel.from(), func(topic string) bool { return visit(topic, nil) })
	})
}

// Queues describes a topic's queues in the order of their names. It takes [Prefix], [AfterName], [AfterQueue]
// and [Limit], and a page costs the same however many queues there are. With an empty topic it describes
// the queues of all topics: Prefix then narrows the topics, and AfterName is refused.
func (s *Store) Queues(ctx context.Context, topic string, filters ...Filter) iter.Seq2[QueueInfo, error] {
	const takes = nameFilters | afterQueueFilter
	return listing(filters, takes, func(sel *selection, visit func(QueueInfo, error) bool) error {
		prefix, from, err := sel.queueRange(topic)
		if err != nil {
			return err
		}
		if last := commitlog.QueueName(sel.last); last != "" {
			if err := checkLast(cursors.ID{Queue: last}); err != nil {
				return err
			}
			from = max(from, last+"\x01")
		}
		ctx := s.engine().Once(ctx)
		return s.engine().Queues(ctx, prefix, from, func(info viewset.Info) bool {
			return visit(queueInfoOf(ctx, s.engine(), info))
		})
	})
}

// Cursors describes a group's cursors, or with an empty group all groups', in the order of their
// queues and then of their groups. For a user's conversations by recency, see [Inbox.List].
//
// The topic and [Prefix] choose the queues as they do for [Store.Queues]. To page, give [Limit], and then
// [AfterCursor] with a page's last cursor. For one group in one topic, [AfterName] with its queue does the
// same; any other listing refuses that.
func (s *Store) Cursors(ctx context.Context, group, topic string, filters ...Filter) iter.Seq2[CursorInfo, error] {
	const takes = nameFilters | afterCursorFilter
	return listing(filters, takes, func(sel *selection, visit func(CursorInfo, error) bool) error {
		l, err := sel.cursorListing(group, topic)
		if err != nil {
			return err
		}
		return sel.listCursors(ctx, s.engine(), l, visit)
	})
}

func (s *selection) cursorListing(group, topic string) (cursors.Listing, error) {
	prefix, from, err := s.queueRange(topic)
	switch {
	case err != nil:
		return cursors.Listing{}, err
	case group != "":
		return cursors.OfGroup(group, prefix, from), limits.Name("group", group)
	case s.after != "": // a page may end among the cursors of one queue
		return cursors.Listing{}, errs.Invalidf("AfterName pages the cursors of one group, " +
			"so the listing has to name one; across groups, use AfterCursor")
	}
	return cursors.OnQueues(prefix, from), nil
}

// Cursors describes the cursors on the queue, in the order of their groups: who has seen what. It
// takes [Prefix] and [AfterName], which apply to the groups, [AfterCursor] and [Limit].
func (q *Queue) Cursors(ctx context.Context, filters ...Filter) iter.Seq2[CursorInfo, error] {
	const takes = nameFilters | afterCursorFilter
	return listing(filters, takes, func(sel *selection, visit func(CursorInfo, error) bool) error {
		if q.err != nil {
			return q.err
		}
		return sel.listCursors(ctx, q.engine, cursors.OnQueue(q.name, sel.prefix, sel.from()), visit)
	})
}

func (s *selection) listCursors(
	ctx context.Context, e *engine.Engine, l cursors.Listing, visit func(CursorInfo, error) bool,
) error {
	if s.last != "" {
		last := cursors.IDOf(s.last)
		if err := checkLast(last); err != nil {
			return err
		}
		l = l.After(last)
	}
	ctx = e.Once(ctx)
	return e.Cursors(ctx, l, func(c query.Cursor) bool { return visit(cursorInfoOf(ctx, e, c)) })
}
