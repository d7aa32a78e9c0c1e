package sim

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/testkit/model"
)

// copies are the messages that a reader of changes has received. One is false once its deletion has come.
type copies map[messageID]bool

func idOf(m *commitlog.Record) messageID { return messageID{m.Queue, m.Offset, m.StoredAt} }

// add takes a message, which has to be new to the reader, and one that queries find.
func (c copies) add(m *braid.Change, shown *model.State) error {
	id := messageID{commitlog.JoinName(m.Topic, m.Queue), commitlog.Offset(m.Offset), commitlog.StampOf(m.StoredAt)}
	if _, seen := c[id]; seen {
		return errors.New("the message has come twice")
	}
	c[id] = true
	isIt := func(r *commitlog.Record) bool { return idOf(r) == id && bytes.Equal(r.Body, m.Body) }
	if !slices.ContainsFunc(shown.Messages, isIt) {
		return errors.New("the message is dead, has expired or has another body")
	}
	return nil
}

func (c copies) delete(deletion *braid.Change) {
	queue := commitlog.JoinName(deletion.Topic, deletion.Queue)
	for id := range c {
		covers := func(r braid.OffsetRange) bool {
			return r.First <= braid.Offset(id.offset) && braid.Offset(id.offset) <= r.Last
		}
		if id.queue == queue && slices.ContainsFunc(deletion.Deleted, covers) {
			c[id] = false
		}
	}
}

// shown returns what queries have to find now. A reader of changes steps over the rest, and so lacks those messages for
// good, even if the clock goes back before they are marked.
func (s *Sim) shown() *model.State {
	state := s.history.current()
	shown := state.At(s.now())
	for _, m := range state.Messages {
		if !slices.Contains(shown.Messages, m) {
			s.steppedOver[idOf(m)] = true
		}
	}
	return shown
}

// diffCopies returns a message that a reader is owed and lacks, or one that it has and the store has marked dead, or
// nil.
func (s *Sim) diffCopies(c copies, owed func(*commitlog.Record) bool) error {
	live := map[messageID]bool{}
	for _, m := range s.history.current().Messages {
		id := idOf(m)
		live[id] = true
		if owed(m) && !c[id] && !s.steppedOver[id] {
			return fmt.Errorf("the reader lacks %+q", fmt.Sprint(id))
		}
	}
	for id, alive := range c {
		if alive && !live[id] {
			return fmt.Errorf("the reader has not received the deletion of %+q", fmt.Sprint(id))
		}
	}
	return nil
}
