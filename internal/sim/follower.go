package sim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/model"
	"github.com/braidlog/braid/internal/query"
)

// A follower is a search index that lives outside the store, and so through all of its crashes. It
// knows only its token and what the feed has told it.
type follower struct {
	token  string
	mirror map[messageID]bool // false once told of its death
	latest commitlog.Stamp    // that it has seen

	// shaken says that a power cut may have taken back writes that it has seen. It must then still miss
	// no message, as long as the clock is past those.
	shaken bool
	// passed is the messages that were dead, but not durably, when it was following. It may have passed over
	// them, and is not told if a power cut brings them back.
	passed map[messageID]bool
}

func idOf(m *model.Message) messageID { return messageID{m.Queue, m.Offset, m.StoredAt} }

// mindClock lets a shaken follower start again when the clock has gone back.
func (f *follower) mindClock(now commitlog.Stamp) {
	if f.shaken && now <= f.latest {
		*f = follower{}
	}
}

func (s *Sim) follow() error {
	f := &s.follower
	live := map[messageID]bool{}
	for _, m := range s.history.current().Messages {
		live[idOf(m)] = true
	}
	f.notePassed(s.history.steps[s.history.durable:], live)
	if err := f.catchUp(s); err != nil {
		return brokenIf(err, "follow")
	}
	for _, m := range s.history.current().Messages {
		if alive, told := f.mirror[idOf(m)]; !alive && (!f.shaken || !told && !f.passed[idOf(m)]) {
			return broken{fmt.Errorf("the follower lacks %+q", fmt.Sprint(idOf(m)))}
		}
	}
	for id, alive := range f.mirror {
		if alive && !live[id] && !f.shaken {
			return broken{fmt.Errorf("the follower has not been told of the death of %+q", fmt.Sprint(id))}
		}
	}
	if f.shaken {
		*f = follower{}
	}
	return nil
}

func (f *follower) notePassed(undurable []step, live map[messageID]bool) {
	if f.passed == nil {
		f.passed = map[messageID]bool{}
	}
	for _, step := range undurable {
		for _, m := range step.state.Messages {
			if !live[idOf(m)] {
				f.passed[idOf(m)] = true
			}
		}
	}
}

func (f *follower) catchUp(s *Sim) (failure error) {
	store, feed := s.store, query.Feed{Deletions: true}
	if s.reader != nil && s.oneIn(2) {
		store = s.reader
	}
	token, err := query.ParseToken(f.token, store.ID())
	if err == nil {
		err = store.Resume(s.ctx, &feed, token)
	}
	var end commitlog.Position
	if err == nil {
		end, err = store.Snapshot(s.ctx)
	}
	for err == nil && failure == nil && !feed.Reached(end) {
		err = store.Changes(s.ctx, &feed, func(c *query.Change) bool {
			f.token, f.latest, failure = c.Token.Text(store.ID()), max(f.latest, c.Token.SeenAt), f.take(c)
			s.Changes++
			return failure == nil && !s.oneIn(4)
		})
	}
	if err != nil {
		return err
	}
	return failure
}

func (f *follower) take(c *query.Change) error {
	if f.mirror == nil {
		f.mirror = map[messageID]bool{}
	}
	if m := c.Message; m != nil {
		if _, told := f.mirror[idOf(m)]; told {
			return fmt.Errorf("the follower is told of %+q twice", fmt.Sprint(idOf(m)))
		}
		f.mirror[idOf(m)] = true
	}
	for id := range maps.Keys(f.mirror) {
		if id.queue == c.Queue && slices.ContainsFunc(c.Dead, func(r compaction.Range) bool { return r.From <= id.offset && id.offset < r.To }) {
			f.mirror[id] = false
		}
	}
	return nil
}
