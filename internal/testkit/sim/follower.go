package sim

import (
	"errors"
	"fmt"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
)

// A follower is a search index that lives outside the store, and so through all of its crashes. It
// knows only its token and what it has received from the feed.
type follower struct {
	token    braid.Token
	messages copies

	// mayBeStale says that a crash has taken back writes since it last followed. Only then, or for a deletion whose
	// name has been erased, may its token be refused. If it is not, the follower has to be exactly right.
	mayBeStale bool
}

func (s *Sim) follow() error {
	f := &s.follower
	err := f.catchUp(s)
	if errors.Is(err, braid.ErrStaleToken) && (f.mayBeStale || strings.Contains(err.Error(), "erased")) {
		s.StaleTokens++
		*f = follower{messages: copies{}}
		err = f.catchUp(s)
	}
	if err == nil {
		f.mayBeStale = false
		err = s.diffCopies(f.messages, func(*commitlog.Record) bool { return true })
	}
	return brokenIf(err, "follow")
}

func (f *follower) catchUp(s *Sim) error {
	all := s.client().TopicPrefix("")
	shown := s.shown()
	for range mostPages {
		changes, err := all.Changes(s.ctx, f.token, pick(s.random, 1, 4, 1000), braid.WithDeletions())
		if err != nil {
			return err
		}
		for i := range changes.List {
			c := &changes.List[i]
			s.Changes++
			if c.Kind == braid.ChangeDeleted {
				f.messages.delete(c)
			} else if err := f.messages.add(c, shown); err != nil {
				return fmt.Errorf("%s/%s#%d: %w", c.Topic, c.Queue, c.Offset, err)
			}
		}
		f.token = changes.Next
		if changes.CaughtUp {
			return nil
		}
	}
	return errors.New("the follower never catches up")
}
