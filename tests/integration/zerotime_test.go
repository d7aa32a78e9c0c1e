package integration_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/braidlog/braid"
)

func TestZeroTimeMeansNowAfterAConversion(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	berlin := must(time.LoadLocation("Europe/Berlin"))(t)
	for _, zone := range []*time.Location{time.UTC, time.Local, berlin} {
		m := braid.Message{Body: []byte("x"), Time: time.Time{}.In(zone)}
		var b braid.Batch
		check(t, b.Append("t", "q", m))
		receipts := append(must(s.Write(t.Context(), &b))(t), s.send("t", "q", m, braid.DeliverAt(m.Time)))
		for _, r := range receipts {
			wantEqual(t, "the time in "+zone.String(), must(s.Get(t.Context(), r.ID()))(t).Time, r.StoredAt)
		}
	}
	r := s.send("t", "q", braid.Message{Time: time.Time{}.In(time.FixedZone("UTC", 0))})
	wantEqual(t, "the time in a fixed zone", must(s.Get(t.Context(), r.ID()))(t).Time, time.Time{})
}
