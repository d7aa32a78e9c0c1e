package braid

import (
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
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
)

// DedupeKey makes an append idempotent. If the queue has had this key within its topic's
// dedupe.window.ms, 24 hours by default, the append writes nothing and returns the first receipt,
// marked as a duplicate, even if that message has been deleted or cancelled. Only [Store.DeleteTopic]
// forgets keys early. The messages are not compared. A key is at most 32 KiB, and an empty one is none.
func DedupeKey(key string) AppendOption { return AppendOption{kind: dedupeOption, key: key} }

// ExpectNext makes an append fail with [ErrConflict] unless the message gets this offset. A
// [DedupeKey] is checked first, so a retry does not conflict with itself.
func ExpectNext(offset Offset) AppendOption { return AppendOption{kind: expectOption, offset: offset} }

// AtOffset gives a message an offset of the caller's choice, for bringing a queue in from elsewhere. It
// is [ExpectNext] that also takes any higher offset than the queue's next, and leaves a gap before it.
func AtOffset(offset Offset) AppendOption { return AppendOption{kind: offsetOption, offset: offset} }

// DeliverAt schedules a message: it joins its queue once, at t or soon after, and no query finds it
// before. Its receipt has [NoOffset], and an ID for [Store.CancelScheduled]. If the store is closed at t, the
// next Open for writing releases the message before it returns. Messages are released in the order of
// their times, and of their appends where those are equal. A time that has passed schedules it too,
// for release at once; only the zero time schedules nothing.
func DeliverAt(t time.Time) AppendOption { return AppendOption{kind: deliverOption, time: t} }

func termsOf(queue commitlog.QueueName, options []AppendOption) (t command.WriteOptions, err error) {
	for i := 0; i < len(options) && err == nil; i++ {
		switch o := &options[i]; o.kind {
		case dedupeOption:
			if t.Key, err = (dedupe.Key{}), limits.DedupeKey(o.key); o.key != "" {
				t.Key = dedupe.InQueue(queue, o.key)
			}
		case expectOption, offsetOption:
			t.Expect, t.Expects, t.Skips = commitlog.Offset(o.offset), true, o.kind == offsetOption
			err = o.offset.checkExact()
		case deliverOption:
			if t.Due, t.Scheduled = (commitlog.Time{}), !o.time.IsZero(); t.Scheduled {
				t.Due = commitlog.TimeOf(o.time)
				err = limits.Time(t.Due)
			}
		}
	}
	if t.Expects && t.Scheduled {
		err = errs.Invalidf("a scheduled message has no offset yet, so it cannot expect one")
	}
	return t, err
}
