package command

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// No mark ends the window of a message that stands for its own receipt, and that of a receipt only some time later. A
// longer window would bring those keys back. The batch that lengthens one therefore records which keys had expired, as
// a horizon.
//
// A scope is a topic or, if that is empty, the store. A topic follows the store's horizons until it has a window or a
// horizon of its own. Then it takes copies of them, and gets each later one that applies to it.

// A horizon says that a dedupe key has expired for good, if its record precedes both a position and a time. The
// position keeps a clock that has run ahead from ending later keys.
type horizon struct {
	position commitlog.Position
	time     commitlog.Stamp
}

// A horizon is stored as an internal queue that holds only a stub. The name ends in the position, and the stub's
// offset is the time.
const (
	horizonQueues  = commitlog.InternalPrefix + "dedupe horizons\x00"
	positionDigits = 16
	// The bounds of a horizon's time, which has to be a stub's offset.
	noneExpired = commitlog.Stamp(1)
	allExpired  = commitlog.Never - 1
)

// horizonPrefix returns the start of the names of a scope's horizons. It has a digest of the topic's name, which an
// erasure may have to remove.
func horizonPrefix(scope string) commitlog.QueueName {
	digest := dedupe.InQueue(commitlog.JoinName(scope, ""), "")
	return horizonQueues + commitlog.QueueName(hex.EncodeToString(digest[:]))
}

// mark returns the stub that stores the horizon under a prefix, or the drop that deletes it.
func (h horizon) mark(kind commitlog.Kind, prefix commitlog.QueueName) commitlog.Record {
	queue := prefix + commitlog.QueueName(fmt.Sprintf("%0*x", positionDigits, int64(h.position)))
	return commitlog.Record{Kind: kind, Queue: queue, Offset: commitlog.Offset(h.time)}
}

// readHorizons returns the horizons whose names start with a prefix, by the prefixes of their scopes.
func readHorizons(views *viewset.Set, prefix commitlog.QueueName) (map[commitlog.QueueName][]horizon, error) {
	var found map[commitlog.QueueName][]horizon
	err := views.EachQueue(prefix, func(queue commitlog.QueueName) error {
		info, _, err := views.Info(queue, consumequeue.Unbounded)
		if err != nil || !info.Exists {
			return err
		}
		split := len(queue) - positionDigits // The name is at least as long as horizonQueues.
		position, err := strconv.ParseInt(string(queue[split:]), 16, 64)
		if err != nil {
			return fmt.Errorf("%w: the name of a dedupe horizon: %w", errs.Damaged, err)
		}
		h := horizon{commitlog.Position(position), commitlog.Stamp(info.Next)}
		put(&found, queue[:split], append(found[queue[:split]], h))
		return nil
	})
	return found, err
}

// horizonsOf returns the horizons that are stored for a scope.
func horizonsOf(views *viewset.Set, scope string) ([]horizon, error) {
	prefix := horizonPrefix(scope)
	found, err := readHorizons(views, prefix)
	return found[prefix], err
}

// Horizons tells which of one topic's dedupe keys expired before their window was lengthened. It reads the
// horizons once, and only if it needs them.
type Horizons struct {
	Views *viewset.Set
	Topic string

	read bool
	list []horizon
}

// Cover reports whether a horizon has ended the dedupe key of a receipt, or of a message that stands for its own.
func (h *Horizons) Cover(m *commitlog.Record) (covered bool, err error) {
	if m.Position > h.Views.Settings.Changed() { // Only a change of settings writes a horizon.
		return false, nil
	}
	if !h.read {
		h.list, err = horizonsOf(h.Views, h.Topic)
		if err == nil && len(h.list) == 0 && !h.Views.Settings.HasOwn(h.Topic, settings.DedupeWindowMs) {
			h.list, err = horizonsOf(h.Views, "")
		}
		h.read = err == nil
	}
	since := m.StoredAt
	if m.Queue.Internal() {
		since = dedupe.Since(m)
	}
	covers := func(h horizon) bool { return m.Position < h.position && since < h.time }
	return slices.ContainsFunc(h.list, covers), err
}

