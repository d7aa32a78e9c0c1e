package exporter

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/engine"
)

func TestJoinsKeepTheirPlacesOverSeveralPasses(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	s, err := braid.Open(dir, braid.Options{Async: true})
	if err != nil {
		t.Fatal(err)
	}
	q := s.Queue("t", "q")
	var want []string // the group of each join, and "" for each message
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(20) {
		want = append(want, strconv.Itoa(n))
		err = errors.Join(err, q.Cursor(strconv.Itoa(n)).Commit(ctx, braid.Start))
		if i%5 == 0 {
			want = append(want, "")
			_, appendErr := q.Append(ctx, braid.Message{Body: []byte("x")})
			err = errors.Join(err, appendErr)
		}
	}
	for n := range 20 { // Compaction then removes the records of the joins.
		err = errors.Join(err, q.Cursor(strconv.Itoa(n)).Commit(ctx, braid.End))
	}
	if err := errors.Join(err, s.Compact(ctx, ""), s.Close()); err != nil {
		t.Fatal(err)
	}
	for _, limit := range []int{1, 3, 10, 20} {
		var out bytes.Buffer
		opts := Options{Progress: func(int64, int64) {}, Warn: func(text string) { t.Error(text) }}
		if _, err := run(ctx, engine.Defaults(dir), json.NewEncoder(&out), opts, joinOrder{limit: limit}); err != nil {
			t.Fatal(err)
		}
		var got []string
		for text := range bytes.Lines(out.Bytes()) {
			var line struct{ Kind, Group string }
			if err := json.Unmarshal(text, &line); err != nil {
				t.Fatal(err)
			}
			if line.Kind == "" || line.Kind == "join" {
				got = append(got, line.Group)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %d joins a pass the order is %q, want %q", limit, got, want)
		}
	}
}
