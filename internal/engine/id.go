package engine

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/limits"
)

// idVersion starts every ID, and makes its text start with a letter.
const idVersion = 1

var idEncoding = base64.RawURLEncoding.Strict()

// An ID names a message by what never changes about it, so it needs no index of its own and is the
// same in every copy of the store. The stored time keeps it from finding a stranger: a message at
// the same offset in another store, or one that took the offset of a message lost before its sync.
type ID struct {
	Queue    commitlog.QueueName
	Offset   commitlog.Offset
	StoredAt commitlog.Stamp
}

func (id ID) String() string {
	b := binary.LittleEndian.AppendUint64([]byte{idVersion}, uint64(id.StoredAt))
	return idEncoding.EncodeToString(append(binary.AppendUvarint(b, uint64(id.Offset)), id.Queue...))
}

// ParseID is the inverse of ID.String.
func ParseID(text string) (ID, error) {
	const offsetAt = 1 + 8
	invalid := func() (ID, error) { return ID{}, errs.Invalidf("%.80q is not a message ID", text) }
	b, err := idEncoding.DecodeString(text)
	if err != nil || len(b) < offsetAt || b[0] != idVersion {
		return invalid()
	}
	offset, width := binary.Uvarint(b[offsetAt:])
	if width <= 0 || offset >= uint64(End) {
		return invalid()
	}
	queue, err := limits.Queue(commitlog.QueueName(b[offsetAt+width:]).Split())
	if err != nil {
		return invalid()
	}
	return ID{queue, commitlog.Offset(offset), commitlog.Stamp(binary.LittleEndian.Uint64(b[1:]))}, nil
}

// Get visits the message with an ID, or fails with errs.NotFound.
func (e *Engine) Get(ctx context.Context, id ID, visit func(*commitlog.Record)) error {
	found := false
	r := Range{Queue: id.Queue, From: id.Offset, To: id.Offset + 1, Expect: 1}
	err := e.Read(ctx, &r, func(r *commitlog.Record) bool {
		if found = r.StoredAt == id.StoredAt; found {
			visit(r)
		}
		return false
	})
	if err == nil && !found {
		return fmt.Errorf("message %s: %w", id, errs.NotFound)
	}
	return err
}
