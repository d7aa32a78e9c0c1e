package ops

import (
	"context"
	"fmt"
	"iter"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/suggest"
)

// suggestionCandidates is how far a listing is searched for what a mistyped name was meant to be.
const suggestionCandidates = 20_000

// CheckExists returns a warning if the store does not have a topic or a queue, and else nothing. That
// is no error, since a queue exists from its first message on, but it is often a misspelling.
type CheckExists struct{ Subject }

// Run implements Op.
func (op CheckExists) Run(ctx context.Context, s *braid.Store) (warning string, _ error) {
	if op.Topic == "" {
		return "", nil
	}
	for _, err := range op.Queues(ctx, s) {
		return "", err
	}
	for _, err := range op.scheduled(ctx, s) {
		return fmt.Sprintf("%s has only scheduled messages so far", op.Subject), err
	}
	limit := braid.Limit(suggestionCandidates)
	for _, err := range s.Queues(ctx, op.Topic) {
		hint := didYouMean(op.Queue, s.Queues(ctx, op.Topic, limit), func(q braid.QueueInfo) string { return q.Queue })
		return fmt.Sprintf("topic %q has no queue %q%s", op.Topic, op.Queue, hint), err
	}
	hint := didYouMean(op.Topic, s.Topics(ctx, limit), func(topic string) string { return topic })
	return fmt.Sprintf("there is no topic %q%s", op.Topic, hint), nil
}

// CheckGroup returns the warning for a group that has no cursor where one was looked for.
type CheckGroup struct{ Group string }

// Run implements Op.
func (op CheckGroup) Run(ctx context.Context, s *braid.Store) (warning string, _ error) {
	for _, err := range s.Cursors(ctx, op.Group, "") {
		return fmt.Sprintf("group %q has cursors, but none there", op.Group), err
	}
	cursors := s.Cursors(ctx, "", "", braid.Limit(suggestionCandidates))
	hint := didYouMean(op.Group, cursors, func(c braid.CursorInfo) string { return c.Group })
	return fmt.Sprintf("there is no group %q%s", op.Group, hint), nil
}

// didYouMean returns the end of a message that offers the name in a listing that is most like the
// one typed. It gives up quietly.
func didYouMean[T any](typed string, listing iter.Seq2[T, error], nameOf func(T) string) string {
	names := func(yield func(string) bool) {
		for item, err := range listing {
			if err != nil || !yield(nameOf(item)) {
				return
			}
		}
	}
	return suggest.DidYouMean("%q", typed, names)
}
