package command

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"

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

// A horizon says that a dedupe key has expired for good, if its record precedes a position and its window began in a
// span of time. The position keeps a clock that has run ahead from ending later keys.
type horizon struct {
	position commitlog.Position
	from     commitlog.Stamp // the span's start: the time of a leap of the clock, or else unbounded
	time     commitlog.Stamp // the first time past the span
}

// A horizon is stored as an internal queue that holds only a stub. The name ends in the position, and then in the
// span's start if it has one. The stub's offset is the time.
const (
	horizonQueues = commitlog.InternalPrefix + "dedupe horizons\x00"
	prefixBytes   = len(horizonQueues) + 2*len(dedupe.Key{})

	unbounded = commitlog.Stamp(math.MinInt64)
	// The bounds of a horizon's time, which has to be a stub's offset.
	noneExpired = commitlog.Stamp(1)
	allExpired  = commitlog.Never - 1
)

// includes reports whether a horizon ends all keys that an earlier one does.
func (h horizon) includes(earlier horizon) bool {
	return h.from <= earlier.from && earlier.time <= h.time
}

// horizonPrefix returns the start of the names of a scope's horizons. It has a digest of the topic's name, which an
// erasure may have to remove.
func horizonPrefix(scope string) commitlog.QueueName {
	digest := dedupe.InQueue(commitlog.JoinName(scope, ""), "")
	return horizonQueues + commitlog.QueueName(hex.EncodeToString(digest[:]))
}

// mark returns the stub that stores the horizon under a prefix, or the drop that deletes it.
func (h horizon) mark(kind commitlog.Kind, prefix commitlog.QueueName) commitlog.Record {
	fields := binary.BigEndian.AppendUint64(nil, uint64(h.position))
	if h.from != unbounded {
		fields = binary.BigEndian.AppendUint64(fields, uint64(h.from))
	}
	queue := prefix + commitlog.QueueName(hex.EncodeToString(fields))
	return commitlog.Record{Kind: kind, Queue: queue, Offset: commitlog.Offset(h.time)}
}

// parseHorizon is the inverse of mark, given the queue and its next offset.
func parseHorizon(queue commitlog.QueueName, next commitlog.Offset) (h horizon, prefix commitlog.QueueName, _ error) {
	const fieldBytes = 8
	prefix = queue[:min(prefixBytes, len(queue))]
	fields, err := hex.DecodeString(string(queue[len(prefix):]))
	if err != nil || len(fields) != fieldBytes && len(fields) != 2*fieldBytes {
		return h, "", fmt.Errorf("%w: %q is not the name of a dedupe horizon", errs.Damaged, queue)
	}
	h = horizon{commitlog.Position(binary.BigEndian.Uint64(fields)), unbounded, commitlog.Stamp(next)}
	if len(fields) > fieldBytes {
		h.from = commitlog.Stamp(binary.BigEndian.Uint64(fields[fieldBytes:]))
	}
	return h, prefix, nil
}

// readHorizons returns the horizons whose names start with a prefix, by the prefixes of their scopes.
func readHorizons(views *viewset.Set, prefix commitlog.QueueName) (map[commitlog.QueueName][]horizon, error) {
	var found map[commitlog.QueueName][]horizon
	err := views.EachQueue(prefix, func(queue commitlog.QueueName) error {
		info, _, err := views.Info(queue, consumequeue.Unbounded)
		if err != nil || !info.Exists {
			return err
		}
		h, scope, err := parseHorizon(queue, info.Next)
		if err != nil {
			return err
		}
		put(&found, scope, append(found[scope], h))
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
	covers := func(h horizon) bool { return m.Position < h.position && h.from <= since && since < h.time }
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
	if !given || b.format1 {
		return nil
	}
	scope := r.Queue.Topic()
	prefix := horizonPrefix(scope)
	if slices.ContainsFunc(c.Records, func(other commitlog.Record) bool { return other.Queue == prefix }) {
		return nil // The topic is being deleted.
	}
	var added []horizon
	if old := s.Get(scope, settings.DedupeWindowMs); window > old {
		added = b.expiredUnder(old)
	}
	if scope == "" {
		return b.addStoreHorizons(added)
	}
	return b.addTopicHorizons(scope, added)
}

// expiredUnder returns the horizons that cover just the keys that are past a window now. During a hold there may be
// two, since the keys from after the leap expire while older ones are held.
func (b *Batch) expiredUnder(window settings.Value) (horizons []horizon) {
	if window == 0 {
		return []horizon{{b.Applied, unbounded, allExpired}}
	}
	if time := b.clock.Expiry.Add(-window.Duration()) + 1; time > noneExpired {
		horizons = append(horizons, horizon{b.Applied, unbounded, time})
	}
	leap := b.clock.LeaptTo
	if time := b.clock.Now.Add(-window.Duration()) + 1; leap != 0 && time > max(leap, noneExpired) {
		horizons = append(horizons, horizon{b.Applied, leap, time})
	}
	return horizons
}

// addStoreHorizons gives horizons to the store, and to the topics that have the store's window but not its horizons.
func (b *Batch) addStoreHorizons(added []horizon) error {
	if len(added) == 0 {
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
		if err := b.addHorizons(prefix, added, scopes[prefix]); err != nil {
			return err
		}
	}
	return nil
}

// addTopicHorizons gives horizons, perhaps none, to a topic whose window is being set or reset.
func (b *Batch) addTopicHorizons(topic string, added []horizon) error {
	own, err := horizonsOf(b.Views, topic)
	if err != nil {
		return err
	}
	store, err := horizonsOf(b.Views, "")
	if err != nil {
		return err
	}
	prefix := horizonPrefix(topic)
	switch {
	case len(own) > 0, len(store) == 0:
	case !b.Views.Settings.HasOwn(topic, settings.DedupeWindowMs):
		if err := b.markHorizons(commitlog.KindStub, prefix, store); err != nil {
			return err
		}
	case len(added) == 0:
		// This covers no key. It keeps the store's horizons from applying to the time when the topic had its own window.
		added = []horizon{{b.Applied, unbounded, noneExpired}}
	}
	return b.addHorizons(prefix, added, own)
}

// addHorizons stores horizons at the batch's own position, and drops those of a scope's earlier ones that they include.
func (b *Batch) addHorizons(prefix commitlog.QueueName, added, earlier []horizon) error {
	for _, h := range added {
		// The position makes the queue a new one. It need not be loaded, nor could a rehearsal know its name.
		b.Records = append(b.Records, h.mark(commitlog.KindStub, prefix))
	}
	stays := func(e horizon) bool {
		return !slices.ContainsFunc(added, func(h horizon) bool { return h.includes(e) })
	}
	return b.markHorizons(commitlog.KindDrop, prefix, slices.DeleteFunc(earlier, stays))
}