// DropHorizons returns the record that deletes a topic's horizons. A change of the topic's window in the same command
// writes none.
func DropHorizons(topic string) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindDrop, Queue: horizonPrefix(topic), Envelope: byPrefix}
}

// dropHorizons decides a record from DropHorizons.
func (b *Batch) dropHorizons(prefix commitlog.QueueName) error {
	found, err := readHorizons(b.Views, prefix)
	if err != nil {
		return err
	}
	return b.markHorizons(commitlog.KindDrop, prefix, found[prefix])
}

// markHorizons adds a stub or a drop for each of some horizons.
func (b *Batch) markHorizons(kind commitlog.Kind, prefix commitlog.QueueName, horizons []horizon) error {
	for _, h := range horizons {
		if err := b.addMark(h.mark(kind, prefix)); err != nil {
			return err
		}
	}
	return nil
}

// configure decides a settings record of a command, and adds the horizons that it calls for.
func (b *Batch) configure(c *Command, r *commitlog.Record) error {
	s := b.Views.Settings
	if !s.Changes(r) {
		return nil
	}
	b.Records = append(b.Records, *r)
	window, given := s.After(r, settings.DedupeWindowMs)
	if !given || c.Order != nil && c.Order.Format1 {
		return nil
	}
	scope := r.Queue.Topic()
	prefix := horizonPrefix(scope)
	if slices.ContainsFunc(c.Records, func(other commitlog.Record) bool { return other.Queue == prefix }) {
		return nil // The topic is being deleted.
	}
	h := horizon{b.Applied, noneExpired}
	if old := s.Get(scope, settings.DedupeWindowMs); window > old {
		h.time = expiredBefore(b.clock, old)
	}
	if scope == "" {
		return b.addStoreHorizon(h)
	}
	return b.addTopicHorizon(scope, h)
}

// expiredBefore returns the stored time before which every key is past a window.
func expiredBefore(clock Clock, window settings.Value) commitlog.Stamp {
	if window == 0 {
		return allExpired
	}
	return max(clock.Expiry.Add(-window.Duration())+1, noneExpired)
}

// addStoreHorizon gives a horizon to the store, and to the topics that have the store's window but not its horizons.
func (b *Batch) addStoreHorizon(h horizon) error {
	if h.time == noneExpired {
		return nil
	}
	scopes, err := readHorizons(b.Views, horizonQueues)
	if err != nil {
		return err
	}
	store := horizonPrefix("")
	put(&scopes, store, scopes[store]) // The store may have none yet.
	for _, topic := range b.Views.Settings.Topics() {
		if b.Views.Settings.HasOwn(topic, settings.DedupeWindowMs) {
			delete(scopes, horizonPrefix(topic))
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(scopes)) {
		if err := b.addHorizon(prefix, h, scopes[prefix]); err != nil {
			return err
		}
	}
	return nil
}

// addTopicHorizon gives a horizon to a topic whose window is being set or reset. One that covers no key is needed only
// to keep the store's horizons from applying to the time when the topic had its own window.
func (b *Batch) addTopicHorizon(topic string, h horizon) error {
	own, err := horizonsOf(b.Views, topic)
	if err != nil {
		return err
	}
	store, err := horizonsOf(b.Views, "")
	if err != nil {
		return err
	}
	prefix := horizonPrefix(topic)
	if len(own) == 0 && len(store) > 0 {
		if b.Views.Settings.HasOwn(topic, settings.DedupeWindowMs) {
			return b.addHorizon(prefix, h, nil)
		}
		if err := b.markHorizons(commitlog.KindStub, prefix, store); err != nil {
			return err
		}
	}
	if h.time == noneExpired {
		return nil
	}
	return b.addHorizon(prefix, h, own)
}

// addHorizon stores a horizon at the batch's own position, and drops those of a scope's earlier ones that it covers.
func (b *Batch) addHorizon(prefix commitlog.QueueName, h horizon, earlier []horizon) error {
	// The position makes the queue a new one. It need not be loaded, nor could a rehearsal know its name.
	b.Records = append(b.Records, h.mark(commitlog.KindStub, prefix))
	covered := slices.DeleteFunc(earlier, func(e horizon) bool { return e.time > h.time })
	return b.markHorizons(commitlog.KindDrop, prefix, covered)
}
