package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
)

// A follower is a search index that lives outside the store, and so through all of its crashes. It
// knows only its token and what it has received from the feed.
type follower struct {
	token  string
	mirror map[messageID]bool // false once its deletion has come

	// mayBeStale says that a crash has taken back writes since it last followed. Only then, or for a deletion whose
	// name has been erased, may its token be refused. If it is not, the follower has to be exactly right.
	mayBeStale bool
}

func idOf(m *commitlog.Record) messageID { return messageID{m.Queue, m.Offset, m.StoredAt} }

func (s *Sim) follow() error {
	f := &s.follower
	err := f.catchUp(s)
	if errors.Is(err, errs.StaleToken) && (f.mayBeStale || strings.Contains(err.Error(), "erased")) {
		s.StaleTokens++
		*f = follower{}
		err = f.catchUp(s)
	}
	if err != nil {
		return brokenIf(err, "follow")
	}
	f.mayBeStale = false
	live := map[messageID]bool{}
	for _, m := range s.history.current().Messages {
		live[idOf(m)] = true
		if !f.mirror[idOf(m)] {
			return broken{fmt.Errorf("the follower lacks %+q", fmt.Sprint(idOf(m)))}
		}
	}
	for id, alive := range f.mirror {
		if alive && !live[id] {
			return broken{fmt.Errorf("the follower has not received the deletion of %+q", fmt.Sprint(id))}
		}
	}
	return nil
}

func (f *follower) catchUp(s *Sim) (failure error) {
	store, feed := s.store, query.Feed{Deletions: true}
	if s.reader != nil && s.oneIn(2) {
		store = s.reader
	}
	token, err := query.ParseToken(f.token, store.ID())
	if err != nil {
		return err
	}
	if err := store.Resume(s.ctx, &feed, token); err != nil {
		return err
	}
	end, err := store.Snapshot(s.ctx)
	if err != nil {
		return err
	}
	for !feed.Reached(end) {
		err := store.Changes(s.ctx, &feed, func(c *query.Change) bool {
			f.token = c.Token.Text(store.ID())
			failure = f.take(c)
			s.Changes++
			return failure == nil && !s.oneIn(4)
		})
		if err = errors.Join(err, failure); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) take(c *query.Change) error {
	if f.mirror == nil {
		f.mirror = map[messageID]bool{}
	}
	if m := c.Message; m != nil {
		if _, seen := f.mirror[idOf(m)]; seen {
			return fmt.Errorf("the follower receives %+q twice", fmt.Sprint(idOf(m)))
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
