package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/limits"
)

// compare accounts for a message whose offset the store has passed.
func (s *sink) compare(ctx context.Context, m *message) error {
	// Without a time from the source, the store has taken its own.
	timed := limits.TimeGiven(m.Time) && !s.topics[m.queue.topic].replacesTimes
	outcome, differs := skipGone, ""
	err := s.store.Queue(m.queue.topic, m.queue.queue).Scan(ctx, m.offset, func(r *braid.Record) bool {
		if r.Offset == m.offset {
			outcome = skipPresent
			differs = difference(&r.Message, &m.Message, timed)
		}
		return false
	}, braid.Limit(1))
	switch {
	case err != nil && !errors.Is(err, braid.ErrTrimmed):
		return err
	case differs != "":
		return fmt.Errorf("%w: the store holds another message at offset %d of %s: they differ in %s",
			braid.ErrConflict, m.offset, m.queue, differs)
	}
	expired := !m.ExpiresAt.IsZero() && !m.ExpiresAt.After(time.Now()) // No other store would have it either.
	if outcome == skipGone && !expired && !s.warned[skipGone.Code] {
		s.warned[skipGone.Code] = true
		s.warnf("%s: a message is not in the store and cannot be added, since its queue has passed the offset: "+
			"it was deleted, compacted or never imported; the summary counts all such; import into a new store to get them",
			m.at)
	}
	s.skip(outcome, 1)
	return nil
}

// difference names the first part in which two messages differ, or returns "".
func difference(a, b *braid.Message, timed bool) string {
	switch {
	case !sameBytes(a.Body, b.Body):
		return "the body"
	case !sameBytes(a.Key, b.Key):
		return "the key"
	case !slices.EqualFunc(a.LookupKeys, b.LookupKeys, bytes.Equal):
		return "the lookup keys"
	case a.Tag != b.Tag:
		return "the tag"
	case !slices.EqualFunc(a.Headers, b.Headers, func(x, y braid.Header) bool {
		return x.Key == y.Key && sameBytes(x.Value, y.Value)
	}):
		return "the headers"
	case timed && !a.Time.Equal(b.Time):
		return "the time"
	case !a.ExpiresAt.Equal(b.ExpiresAt):
		return "the expiry time"
	}
	return ""
}

// sameBytes compares bytes, and distinguishes null from empty.
func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }
