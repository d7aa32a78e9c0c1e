package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/model"
)

func (s *Sim) deleteSomething() error {
	c, err := s.store.Cleaner(s.ctx)
	if err != nil {
		return err
	}
	before := s.history.current()
	queue := pick(s.random, s.words.Queues...)
	key := pick(s.random, s.words.Keys...)
	offset := commitlog.Offset(s.random.Int64N(int64(before.Queues[queue].Next) + 2))
	scope := pick(s.random, queue, commitlog.JoinName(queue.Topic(), ""))
	kind := s.random.IntN(16)
	s.record("  kind %d in %q or %q, offset %d, key %q", kind, queue, scope, offset, key)
	counted := func(deletion model.Deletion, call func() (int64, error)) error {
		next, want := before.Delete(deletion)
		var n int64
		err := s.atomic(next, func() (err error) {
			n, err = call()
			return err
		})
		if err == nil && n != want {
			return broken{fmt.Errorf("the deletion counts %d messages, want %d", n, want)}
		}
		return err
	}
	switch {
	case kind == 0:
		return s.atomic(before.DropTopic(queue.Topic(), s.now()), func() error { return c.DropTopic(s.ctx, queue.Topic()) })
	case kind < 3:
		return s.atomic(before.Drop(queue), func() error { return c.DropQueue(s.ctx, queue) })
	case kind < 6:
		return s.atomic(before.DeleteBefore(queue, offset), func() error { return c.Trim(s.ctx, queue, offset) })
	case kind < 11:
		at := func(m *commitlog.Record) bool { return m.Queue == queue && m.Offset == offset }
		return counted(model.Deletion{Selects: at}, func() (int64, error) { return c.DeleteAt(s.ctx, queue, offset) })
	case kind < 14:
		keyed := func(m *commitlog.Record) bool { return model.Within(m, scope) && model.HasKey(m, key) }
		return counted(model.Deletion{Selects: keyed, Pending: true}, func() (int64, error) { return c.DeleteKey(s.ctx, scope, key) })
	}
	carries := func(m *commitlog.Record) bool { return model.Within(m, scope) && model.HasLookupKey(m, key) }
	return counted(model.Deletion{Selects: carries, Pending: true}, func() (int64, error) { return c.DeleteLookupKey(s.ctx, scope, key) })
}

// deadLetter copies a message to the queue of the same name in the other topic, as a group does that fails on it.
func (s *Sim) deadLetter() error {
	const first, second commitlog.QueueName = "t\x00a", "t2\x00a"
	originals := s.history.current().Where(func(m *commitlog.Record) bool { return m.Queue == first || m.Queue == second })
	if s.sheds || len(originals) == 0 || !slices.Contains(s.words.Queues, second) {
		return nil
	}
	m := pick(s.random, originals...)
	letter := commitlog.Record{
		Kind: commitlog.KindMessage, Queue: first, Key: m.Key, LookupKeys: m.LookupKeys, Tag: m.Tag, Body: m.Body, Time: m.Time, OwnTime: true,
		Headers: slices.Concat(m.Headers, model.DeadLetterHeaders(m)),
	}
	if m.Queue == first {
		letter.Queue = second
	}
	return s.send(&command.Command{Records: []commitlog.Record{letter}})
}

func (s *Sim) seenAt(m *commitlog.Record) commitlog.Stamp {
	if at, seen := s.firstSeen[idOf(m)]; seen {
		return at
	}
	return commitlog.Never
}

// beginCleaning describes a cleaning that is about to run.
func (s *Sim) beginCleaning() *model.Cleaning {
	before := s.history.current()
	see := func(m *commitlog.Record) { s.firstSeen[idOf(m)] = min(s.seenAt(m), s.now()) }
	for _, m := range before.Messages {
		see(m)
	}
	for _, r := range before.Receipts {
		see(r.Identity())
	}
	return &model.Cleaning{Before: before, Now: s.now(), FirstSeen: s.seenAt}
}

// clean runs the cleaner, and checks what it has done. If it is thorough, what it has left too.
func (s *Sim) clean(thorough, erases bool, call func(*cleaner.Cleaner) error) error {
	c, err := s.store.Cleaner(s.ctx)
	if err != nil {
		return err
	}
	cleaning := s.beginCleaning()
	cleaning.Erases = erases
	failure := call(c)
	if s.faults.crash != nil {
		s.CleaningCrashes++
	}
	after, err := model.Observe(s.ctx, s.store, &s.words)
	if err == nil {
		err = cleaning.Permits(after)
	}
	if err == nil && failure == nil && thorough {
		err = cleaning.Finished(after)
	}
	if err != nil {
		return brokenIf(err, "after cleaning")
	}
	s.history.attempt(step{state: after, cleaning: cleaning})
	if !errors.Is(failure, errs.WriteFailed) {
		_ = s.acknowledges(nil) // whatever stopped it, the marks that it wrote were acknowledged
	}
	return failure
}

func (s *Sim) round() error {
	resumes, err := cleaner.Erasing(s.ctx, &s.store.Runner)
	if err != nil {
		return err
	}
	return s.clean(false, resumes, func(c *cleaner.Cleaner) error {
		_, err := c.Round(s.ctx, s.oneIn(5))
		return err
	})
}

func (s *Sim) expire() error {
	return s.clean(false, false, func(c *cleaner.Cleaner) error {
		_, err := c.Expire(s.ctx)
		return err
	})
}

func (s *Sim) expireAtClose() error {
	return s.clean(false, false, func(c *cleaner.Cleaner) error { return c.ExpireAtClose(s.ctx) })
}

// sort takes a step of the background's sorting, which may change no answer.
func (s *Sim) sort() error {
	return s.clean(false, false, func(c *cleaner.Cleaner) error {
		_, err := c.Sort(s.ctx)
		return err
	})
}

func (s *Sim) compact() error {
	return s.clean(true, false, func(c *cleaner.Cleaner) error { return c.Compact(s.ctx, "") })
}

func (s *Sim) erase() error {
	err := s.clean(true, true, func(c *cleaner.Cleaner) error { return c.Erase(s.ctx) })
	if err != nil || s.disk == nil {
		return err
	}
	s.Erasures++
	if found := s.survivors(s.history.current()); len(found) > 0 {
		return broken{fmt.Errorf("after an erasure, %s", found)}
	}
	return brokenIf(s.checkNamesErased(), "after an erasure")
}
