package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/testkit/model"
)

// client returns the public API of the writer or, now and then, of the read-only store beside it.
func (s *Sim) client() *braid.Store {
	store := new(braid.Store)
	engine.Bind(store, s.store)
	if s.reader != nil && s.oneIn(2) {
		engine.Bind(store, s.reader)
	}
	return store
}

// syncMirror has one mirror ask for its inbox's changes. It may stop before it has caught up.
func (s *Sim) syncMirror() error {
	m := pick(s.random, s.mirrors...)
	if s.oneIn(25) {
		m.forget()
	}
	return brokenIf(s.sync(m), fmt.Sprintf("the inbox of %q in %q", m.group, m.topic))
}

func (s *Sim) sync(m *mirror) error {
	store := s.client()
	inbox := store.Topic(m.topic).Inbox(m.group)
	shown := s.shown()
	if m.token == "" && s.oneIn(3) {
		token, err := store.Token(s.ctx)
		m.restart(shown, token, s.now())
		return err
	}
	if m.token == "" {
		m.catchUp(s.now())
	}
	limit := pick(s.random, 1, 2, 5, 1000)
	for range pick(s.random, 1, 3, mostPages, mostPages) {
		changes, err := inbox.Changes(s.ctx, m.token, limit, braid.WithoutTags(m.withoutTags...))
		if err != nil {
			return err
		}
		if len(changes.List) > limit || len(changes.List) == 0 && !changes.CaughtUp {
			return fmt.Errorf("a call with the limit %d gives %d changes, and has not caught up", limit, len(changes.List))
		}
		if caughtUp, err := s.takePage(m, &changes, shown); err != nil {
			return err
		} else if caughtUp {
			m.catchUp(s.now())
			s.MirrorsCompared++
			return errors.Join(m.diff(s), s.checkList(m, inbox, shown))
		}
	}
	return nil
}

// mostPages is more than a mirror ever needs to catch up.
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
func (s *Sim) checkList(m *mirror, inbox *braid.Inbox, shown *model.State) error {
	const mostUnread = 2
	want := shown.Inbox(m.group, m.topic, m.wants, func(r *commitlog.Record) bool { return r.Tag != "" })
	for i := range want {
		want[i].Unread = min(want[i].Unread, mostUnread)
	}
	unread := braid.Unread(braid.WithTags("red", "blue"), braid.Limit(mostUnread))
	var got []model.Conversation
	var last braid.Token
	for range len(want) + 1 {
		for c, err := range inbox.List(s.ctx, braid.WithoutTags(m.withoutTags...), unread, braid.EarlierThan(last), braid.Limit(1)) {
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
