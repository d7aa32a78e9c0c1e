package main

import (
	"errors"
	"testing"

	"github.com/braidlog/braid"
)

func TestStreamCheckCatchesAWrongStore(t *testing.T) {
	const n = 64
	r := &trial{dir: t.TempDir(), data: newDataset(shape{queues: 8, depth: 2}, 1)}
	s := newStream(r.data, topic, r.data.messages(), bodyBytes)
	err := r.withBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		if err := s.write(db, n); err != nil {
			return err
		}
		for fault, err := range map[string]error{
			"a lost message":  s.checkOnly(db, 0, n+1),
			"one too many":    s.checkOnly(db, 0, n-1),
			"a dead message":  s.checkOnly(db, 1, n),
			"the wrong bytes": newStream(r.data, topic, s.keyCount, bodyBytes+1).checkOnly(db, 0, n),
		} {
			if !errors.Is(err, errWrong) {
				t.Errorf("%s gave %v, want a wrong answer", fault, err)
			}
		}
		return s.checkOnly(db, 0, n)
	})
	if err != nil {
		t.Fatal(err)
	}
}
