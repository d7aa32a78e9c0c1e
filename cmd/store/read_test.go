package main

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/exit"
)

// putLarge appends a message that is larger than the output's buffer.
func putLarge(t *testing.T, s *braid.Store, queue, key string) {
	body := make([]byte, 1<<18)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	_, err := s.Queue("t", queue).Append(t.Context(), braid.Message{Key: []byte(key), Body: body})
	check(t, err)
}

// The key of the second queue gets a new version while the first queue is being printed.
func TestReadMissesNoKeyThatIsCompactedMeanwhile(t *testing.T) {
	for _, test := range []struct {
		policy, flags string
		want          []int
	}{
		{"compact", "", []int{0, 1}},
		{"compact", "--last 1", []int{0, 1}},
		{"delete", "", []int{0, 0}},
		{"delete", "--last 1", []int{0, 0}},
		{"delete", "--latest", []int{0, 1}},
	} {
		ctx, dir := t.Context(), t.TempDir()
		s, err := braid.Open(dir, braid.Options{Async: true})
		check(t, err)
		check(t, s.Configure(ctx, "t", map[string]string{"cleanup.policy": test.policy}))
		putLarge(t, s, "0", "k")
		putLarge(t, s, "1", "k")
		out := &interleaver{before: func() {
			putLarge(t, s, "1", "k")
			if strings.Contains(test.flags, "--last") { // This one would be one too many.
				putLarge(t, s, "1", "l")
			}
			check(t, s.Compact(ctx, "t"))
		}}
		var stderr strings.Builder
		status := run(ctx, append([]string{"read", "--dir", dir, "--json"}, strings.Fields(test.flags)...), nil, out, &stderr)
		check(t, s.Close())
		var offsets []int
		for _, row := range decodeLines[struct{ Offset int }](t, out.String()) {
			offsets = append(offsets, row.Offset)
		}
		if status != exit.Done || !slices.Equal(offsets, test.want) {
			t.Errorf("%v: read ended with %d and the offsets %v: %s", test, status, offsets, &stderr)
		}
	}
}

// A slowOutput discards what it is given, and makes a call each time.
type slowOutput func()

func (call slowOutput) Write(p []byte) (int, error) {
	call()
	return len(p), nil
}

func TestReadEndsThoughCompactionKeepsOvertakingIt(t *testing.T) {
	const enough = 100
	ctx, dir := t.Context(), t.TempDir()
	s, err := braid.Open(dir, braid.Options{Async: true})
	check(t, err)
	defer func() { check(t, s.Close()) }()
	check(t, s.Configure(ctx, "t", map[string]string{"cleanup.policy": "compact"}))
	check(t, s.Configure(ctx, "", map[string]string{"segment.bytes": "1048576"}))
	putAll := func() {
		for _, key := range "abcdefghijkl" {
			putLarge(t, s, "0", string(key))
		}
		check(t, s.Compact(ctx, "t"))
	}
	putAll()
	writes := 0
	out := slowOutput(func() {
		writes++
		if writes < enough && writes%4 == 0 {
			putAll()
		}
	})
	var stderr strings.Builder
	status := run(ctx, []string{"read", "--dir", dir, "--json"}, nil, out, &stderr)
	if writes >= enough || status != exit.Failed || !strings.Contains(stderr.String(), "keys may be missing") {
		t.Errorf("read ended with %d after %d writes: %s", status, writes, &stderr)
	}
}
