package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view/cursors"
)

// public returns the public API of an engine.
func public(e *engine.Engine) *braid.Store {
	store := new(braid.Store)
	engine.Bind(store, e)
	return store
}

// client returns the writer or, now and then, the read-only store beside it.
func (s *Sim) client() *braid.Store {
	if s.reader != nil && s.oneIn(2) {
		return public(s.reader)
	}
	return public(s.store)
}

func (s *Sim) markRead() error {
	id := cursors.ID{Group: pick(s.random, s.words.Groups...), Queue: pick(s.random, s.words.Queues...)}
	next := s.offsetIn(id.Queue)
	var c command.Command
	c.Add(command.Move(id, cursors.Value{Offset: next}), command.WriteOptions{Forward: true, Existing: true})
	return s.submit(&c, func() ([]dedupe.Receipt, error) {
		topic, queue := id.Queue.Split()
		return nil, public(s.store).Topic(topic).Inbox(id.Group).MarkRead(s.ctx, queue, braid.Offset(next))
	})
}

// syncMirror has one mirror ask for its inbox's changes. It may stop before it has caught up.
func (s *Sim) syncMirror() error {
	m := pick(s.random, s.mirrors[:1+s.random.IntN(len(s.mirrors))]...) // so that the last ones stay away for long
	if s.oneIn(25) {
		m.forget()
	}
	if m.token == "" && s.oneIn(3) {
		token, err := s.client().Token(s.ctx)
		m.restart(s.shown(), token, s.now())
		return brokenIf(err, "take a token")
	}
	return s.sync(m, pick(s.random, 1, 3, mostPages))
}

// sync gives a mirror so many pages of changes at most, and compares it with the store if it has caught up by then.
func (s *Sim) sync(m *mirror, pages int) error {
	caughtUp, err := s.takePages(m, pages)
	if err == nil && !caughtUp && pages == mostPages {
		err = errors.New("the mirror never catches up")
	}
	if err == nil && caughtUp {
		s.MirrorsCompared++
		m.catchUp(s.now())
		err = errors.Join(m.diff(s), s.checkList(m))
	}
	return brokenIf(err, fmt.Sprintf("the inbox of %q in %q", m.group, m.topic))
}

func (s *Sim) takePages(m *mirror, pages int) (caughtUp bool, _ error) {
	inbox := s.client().Topic(m.topic).Inbox(m.group)
	shown := s.shown()
	if m.token == "" {
		m.catchUp(s.now())
	}
	limit := pick(s.random, 1, 2, 5, 1000)
	for ; pages > 0 && !caughtUp; pages-- {
		changes, err := inbox.Changes(s.ctx, m.token, limit, braid.WithoutTags(m.withoutTags...))
		if err != nil {
			return false, err
		}
		if n := len(changes.List); n > limit || n < limit && !changes.CaughtUp {
			return false, fmt.Errorf("a call with the limit %d gives %d changes, and CaughtUp is %v", limit, n, changes.CaughtUp)
		}
		if caughtUp, err = s.takePage(m, &changes, shown); err != nil {
			return false, err
		}
	}
	return caughtUp, nil
}

// mostPages is more than a reader of changes ever needs to catch up.
const mostPages = 10_000

// takePage gives a mirror an answer's changes, or only the first few, and reports whether it has caught up.
func (s *Sim) takePage(m *mirror, changes *braid.Changes, shown *model.State) (caughtUp bool, _ error) {
	for i := range changes.List {
		c := &changes.List[i]
		s.record("  %s %s/%s#%d %v", c.Kind, c.Topic, c.Queue, c.Offset, c.Deleted)
		if c.Kind == braid.ChangeReset {
			if !m.excusesReset() {
				return false, errors.New("it resets a token that has to last")
			}
			s.Resets++
			m.restart(shown, c.Token(), s.now())
			return false, nil
		}
		if err := m.take(c, shown); err != nil {
			return false, fmt.Errorf("the change %s of %s/%s#%d: %w", c.Kind, c.Topic, c.Queue, c.Offset, err)
		}
		m.token = c.Token()
		m.lostWrites = false
		if s.oneIn(40) {
			return false, nil
		}
	}
	m.token = changes.Next
	m.lostWrites = false
	return changes.CaughtUp, nil
}

// checkList takes an inbox's list as an application does, a conversation at a time.
func (s *Sim) checkList(m *mirror) error {
	const mostUnread = 2
	inbox := s.client().Topic(m.topic).Inbox(m.group)
	want := s.shown().Inbox(m.group, m.topic, m.wants, func(r *commitlog.Record) bool { return r.Tag != "" })
	for i := range want {
		want[i].Unread = min(want[i].Unread, mostUnread)
	}
	tags := braid.WithoutTags(m.withoutTags...)
	unread := braid.Unread(braid.WithTags("red", "blue"), braid.Limit(mostUnread))
	var got []model.Conversation
	var last braid.Token
	for range len(want) + 1 {
		for c, err := range inbox.List(s.ctx, tags, unread, braid.EarlierThan(last), braid.Limit(1)) {
			if err != nil {
				return err
			}
			got = append(got, conversationOf(&c))
			last = c.Token()
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the list is %+q, want %+q", fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}

func conversationOf(c *braid.Conversation) model.Conversation {
	got := model.Conversation{
		Queue: commitlog.JoinName(c.Topic, c.Queue), Cursor: commitlog.Offset(c.Cursor), Unread: c.Unread, Last: model.NoLast,
	}
	if c.Last != nil {
		got.Last = commitlog.Offset(c.Last.Offset)
	}
	return got
}
