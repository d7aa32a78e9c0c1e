package viewset

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/keyorder"
)

// CheckKeyOrder fails with view.ErrIncomplete if the order of keys lacks a live message of a queue in a compacted
// topic.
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
	Key              []byte
	keyorder.Version // the last that is alive; its position is zero if there is none
}

// KeyStates returns the states, by the messages below a position, of the keys that keyorder.View.EachKey visits.
func (u Unexpired) KeyStates(
	queue commitlog.QueueName, prefix, from []byte, limit int, below commitlog.Position,
) ([]KeyState, error) {
	const usualKeyBytes = 32
	states := make([]KeyState, 0, limit)
	keys := make([]byte, 0, limit*usualKeyBytes)
	err := u.set.Marks.With(queue, func(c *compaction.Iterator) error {
		c.Exclude(u.expired)
		return u.set.KeyOrder.EachKey(queue, prefix, from, limit, func(key []byte, versions *keyorder.Versions) error {
			if len(key) > cap(keys)-len(keys) {
				keys = make([]byte, 0, max(len(key), cap(keys)))
			}
			keys = append(keys, key...)
			states = append(states, KeyState{Key: keys[len(keys)-len(key):]})
			state := &states[len(states)-1]
			return versions.Each(func(v keyorder.Version) (bool, error) { return state.take(c, v, below) })
		})
	})
	return states, err
}

// take is given a key's versions, newest first, and reports whether it needs the next.
func (state *KeyState) take(
	c *compaction.Iterator, version keyorder.Version, below commitlog.Position,
) (more bool, _ error) {
	if version.Position >= below {
		return true, nil
	}
	at, err := c.At(version.Offset)
	if err != nil || at.Dead {
		return at.From > 0, err // Nothing older is alive once the dead reach the queue's start.
	}
	state.Version = version
	return false, nil
}

// currentKeyState returns a key's state by all that has been applied.
func (s *Set) currentKeyState(queue commitlog.QueueName, key []byte) (state KeyState, err error) {
	err = s.Marks.With(queue, func(c *compaction.Iterator) error {
		return s.KeyOrder.EachVersion(queue, key, func(v keyorder.Version) (bool, error) {
			return state.take(c, v, consumequeue.Unbounded)
		})
	})
	return state, err
}

// SkipDeletedKeys makes later listings of a queue's keys skip those from one on that have no value, up to the first
// that has. In a compacted topic, only a new message gives such a key a value again.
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
