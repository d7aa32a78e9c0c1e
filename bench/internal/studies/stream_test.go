package studies

import (
	"errors"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

func TestStreamCheckCatchesAWrongStore(t *testing.T) {
	const n = 64
	r := &harness.Trial{Dir: t.TempDir(), Data: harness.NewDataset(harness.Shape{Queues: 8, Depth: 2}, 1)}
	s := newStream(r.Data, harness.Topic, r.Data.Messages(), harness.BodyBytes)
	err := r.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		if err := s.write(db, n); err != nil {
			return err
		}
		for fault, err := range map[string]error{
			"a lost message":  s.checkOnly(db, 0, n+1),
			"one too many":    s.checkOnly(db, 0, n-1),
			"a dead message":  s.checkOnly(db, 1, n),
			"the wrong bytes": newStream(r.Data, harness.Topic, s.keyCount, harness.BodyBytes+1).checkOnly(db, 0, n),
		} {
			if !errors.Is(err, harness.ErrWrong) {
				t.Errorf("%s gave %v, want a wrong answer", fault, err)
			}
		}
		return s.checkOnly(db, 0, n)
	})
	if err != nil {
		t.Fatal(err)
	}
}
