package braid

import (
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/limits"
)

// An AppendOption says how a message is to be stored. Of two of a kind, the later counts. The zero
// AppendOption changes nothing.
type AppendOption struct {
	_ [0]func() // not comparable, so that any kind of field can be added

	kind   optionKind
	key    string
	offset Offset
	time   time.Time
}

type optionKind uint8

const (
	dedupeOption optionKind = iota + 1
	expectOption
	offsetOption
	deliverOption
	absentOption
	latestOption
)

// DedupeKey makes an append idempotent. If the queue has had this key within its topic's
// dedupe.window.ms, 24 hours by default, the append writes nothing and returns the first receipt,
// marked as a duplicate, even if that message has been deleted or cancelled. Only [Store.DeleteTopic]
// forgets keys early. The messages are not compared. A key is at most 32 KiB, and an empty one is none.
//
// The window runs from the first append. Making it longer extends the keys that are in force, and brings back no key
// that has expired.
//
// # Cost
//
// A dedupe key that equals the message's Key is the cheapest, since the message then stands for its own receipt. Any
// other key adds a record of about 65 bytes, which holds a digest of the key, until the window has passed. So does the
// key of a scheduled message, and any key where retention.bytes, drop.oldest or a retention shorter than the window
// applies.
//
// Deleting messages that stand for their own receipts first writes the receipts that are still in force. On a full disk
// there is room for several thousand. A deletion or a policy that needs more fails with [ErrNoSpace], and forgets no
// key. To make room, delete fewer or older messages and compact, shorten the window, or delete the topic.
//
// # Damage
//
// If the message that stands for a receipt is damaged, an append with its key fails with [ErrDamaged] and writes
// nothing. Deleting the damaged message frees the key, so a retry then stores the message again. A key with a record of
// its own is answered from that record. If the record is damaged, the append fails until [Repair] has run or the topic
// is deleted. A repair that loses a message frees its key in either case.
//
// A cluster's node that would have to decide by a damaged record first replaces its store from another node. A deletion
// loses a key on all nodes if the message is damaged on the node where the deletion was called.
func DedupeKey(key string) AppendOption { return AppendOption{kind: dedupeOption, key: key} }

// ExpectNext makes an append fail with [ErrConflict] unless the message gets this offset. A
// [DedupeKey] is checked first, so a retry does not conflict with itself. In a batch, the earlier messages for the
// queue count. A deleted queue keeps its next offset. A scheduled or prepared message cannot have any condition.
func ExpectNext(offset Offset) AppendOption { return AppendOption{kind: expectOption, offset: offset} }

// ExpectAbsent makes an append fail with [ErrConflict] if the message's Key has a value in its queue, which is what
// [Queue.Latest] would return. It is an insert that cannot overwrite.
func ExpectAbsent() AppendOption { return AppendOption{kind: absentOption} }

// ExpectLatest makes an append fail with [ErrConflict] unless the last message with its Key in its queue is at this
// offset. So an edit neither overwrites another edit nor brings back a message that has been deleted or has expired.
// If an append is given both this option and [ExpectAbsent], the later of the two counts.
func ExpectLatest(offset Offset) AppendOption {
	return AppendOption{kind: latestOption, offset: offset}
}

// AtOffset gives a message an offset of the caller's choice, for bringing a queue in from elsewhere. It
// is [ExpectNext] that also takes any higher offset than the queue's next, and leaves a gap before it.
func AtOffset(offset Offset) AppendOption { return AppendOption{kind: offsetOption, offset: offset} }

// DeliverAt schedules a message: it joins its queue once, at t or soon after, and no query finds it
// before. Its receipt has [NoOffset], and an ID for [Store.CancelScheduled]. If the store is closed at t, the
// next Open for writing releases the message before it returns. Messages are released in the order of
// their times, and of their appends where those are equal. A time that has passed schedules it too,
// for release at once; only the zero time schedules nothing.
//
// The time may be as late as the year 9999. The message gets its offset and its stored time when it is released.
// Deleting its queue, topic, key or lookup key deletes it. A store at its store.max.bytes refuses to schedule a
// message, but releases the messages that it has accepted. A read-only store releases nothing.
func DeliverAt(t time.Time) AppendOption { return AppendOption{kind: deliverOption, time: t} }

// writeOptionsOf gathers and checks the options with which a message is appended.
func writeOptionsOf(m *commitlog.Record, options []AppendOption) (command.WriteOptions, error) {
	var w command.WriteOptions
	for i := range options {
		if err := options[i].applyTo(&w, m.Queue); err != nil {
			return command.WriteOptions{}, err
		}
	}
	switch {
	case w.Scheduled && w.Expects:
		return w, errs.Invalidf("a scheduled message has no offset yet, so it cannot expect one")
	case w.Scheduled && w.OnKey != command.AnyKey:
		return w, errs.Invalidf("a scheduled message joins its queue later, so it cannot have a condition on its key")
	case w.Scheduled && m.Expires != 0 && !w.Due.Before(m.Expires.Time()):
		return w, errs.Invalidf("the message would expire before it is delivered")
	case w.OnKey != command.AnyKey && m.Key == nil:
		return w, errs.Invalidf("ExpectAbsent and ExpectLatest need a message with a Key")
	}
	return w, nil
}

// applyTo sets the option in w, in place of any earlier one of its kind, and checks its value.
func (o *AppendOption) applyTo(w *command.WriteOptions, queue commitlog.QueueName) error {
	switch o.kind {
	case dedupeOption:
		w.SetKey(queue, o.key)
		return limits.DedupeKey(o.key)
	case expectOption, offsetOption:
		w.Expect = commitlog.Offset(o.offset)
		w.Expects = true
		w.Skips = o.kind == offsetOption
		return o.offset.checkExact()
	case absentOption:
		w.OnKey = command.KeyAbsent
		w.Latest = 0
	case latestOption:
		w.OnKey = command.KeyAt
		w.Latest = commitlog.Offset(o.offset)
		return o.offset.checkExact()
	case deliverOption:
		w.Due = commitlog.Time{}
		w.Scheduled = !o.time.IsZero()
		if w.Scheduled {
			w.Due = commitlog.TimeOf(o.time)
			return limits.Time(w.Due)
		}
	}
	return nil
}
