package integration_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// inBubble runs a test on a new async store, under the clock of a synctest bubble.
func inBubble(t *testing.T, test func(t *testing.T, s *testStore)) {
	synctest.Test(t, func(t *testing.T) { test(t, newStore(t, async)) })
}

func now() time.Time { return time.Now().UTC() }

// afterEachRestart runs the same checks on the writer in each state that it can come to, and then
// verifies the files. Unlike inEveryState, it works in a bubble.
func (s *testStore) afterEachRestart(verify func(when string)) {
	s.t.Helper()
	for _, state := range []struct {
		name  string
		enter func()
	}{
		{"live", func() {}},
		{"reopened", s.reopen},
		{"reclaimed", s.compact},
		{"reclaimed and rebuilt", s.reopenFromLog},
	} {
		state.enter()
		if verify(state.name); s.t.Failed() {
			s.t.FailNow()
		}
	}
	s.wantSound()
}

// throughout is afterEachRestart for queries, which it also puts to a reader beside the writer.
func (s *testStore) throughout(verify func(when string, s *braid.Store)) {
	s.t.Helper()
	reader := s.lastingReader()
	s.afterEachRestart(func(when string) {
		verify(when, s.Store)
		verify(when+", read-only", reader.Store)
	})
	if reader != s {
		check(s.t, reader.Close())
	}
}

// send appends a message with options.
func (s *testStore) send(topic, queue string, m braid.Message, options ...braid.AppendOption) braid.Receipt {
	s.t.Helper()
	return must(s.Queue(topic, queue).Append(s.t.Context(), m, options...))(s.t)
}

// batchOf returns a batch with a message for each body.
func batchOf(t *testing.T, topic, queue string, bodies ...string) *braid.Batch {
	t.Helper()
	b := new(braid.Batch)
	for _, body := range bodies {
		check(t, b.Append(topic, queue, text(body)))
	}
	return b
}

// each maps a list, and gives nil for an empty one.
func each[T, U any](list []T, part func(T) U) (parts []U) {
	for _, item := range list {
		parts = append(parts, part(item))
	}
	return parts
}

func wantBodies(t *testing.T, what string, q *braid.Queue, want ...string) {
	t.Helper()
	wantEqual(t, what, each(readAll(t, q), func(r braid.Record) string { return string(r.Body) }), want)
}

func wantCursor(t *testing.T, what string, c *braid.Cursor, want braid.Offset) {
	t.Helper()
	wantEqual(t, "the cursor "+what, must(c.Info(t.Context()))(t).Offset, want)
}

func duplicate(r braid.Receipt) braid.Receipt {
	r.Duplicate = true
	return r
}
