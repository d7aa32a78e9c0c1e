package query

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/pending"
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

// ParseScheduledID is ParseID for the ID of a scheduled message.
func ParseScheduledID(text string) (ID, error) {
	id, err := ParseID(text)
	if err == nil && !id.Scheduled {
		return ID{}, errs.Invalidf("%s is the ID of a message in a queue, and not of a scheduled one", id)
	}
	return id, err
}

func (id ID) notFound() error { return fmt.Errorf("message %s: %w", id, errs.NotFound) }

// Get visits the message with an ID, or fails with errs.NotFound.
func (r *Runner) Get(ctx context.Context, id ID, visit func(*commitlog.Record)) error {
	if id.Scheduled {
		return r.getReleased(ctx, id, visit)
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

// getReleased is Get for the ID that a message had while it was scheduled.
func (r *Runner) getReleased(ctx context.Context, id ID, visit func(*commitlog.Record)) error {
	key := pending.ReleaseKey(id.Offset, id.StoredAt)
	l := Lookup{Queue: indexfile.Released, Key: key, confirms: func(m *commitlog.Record) bool {
		return m.Kind == commitlog.KindMessage && m.Queue == id.Queue && bytes.Equal(m.Envelope, key)
	}}
	matched := false
	err := r.Lookup(ctx, &l, func(found *commitlog.Record) bool {
		matched = true
		visit(found)
		return false
	})
	if err != nil || matched {
		return err
	}
	return fmt.Errorf("%w: it is still scheduled, or has been cancelled or deleted", id.notFound())
}
