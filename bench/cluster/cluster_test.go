package main

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/report"
)

type stored struct {
	offset    int64
	key, body []byte
}

// A liar is a real system, whose last replica is altered on its way to the check.
type liar struct {
	system
	alter func([]stored) []stored
}

func (l liar) replica(ctx context.Context, node int, visit visitor) error {
	var all []stored
	err := l.system.replica(ctx, node, func(offset int64, key, body []byte) error {
		all = append(all, stored{offset, slices.Clone(key), slices.Clone(body)})
		return nil
	})
	if err == nil && node == nodes-1 {
		all = l.alter(all)
	}
	for i := 0; i < len(all) && err == nil; i++ {
		err = visit(all[i].offset, all[i].key, all[i].body)
	}
	return err
}

func TestWrongReplicaFailsTheTurn(t *testing.T) {
	for _, c := range []struct {
		name  string
		alter func([]stored) []stored
		want  error
	}{
		{"honest", func(s []stored) []stored { return s }, nil},
		{"first lost", func(s []stored) []stored { return s[1:] }, harness.ErrWrong},
		{"last lost", func(s []stored) []stored { return s[:len(s)-1] }, harness.ErrWrong},
		{"repeated", func(s []stored) []stored { return append(s, s[0]) }, harness.ErrWrong},
		{"moved", func(s []stored) []stored { s[0].offset++; return s }, harness.ErrWrong},
		{"changed", func(s []stored) []stored { s[0].body[bodyBytes-1]++; return s }, harness.ErrWrong},
		{"foreign", func(s []stored) []stored { return append(s, stored{}) }, harness.ErrWrong},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := row{callers: 4, start: func(ctx context.Context, dir string) (system, error) {
				s, err := startBraid(spread)(ctx, dir)
				return liar{s, c.alter}, err
			}}
			if _, err := r.turn(t.TempDir(), 20*time.Millisecond); !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v", err, c.want)
			}
		})
	}
}

func TestTargetIsTwiceTheBestOfNATS(t *testing.T) {
	for _, c := range []struct {
		braid, tcp []sample
		want       error
	}{
		{[]sample{{perSecond: 200}}, []sample{{perSecond: 100}}, nil},
		{[]sample{{perSecond: 199.9}}, []sample{{perSecond: 100}}, report.ErrShort},
		{[]sample{{perSecond: 200}}, nil, report.ErrShort},
	} {
		r := resultSet{
			braidRow: c.braid, natsSharedRow: {{perSecond: 50}}, natsSeparateRow: {{perSecond: 50}}, natsTCPRow: c.tcp,
		}
		if err := r.check(); !errors.Is(err, c.want) {
			t.Errorf("%v: got %v, want %v", r, err, c.want)
		}
	}
}
