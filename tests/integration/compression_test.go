package integration_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func prose(n int) []byte { return bytes.Repeat([]byte("all work and no play "), n/21+1)[:n] }

func TestCompressedBodiesReadBackInEveryWay(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("t", "compression.type", "zstd")
	var messages []braid.Message
	for _, body := range [][]byte{prose(5000), nil, {}, prose(63), prose(16*mib - 1), noise(1, 4*kib), prose(64)} {
		messages = append(messages, braid.Message{Key: []byte("k"), Body: body})
	}
	want := s.putBatch("t", "q", messages...)
	s.configure("t", "compression.type", "none")
	want = append(want, s.put("t", "q", braid.Message{Key: []byte("k"), Body: prose(100)}))
	s.inEveryState(func(t *testing.T, s *braid.Store) {
		ctx, q := t.Context(), s.Queue("t", "q")
		wantRecords(t, "Read", readAll(t, q), want)
		wantRecords(t, "Scan", must(collect(scanned(ctx, q, 0)))(t), want)
		wantRecords(t, "Before", must(q.Before(ctx, braid.End, 99))(t), want)
		wantRecords(t, "Lookup", must(collect(s.TopicPrefix("").Lookup(ctx, []byte("k"))))(t), reversed(want))
		wantEqual(t, "Get", must(s.Get(ctx, want[0].ID()))(t), want[0])
		wantEqual(t, "Follow", must(collect(s.Topic("t").Follow(ctx, "", braid.Limit(1))))(t)[0].Record, want[0])
	})
}

func TestCompressionLeavesAloneWhatItDoesNotShrink(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("packed", "compression.type", "zstd")
	s.configure("random", "compression.type", "zstd")
	s.put("packed", "q", braid.Message{Body: prose(64 * kib)})
	s.put("random", "q", braid.Message{Body: noise(1, 64*kib)})
	s.put("plain_", "q", braid.Message{Body: prose(64 * kib)})
	usage := must(s.Usage(t.Context()))(t)
	if packed, plain, random := usage[0].Bytes, usage[1].Bytes, usage[2].Bytes; packed > kib || plain < 64*kib || random != plain {
		t.Errorf("prose takes %d bytes compressed and %d plain, and noise %d", packed, plain, random)
	}
}

func TestPendingMessagesAreCompressedToo(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx, q, m := t.Context(), s.Queue("t", "q"), braid.Message{Body: prose(64 * kib)}
		s.configure("", "compression.type", "zstd")
		var b braid.Batch
		check(t, errors.Join(errorOf(q.Append(ctx, m, braid.DeliverAt(time.Now().Add(time.Hour)))), b.Append("t", "q", m), s.Prepare(ctx, "x", &b, time.Hour)))
		wantEqual(t, "the scheduled body", must(collect(q.Scheduled(ctx)))(t)[0].Body, m.Body)
		must(s.Commit(ctx, "x"))(t)
		advance(time.Hour)
		got := readAll(t, q)
		if len(got) != 2 || !bytes.Equal(got[0].Body, m.Body) || !bytes.Equal(got[1].Body, m.Body) || s.stats().Written > 4*kib {
			t.Errorf("got %d messages, or other bodies, in a log of %d bytes", len(got), s.stats().Written)
		}
	})
}
