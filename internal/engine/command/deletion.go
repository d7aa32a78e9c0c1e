package command

import (
	"fmt"
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/pending"
)

// A Deletion is what a caller asks to have deleted.
type Deletion struct {
	Kind DeletionKind
	// Scope is a queue. For a key or a lookup key it may also be a topic, or the start of topics' names.
	Scope    commitlog.QueueName
	Key      []byte
	Offset   commitlog.Offset // of a message in its queue, or among the scheduled ones
	StoredAt commitlog.Stamp  // of a scheduled message
	After    int              // how many of the command's records come before it
}

// A DeletionKind says what a Deletion names.
type DeletionKind uint8

// The kinds of Deletion.
const (
	DeleteOffset DeletionKind = iota + 1
	DeleteKey
	DeleteLookupKey
	DeleteQueue
	CancelScheduled
)

// WithMarks returns a command like c that has the marks of its deletions in their place. The marks come first, since
// they name only what the store has already. Each queue's drop comes where it was asked for, and the messages that a
// later deletion names die as they are added.
func (c *Command) WithMarks(marks []commitlog.Record) (*Command, error) {
	whole := &Command{Key: c.Key, Records: slices.Clip(marks)}
	names := indexDeletions(c.Deletions)
	deletions := c.Deletions
	for i := 0; ; i++ {
		for ; len(deletions) > 0 && deletions[0].After == i; deletions = deletions[1:] {
			if deletions[0].Kind == DeleteQueue {
				whole.Add(Drop(deletions[0].Scope), WriteOptions{})
			}
		}
		if i == len(c.Records) {
			return whole, nil
		}
		r, options := &c.Records[i], *c.optionsOf(i)
		named := names.spanFor(r)
		if named.first <= i && !options.Key.IsZero() {
			return nil, errRetryWouldDelete
		}
		options.Dies = named.last > i
		whole.Add(*r, options)
	}
}

var errRetryWouldDelete = errs.Invalidf("a message has a DedupeKey and follows a deletion that names it, " +
	"so a retry would delete it and not store it again; give the whole batch a key with SetDedupeKey instead")

// A deletionIndex has a command's deletions of keys, lookup keys and queues, by what they name.
type deletionIndex struct {
	spans        map[deletedName]deletionSpan
	scopeLengths []int // distinct
}

type deletedName struct {
	kind  DeletionKind
	scope commitlog.QueueName
	key   string
}

// A deletionSpan is the least and the greatest Deletion.After among some deletions.
type deletionSpan struct{ first, last int }

var noDeletions = deletionSpan{first: math.MaxInt, last: -1}

func (s deletionSpan) join(other deletionSpan) deletionSpan {
	return deletionSpan{min(s.first, other.first), max(s.last, other.last)}
}

func indexDeletions(deletions []Deletion) deletionIndex {
	x := deletionIndex{spans: map[deletedName]deletionSpan{}}
	for _, d := range deletions {
		if d.Kind != DeleteQueue && d.Key == nil {
			continue
		}
		name := deletedName{d.Kind, d.Scope, string(d.Key)}
		x.spans[name] = x.spanOf(name).join(deletionSpan{d.After, d.After})
		if !slices.Contains(x.scopeLengths, len(d.Scope)) {
			x.scopeLengths = append(x.scopeLengths, len(d.Scope))
		}
	}
	return x
}

func (x *deletionIndex) spanOf(name deletedName) deletionSpan {
	if span, found := x.spans[name]; found {
		return span
	}
	return noDeletions
}

// spanFor returns the span of the deletions that name a record.
func (x *deletionIndex) spanFor(r *commitlog.Record) deletionSpan {
	if r.Kind != commitlog.KindMessage {
		return noDeletions
	}
	span := x.spanOf(deletedName{kind: DeleteQueue, scope: r.Queue})
	for _, length := range x.scopeLengths {
		d := Deletion{Scope: r.Queue[:min(length, len(r.Queue))]}
		if !d.Reaches(r.Queue) {
			continue
		}
		if r.Key != nil {
			span = span.join(x.spanOf(deletedName{DeleteKey, d.Scope, string(r.Key)}))
		}
		for _, key := range r.LookupKeys {
			span = span.join(x.spanOf(deletedName{DeleteLookupKey, d.Scope, string(key)}))
		}
	}
	return span
}

