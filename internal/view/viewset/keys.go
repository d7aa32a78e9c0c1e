package viewset

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/keyorder"
)

// CheckKeyOrder fails with view.ErrIncomplete if the order of keys lacks a live message of a queue in a compacted topic.
func (s *Set) CheckKeyOrder(queue commitlog.QueueName) error {
	from, err := s.KeyOrder.CompleteFrom(queue.Topic())
	if err != nil || from == 0 {
		return err
	}
	var buf [1]consumequeue.Entry
	earlier, _, err := s.FindLive(Everything(queue, from), buf[:0])
	if err == nil && len(earlier) > 0 {
		return view.ErrIncomplete
	}
	return err
}

// A KeyState is what the order of keys says of one key.
type KeyState struct {
	keyorder.Version      // the last that is alive; its position is zero if there is none
	ChangedSince     bool // the key has a version past the position that was asked about
}

// KeyStates returns the states of some keys in a queue of a compacted topic, by the messages below a position.
func (u Unexpired) KeyStates(
	queue commitlog.QueueName, keys [][]byte, below commitlog.Position,
) (states []KeyState, err error) {
	states = make([]KeyState, len(keys))
	err = u.set.Marks.With(queue, func(c *compaction.Iterator) error {
		c.Exclude(u.expired)
		for i, key := range keys {
			if err := u.set.findKeyState(c, queue, key, below, &states[i]); err != nil {
				return err
			}
		}
		return nil
	})
	return states, err
}

func (s *Set) findKeyState(
	c *compaction.Iterator, queue commitlog.QueueName, key []byte, below commitlog.Position, state *KeyState,
) error {
	return s.KeyOrder.EachVersion(queue, key, func(version keyorder.Version) (more bool, _ error) {
		if version.Position >= below {
			state.ChangedSince = true
			return true, nil
		}
		at, err := c.At(version.Offset)
		if err != nil || at.Dead {
			return at.From > 0, err // Nothing older is alive once the dead reach the queue's start.
		}
		state.Version = version
		return false, nil
	})
}

// currentKeyState returns a key's state by all that has been applied.
func (s *Set) currentKeyState(queue commitlog.QueueName, key []byte) (state KeyState, err error) {
	err = s.Marks.With(queue, func(c *compaction.Iterator) error {
		return s.findKeyState(c, queue, key, consumequeue.Unbounded, &state)
	})
	return state, err
}

// SkipDeletedKeys makes later listings of a queue's keys skip those from one on that have no value, up to the first that
// has. In a compacted topic, only a new message gives such a key a value again.
func (s *Set) SkipDeletedKeys(queue commitlog.QueueName, prefix, from []byte) error {
	return s.KeyOrder.SkipDeleted(queue, prefix, from, func(key []byte) (keyorder.Version, error) {
		state, err := s.currentKeyState(queue, key)
		return state.Version, err
	})
}

// hasVersion reports whether a live message in a queue has a key, by all that has been applied.
func (s *Set) hasVersion(queue commitlog.QueueName, key []byte) (bool, error) {
	state, err := s.currentKeyState(queue, key)
	return state.Position != 0, err
}
