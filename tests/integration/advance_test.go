package integration_test

import (
	"context"
	"errors"
	"testing"

	"github.com/braidlog/braid"
)

// advanceCases say where a reader advances its own cursor while it has the message at an offset.
var advanceCases = map[string]struct {
	to   func(at braid.Offset) braid.Offset
	want []braid.Offset
}{
	"to the message":   {func(at braid.Offset) braid.Offset { return at }, []braid.Offset{0, 1, 2, 3, 4, 5}},
	"past the message": {func(at braid.Offset) braid.Offset { return at + 1 }, []braid.Offset{0, 1, 2, 3, 4, 5}},
	"late":             {func(at braid.Offset) braid.Offset { return at / 4 }, []braid.Offset{0, 1, 2, 3, 4, 5}},
	"ahead":            {func(at braid.Offset) braid.Offset { return min(at+5, 6) }, []braid.Offset{0, 5}},
}

func TestAdvanceNeverMovesALoopBack(t *testing.T) {
	t.Parallel()
	for name, c := range advanceCases {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, func(t *testing.T, s *testStore) {
				s.putBatch("t", "q", numbered(6)...)
				cursor := s.Queue("t", "q").Cursor("g")
				check(t, cursor.Commit(t.Context(), 0))
				var got []braid.Offset
				for r, err := range cursor.Follow(t.Context(), braid.Limit(len(c.want))) {
					check(t, err)
					got = append(got, r.Offset)
					check(t, cursor.Advance(t.Context(), c.to(r.Offset)))
				}
				wantEqual(t, "the offsets", got, c.want)
				wantCursor(t, "in the end", cursor, 6)
			})
		})
	}
}

func TestAdvanceNeverMovesAGroupBack(t *testing.T) {
	t.Parallel()
	for name, c := range advanceCases {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, func(t *testing.T, s *testStore) {
				s.putBatch("t", "q", numbered(6)...)
				cursor := s.Queue("t", "q").Cursor("g")
				var got []braid.Offset
				g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(ctx context.Context, d *braid.Delivery) error {
					got = append(got, d.Offset)
					return cursor.Advance(ctx, c.to(d.Offset))
				})
				g.stop()
				wantEqual(t, "the offsets", got, c.want)
				wantCursor(t, "in the end", cursor, 6)
			})
		})
	}
}

func TestAdvancePastTheCurrentMessageKeepsItsOutput(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", numbered(3)...)
		cursor := s.Queue("t", "q").Cursor("g")
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(ctx context.Context, d *braid.Delivery) error {
			return errors.Join(d.Output.Append("out", "q", d.Message), cursor.Advance(ctx, d.Offset+1))
		})
		g.stop()
		wantBodies(t, "the output", s.Queue("out", "q"), "0", "1", "2")
	})
}