// Reaches reports whether a queue lies in the deletion's scope.
func (d *Deletion) Reaches(queue commitlog.QueueName) bool {
	if _, name := d.Scope.Split(); name != "" {
		return queue == d.Scope
	}
	return d.Scope.Covers(queue)
}

// Names reports whether a message has the deletion's key or lookup key.
func (d *Deletion) Names(m *commitlog.Record) bool {
	if d.Kind == DeleteKey {
		return m.HasKey(d.Key)
	}
	return m.HasLookupKey(d.Key)
}

// killOwn kills the message that the batch has just added.
func (b *Batch) killOwn(added dedupe.Receipt) error {
	queue := added.Queue
	if added.Scheduled {
		queue = pending.Scheduled
	}
	return b.kill(queue, compaction.Ranges{{From: added.Offset, To: added.Offset + 1}})
}

// Cancel returns the mark that kills a scheduled message. The command fails with errs.NotFound if that has ended.
func Cancel(serial commitlog.Offset) commitlog.Record {
	mark := compaction.Ranges{{From: serial, To: serial + 1}}.Marks(commitlog.KindDead, pending.Scheduled)[0]
	mark.Envelope = cancelling
	return mark
}

// CancelNothing stands for Cancel of a message that is not scheduled. The refusal is left to the decision, since the
// command may turn out to be a duplicate of the one that has cancelled it.
func CancelNothing() commitlog.Record {
	const neverGiven = commitlog.EndOffset - 1
	return Cancel(neverGiven)
}

var errNotScheduled = fmt.Errorf("a scheduled message that the batch cancels: %w; "+
	"it may have been released or cancelled", errs.NotFound)

// KillLate returns the record that completes the plan of a deletion by key or lookup key in a queue or a topic. It
// kills the messages that have come since the plan's snapshot, so that the deletion takes effect at one instant: an
// append that depends on a deleted version either fails or is deleted too. With counts, each adds a receipt that is
// Deleted.
func KillLate(d *Deletion, snapshot commitlog.Position, counts bool) commitlog.Record {
	envelope := []byte{lateKill, byte(d.Kind), byte(flagIf(counts, 1))}
	return commitlog.Record{
		Kind: commitlog.KindDead, Queue: d.Scope, Offset: commitlog.Offset(snapshot), Key: d.Key, Envelope: envelope,
	}
}

func isLateKill(r *commitlog.Record) bool { return len(r.Envelope) == 3 && r.Envelope[0] == lateKill }

// killLate decides a record from KillLate.
func (b *Batch) killLate(r *commitlog.Record) error {
	d := Deletion{Kind: DeletionKind(r.Envelope[1]), Scope: r.Queue, Key: r.Key}
	snapshot, counts := commitlog.Position(r.Offset), r.Envelope[2] != 0
	q := indexfile.Query{Queue: r.Queue, Key: r.Key, LookupKeys: d.Kind == DeleteLookupKey, From: snapshot}
	horizons := Horizons{Views: b.Views, Topic: r.Queue.Topic()}
	return b.eachNewest(q, func(m *commitlog.Record) (bool, error) {
		if !d.Names(m) {
			return true, nil
		}
		if err := b.refuseLateVersion(&d, m); err != nil {
			return false, err
		}
		if m.KeyIsDedupeKey {
			if err := b.keepKey(m, &horizons); err != nil {
				return false, err
			}
		}
		if counts {
			b.Receipts = append(b.Receipts, dedupe.Receipt{Deleted: true})
		}
		return true, b.kill(m.Queue, compaction.Ranges{{From: m.Offset, To: m.Offset + 1}})
	})
}

// refuseLateVersion makes the deletion of a lookup key outdated if a late message has superseded others, since those
// have to go with it and may lack the lookup key.
func (b *Batch) refuseLateVersion(d *Deletion, m *commitlog.Record) error {
	if d.Kind != DeleteLookupKey || !b.Views.Settings.Compacts(m.Queue) {
		return nil
	}
	older := indexfile.Query{Queue: m.Queue, Key: m.Key, Below: m.Position}
	return b.newest(older, func(version *commitlog.Record) error {
		if d.Names(version) { // It is deleted in its own right, and so are those before it.
			return nil
		}
		return ErrOutdated
	})
}
