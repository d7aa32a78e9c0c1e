package integration_test

import (
	"fmt"
	"testing"

	"github.com/braidlog/braid"
)

func TestOlderThanPagesAcrossADeletedMessageOfABatch(t *testing.T) {
	for deleted := range 6 {
		t.Run(fmt.Sprint(deleted), func(t *testing.T) {
			s := newStore(t, async)
			var b braid.Batch
			for i := range 6 {
				check(t, b.Append(fmt.Sprint("t", i%2), fmt.Sprint("q", i), keyed("k", fmt.Sprint(i))))
			}
			must(s.Write(t.Context(), &b))(t)
			scope := s.TopicPrefix("t")
			all := must(collect(scope.Lookup(t.Context(), []byte("k"))))(t)
			last := all[deleted]
			must(s.Queue(last.Topic, last.Queue).DeleteAt(t.Context(), last.Offset))(t)
			s.inEveryState(func(t *testing.T, s *braid.Store) {
				page := must(collect(s.TopicPrefix("t").Lookup(t.Context(), []byte("k"), braid.OlderThan(last.ID()))))(t)
				wantRecords(t, "the next page", page, all[deleted+1:])
			})
		})
	}
}
