package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A KeyListing is a reading of the keys that have a value in one queue of a compacted topic, in the order of their
// bytes. Runner.Keys moves it past each that it visits. Each call sees the store as it is then.
type KeyListing struct {
	Queue        commitlog.QueueName
	Prefix, From []byte // From is the listing's to change
	Expect       int    // how many the caller is likely to take

	done bool
}

// Done reports whether nothing is left to read.
func (l *KeyListing) Done() bool { return l.done }

// pass moves the listing past a key.
func (l *KeyListing) pass(key []byte) { l.From = append(append(l.From[:0], key...), 0) }

// Keys visits the last message of each key in a listing, until visit returns false.
func (r *Runner) Keys(ctx context.Context, l *KeyListing, visit Visit) error {
	for stopped := false; !stopped && !l.done; {
		var below commitlog.Position
		err := r.run(ctx, &below, func(s *session) (err error) {
			stopped, err = s.listKeys(l, visit)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// listKeys goes through one page of keys, and reports whether visit has stopped it. It leaves the page early at a
// message that has been cleaned away meanwhile.
func (s *session) listKeys(l *KeyListing, visit Visit) (stopped bool, _ error) {
	limit := min(max(l.Expect, firstNames), pageEntries)
	states, err := s.pageOfKeys(l, limit)
	if err != nil {
		return false, err
	}
	s.prefetchValues(l.Queue, states[:min(len(states), max(l.Expect, 1))])
	deleted := 0 // in a row
	for _, state := range states {
		if !state.IsValue() {
			deleted++
			l.pass(state.Key)
			continue
		}
		loaded, err := s.load(l.Queue, consumequeue.Entry{Location: state.Location, Offset: state.Offset})
		if !loaded {
			return false, err
		}
		if err := s.expand(); err != nil {
			return false, err
		}
		deleted = 0
		l.pass(state.Key)
		if !visit(&s.record) {
			return true, nil
		}
	}
	l.done = len(states) < limit
	if deleted < deletedBeforeSkip || l.done {
		return false, nil
	}
	return false, s.WithViews(s.ctx, func(views *viewset.Set) error {
		return views.SkipDeletedKeys(l.Queue, l.Prefix, states[len(states)-deleted].Key)
	})
}

// prefetchValues starts to bring in the messages of some keys, which lie anywhere in the log, so that the waits
// overlap.
func (s *session) prefetchValues(queue commitlog.QueueName, states []viewset.KeyState) {
	s.reader.Expect(queue)
	for i := range states {
		if state := &states[i]; state.IsValue() {
			s.reader.Prefetch(1, 1, func(int) commitlog.Location { return state.Location })
		}
	}
}

// pageOfKeys returns the states of a listing's next keys.
func (s *session) pageOfKeys(l *KeyListing, limit int) (states []viewset.KeyState, _ error) {
	step := func(views *viewset.Set, at readPoint) (lastMark commitlog.Position, err error) {
		if !views.Settings.Compacts(l.Queue) {
			return 0, errs.Invalidf("only a compacted topic lists its keys; set the cleanup.policy of topic %q to compact",
				l.Queue.Topic())
		}
		if err := views.CheckKeyOrder(l.Queue); err != nil {
			return 0, err
		}
		states, err = views.Without(at.expired).KeyStates(l.Queue, l.Prefix, l.From, limit, at.below)
		return max(lastMarkIn(views, l.Queue), views.KeyOrder.LastSkipped()), err
	}
	err := s.atOnePosition(s.ctx, l.Queue, s.below, step)
	return states, err
}
