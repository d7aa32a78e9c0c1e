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

// deadLetter copies a message to the queue of the same name in the other topic, as a group does that fails on it.
func (s *Sim) deadLetter() error {
	const first, second commitlog.QueueName = "t\x00a", "t2\x00a"
	originals := s.history.current().Where(func(m *commitlog.Record) bool { return m.Queue == first || m.Queue == second })
	if s.sheds || s.idles || len(originals) == 0 || !slices.Contains(s.words.Queues, second) {
		return nil
	}
	m := pick(s.random, originals...)
	letter := commitlog.Record{
		Kind: commitlog.KindMessage, Queue: first, Key: m.Key, LookupKeys: m.LookupKeys, Tag: m.Tag, Body: m.Body, Time: m.Time, OwnTime: true,
		Expires: m.Expires,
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

// noteUnused notes the time for each queue's next offset in a state.
func (s *Sim) noteUnused(state *model.State) {
	for name, q := range state.Queues {
		s.unusedSince[queueEnd{name, q.Next}] = min(s.unusedAt(name, q.Next), s.now())
	}
}

func (s *Sim) unusedAt(queue commitlog.QueueName, next commitlog.Offset) commitlog.Stamp {
	if at, seen := s.unusedSince[queueEnd{queue, next}]; seen {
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
	return &model.Cleaning{
		Before: before, Now: s.now(), FirstSeen: s.seenAt, UnusedSince: s.unusedAt, Collides: s.collides,
	}
}

// A duty returns what a cleaning that has run to its end should have removed, or nil.
type duty func(c *model.Cleaning, after *model.State) error

// clean runs the cleaner, and checks what it has done. If it has a duty, what it has left too.
func (s *Sim) clean(left duty, erases bool, call func(*cleaner.Cleaner) error) error {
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
	if err == nil && failure == nil && left != nil {
		err = left(cleaning, after)
	}
	if err != nil {
		return brokenIf(err, "after cleaning")
	}
	s.attempt(step{state: after, cleaning: cleaning})
	for name, q := range after.Queues {
		if q.Listed != cleaning.Before.Queues[name].Listed {
			s.IdleQueues++
		}
	}
	for _, m := range s.mirrors {
		// An erasure keeps only a hash of who has left, so with equal hashes anybody's leave counts.
		m.erased = m.erased || erases && (len(m.leaves) > 0 || s.collides)
	}
	if !errors.Is(failure, errs.WriteFailed) {
		_ = s.acknowledges(nil) // whatever stopped it, the marks that it wrote were acknowledged
	}
	if failure != nil || left == nil || erases {
		return failure
	}
	return s.checkErasureAsked(cleaning.Before, func(m *commitlog.Record) bool { return m.HasExpired(s.now()) })
}

func (s *Sim) round() error {
	resumes, err := cleaner.Erasing(s.ctx, &s.store.Runner)
	if err != nil {
		return err
	}
	before := s.history.current()
	err = s.clean((*model.Cleaning).ExpiredLeft, resumes, func(c *cleaner.Cleaner) error {
		_, err := c.Round(s.ctx, s.oneIn(5))
		return err
	})
	if err != nil || !resumes {
		return err
	}
	return s.checkErased(before)
}

func (s *Sim) expire() error {
	return s.clean((*model.Cleaning).ExpiredLeft, false, func(c *cleaner.Cleaner) error {
		_, err := c.Expire(s.ctx)
		return err
	})
}

// cleanAsAStartedStore does what such a store would do by itself, so that the model knows of it. It expires as it closes, and
// takes up an unfinished erasure as it opens.
func (s *Sim) cleanAsAStartedStore() error {
	if err := s.expireAtClose(); err != nil {
		return err
	}
	erasing, err := cleaner.Erasing(s.ctx, &s.store.Runner)
	if err != nil || !erasing {
		return err
	}
	return s.round()
}

func (s *Sim) expireAtClose() error {
	return s.clean(nil, false, func(c *cleaner.Cleaner) error { return c.ExpireAtClose(s.ctx) })
}

// sort takes a step of the background's sorting, which may change no answer.
func (s *Sim) sort() error {
	return s.clean(nil, false, func(c *cleaner.Cleaner) error {
		_, err := c.Sort(s.ctx)
		return err
	})
}

func (s *Sim) compact() error {
	return s.clean((*model.Cleaning).Finished, false, func(c *cleaner.Cleaner) error { return c.Compact(s.ctx, "") })
}

func (s *Sim) erase() error {
	before := s.history.current()
	err := s.clean((*model.Cleaning).Finished, true, func(c *cleaner.Cleaner) error { return c.Erase(s.ctx) })
	if err != nil {
		return err
	}
	return s.checkErased(before)
}

// checkErased checks the files after an erasure that has begun in some state.
func (s *Sim) checkErased(before *model.State) error {
	if s.disk == nil {
		return nil
	}
	s.Erasures++
	if found := s.survivors(s.history.current()); len(found) > 0 {
		return broken{fmt.Errorf("after an erasure, %s", found)}
	}
	return brokenIf(s.checkNamesErased(before), "after an erasure")
}
