package query

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/viewset"
)

// One of these starts every ID, and makes its text start with a letter.
const (
	messageID   = 1
	scheduledID = 2
)

var idEncoding = base64.RawURLEncoding.Strict()

// An ID names a message by what never changes about it, so it needs no index of its own and is the
// same in every copy of the store. The stored time keeps it from finding a different message: one at
// the same offset in another store, or one that took the offset of a message lost before its sync.
type ID struct {
	Queue    commitlog.QueueName
	Offset   commitlog.Offset
	StoredAt commitlog.Stamp
	// Scheduled makes it the ID of a message that is yet to join the queue. The Offset is then among
	// the scheduled messages.
	Scheduled bool
}

func (id ID) String() string {
	b := binary.LittleEndian.AppendUint64([]byte{messageID}, uint64(id.StoredAt))
	if id.Scheduled {
		b[0] = scheduledID
	}
	return idEncoding.EncodeToString(append(binary.AppendUvarint(b, uint64(id.Offset)), id.Queue...))
}

// ParseID is the inverse of ID.String.
func ParseID(text string) (ID, error) {
	const offsetAt = 1 + 8
	invalid := func() (ID, error) { return ID{}, errs.Invalidf("%.80q is not a message ID", text) }
	b, err := idEncoding.DecodeString(text)
	if err != nil || len(b) < offsetAt {
		return invalid()
	}
	offset, width := binary.Uvarint(b[offsetAt:])
	if width <= 0 || offset >= uint64(commitlog.EndOffset) {
		return invalid()
	}
	queue, err := limits.Queue(commitlog.QueueName(b[offsetAt+width:]).Split())
	if err != nil {
		return invalid()
	}
	id := ID{
		Queue:     queue,
		Offset:    commitlog.Offset(offset),
		StoredAt:  commitlog.Stamp(binary.LittleEndian.Uint64(b[1:])),
		Scheduled: b[0] == scheduledID,
	}
	if id.String() != text { // an ID has one spelling
		return invalid()
	}
	return id, nil
}

func (id ID) notFound() error { return fmt.Errorf("message %s: %w", id, errs.NotFound) }

// Get visits the message with an ID, or fails with errs.NotFound.
func (r *Runner) Get(ctx context.Context, id ID, visit func(*commitlog.Record)) error {
	if id.Scheduled {
		return fmt.Errorf("%w: the ID is that of a scheduled message, which gets another when it is released",
			id.notFound())
	}
	matched := false
	rng := Range{Queue: id.Queue, From: id.Offset, To: id.Offset + 1, Expect: 1}
	err := r.Read(ctx, &rng, func(found *commitlog.Record) bool {
		matched = found.StoredAt == id.StoredAt
		if matched {
			visit(found)
		}
		return false
	})
	if err != nil {
		return err
	}
	if !matched {
		return id.notFound()
	}
	return nil
}

// ResumeAfter makes a lookup go on after the message with an ID, even if that has died since. It fails with
// errs.NotFound if the ID cannot be from this store.
func (r *Runner) ResumeAfter(ctx context.Context, l *Lookup, id ID) error {
	var below commitlog.Position
	return r.run(ctx, &below, func(s *session) error {
		var next commitlog.Offset
		var entries []consumequeue.Entry // dead ones included
		err := s.WithViews(ctx, func(views *viewset.Set) (err error) {
			next, err = views.Queues.Next(id.Queue, below)
			if err != nil {
				return err
			}
			q := consumequeue.Query{Queue: id.Queue, From: id.Offset, To: id.Offset + 1, Below: below}
			entries, err = views.Queues.Find(&q, s.entries[:0:1])
			return err
		})
		if err != nil {
			return err
		}
		if id.Scheduled || id.Offset >= next {
			return id.notFound()
		}
		if len(entries) == 0 {
			l.olderThan = &id
			return nil
		}
		err = s.reader.Read(entries[0].Location, &s.record)
		switch {
		case errors.Is(err, commitlog.ErrGone):
		case err != nil:
			return err
		case s.record.Kind != commitlog.KindMessage: // a stub, which only keeps the queue's next offset
			l.olderThan = &id
			return nil
		case s.record.StoredAt != id.StoredAt:
			return id.notFound()
		}
		l.Below = entries[0].Position
		return nil
	})
}

// follows reports whether the ID's message may have been appended after a record. It serves once cleaning has
// removed the message's position from the log and the indexes. Across queues it goes by stored time, and lets a tie
// through: a page may then repeat a message, but not lose it.
func (id *ID) follows(r *commitlog.Record) bool {
	if r.Queue == id.Queue {
		return r.Offset < id.Offset
	}
	return r.StoredAt <= id.StoredAt
}
