package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view/settings"
)

// offsetIn returns an offset that a queue has had, or one just past its end.
func (s *Sim) offsetIn(queue commitlog.QueueName) commitlog.Offset {
	return commitlog.Offset(s.random.Int64N(int64(s.history.current().Queues[queue].Next) + 2))
}

// deletionOfMessages returns the deletion of an offset, or that of a key or a lookup key in a queue, a topic or
// several.
func (s *Sim) deletionOfMessages() command.Deletion {
	queue := pick(s.random, s.words.Queues...)
	if s.oneIn(2) {
		return command.Deletion{Kind: command.DeleteOffset, Scope: queue, Offset: s.offsetIn(queue)}
	}
	return command.Deletion{
		Kind:  pick(s.random, command.DeleteKey, command.DeleteLookupKey),
		Scope: pick(s.random, queue, queue, commitlog.JoinName(queue.Topic(), ""), commitlog.QueueName(queue.Topic())),
		Key:   pick(s.random, s.words.Keys...),
	}
}

func (s *Sim) deleteSomething() error {
	c, err := s.store.Cleaner(s.ctx)
	if err != nil {
		return err
	}
	before := s.history.current()
	queue := pick(s.random, s.words.Queues...)
	offset := s.offsetIn(queue)
	kind := s.random.IntN(16)
	s.record("  kind %d in %q, offset %d", kind, queue, offset)
	switch {
	case kind == 0:
		return s.atomic(before.DropTopic(queue.Topic(), s.now()), func() error { return c.DropTopic(s.ctx, queue.Topic()) })
	case kind < 3:
		err = s.atomic(before.Drop(queue), func() error { return c.DropQueue(s.ctx, queue) })
	case kind < 6:
		err = s.atomic(before.DeleteBefore(queue, offset), func() error { return c.Trim(s.ctx, queue, offset) })
	default:
		err = s.deleteMessages(c, s.deletionOfMessages())
	}
	if err != nil {
		return err
	}
	return s.checkErasureAsked(before, isOriginal)
}

func (s *Sim) deleteMessages(c *cleaner.Cleaner, d command.Deletion) error {
	s.record("  %+q", fmt.Sprintf("%+v", d))
	next, want := s.history.current().DeleteCounting(model.DeletionOf(d), s.now())
	var n int64
	err := s.atomic(next, func() (err error) {
		switch d.Kind {
		case command.DeleteKey:
			n, err = c.DeleteKey(s.ctx, d.Scope, d.Key)
		case command.DeleteLookupKey:
			n, err = c.DeleteLookupKey(s.ctx, d.Scope, d.Key)
		default:
			n, err = c.DeleteAt(s.ctx, d.Scope, d.Offset)
		}
		return err
	})
	if err == nil && n != want {
		return broken{fmt.Errorf("the deletion counts %d messages, want %d", n, want)}
	}
	return err
}

// writeWithDeletions sends a batch that has deletions among its messages and moves.
func (s *Sim) writeWithDeletions() error {
	before := s.history.current()
	c := new(command.Command)
	if !s.oneIn(6) {
		c = s.mixture()
	}
	for range 1 + s.random.IntN(3) {
		d := s.deletionInBatch()
		d.After = s.random.IntN(len(c.Records) + 1)
		c.Deletions = append(c.Deletions, d)
	}
	slices.SortStableFunc(c.Deletions, func(a, b command.Deletion) int { return a.After - b.After })
	s.record("  %+q", fmt.Sprintf("%+v", c.Deletions))
	if err := s.send(c); err != nil {
		return err
	}
	return s.checkErasureAsked(before, isOriginal)
}

func (s *Sim) deletionInBatch() command.Deletion {
	scheduled := s.history.current().Scheduled
	switch n := s.random.IntN(8); {
	case n == 0:
		return command.Deletion{Kind: command.DeleteQueue, Scope: pick(s.random, s.words.Queues...)}
	case n < 3 && len(scheduled) > 0:
		m := pick(s.random, scheduled...)
		offset := max(m.Offset-pick[commitlog.Offset](s.random, 0, 0, 0, 1), 0) // which may have ended
		return command.Deletion{Kind: command.CancelScheduled, Scope: m.Queue, Offset: offset, StoredAt: m.StoredAt}
	}
	return s.deletionOfMessages()
}

// isOriginal reports whether a message is no dead letter. Those are erased by the setting of their originals' topic.
func isOriginal(m *commitlog.Record) bool {
	return !slices.ContainsFunc(m.Headers, func(h commitlog.Header) bool { return h.Key == "dead-letter.topic" })
}

// checkErasureAsked fails unless an erasure is under way, if a message that passes a test has gone since an earlier
// state from a topic with erase.on.delete.
func (s *Sim) checkErasureAsked(before *model.State, covered func(*commitlog.Record) bool) error {
	after := s.history.current()
	gone := before.Where(func(m *commitlog.Record) bool {
		erases, _ := before.Setting(m.Queue.Topic(), settings.EraseOnDelete)
		return erases == settings.True && covered(m) &&
			!slices.ContainsFunc(after.Messages, func(kept *commitlog.Record) bool { return idOf(kept) == idOf(m) })
	})
	if len(gone) == 0 {
		return nil
	}
	asked, err := cleaner.Erasing(s.ctx, &s.store.Runner)
	if err == nil && !asked {
		return broken{errors.New("erase.on.delete has asked for no erasure")}
	}
	return err
}
