package main

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/exit"
)

// The key of the second queue gets a new version while the first queue is being printed.
func TestReadMissesNoKeyThatIsCompactedMeanwhile(t *testing.T) {
	for policy, want := range map[string][]int{"compact": {0, 1}, "delete": {0, 0}} {
		ctx, dir := t.Context(), t.TempDir()
		s, err := braid.Open(dir, braid.Options{Async: true})
		check(t, err)
		put := func(queue string) error {
			body := bytes.Repeat([]byte("x"), 1<<20) // more than the output's buffer holds
			_, err := s.Queue("t", queue).Append(ctx, braid.Message{Key: []byte("k"), Body: body})
			return err
		}
		check(t, errors.Join(s.Configure(ctx, "t", map[string]string{"cleanup.policy": policy}), put("0"), put("1")))
		out := &interleaver{before: func() { check(t, errors.Join(put("1"), s.Compact(ctx, "t"))) }}
		var stderr strings.Builder
		status := run(ctx, []string{"read", "--dir", dir, "--json"}, nil, out, &stderr)
		check(t, s.Close())
		var offsets []int
		for _, row := range decodeLines[struct{ Offset int }](t, out.String()) {
			offsets = append(offsets, row.Offset)
		}
		if status != exit.Done || !slices.Equal(offsets, want) {
			t.Errorf("%s: read ended with %d and the offsets %v, want %v: %s", policy, status, offsets, want, &stderr)
		}
	}
}
