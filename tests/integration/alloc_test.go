//go:build !race

package integration_test

import (
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/braidlog/braid"
)

// The views allocate as they grow, and so does the background, but far less than once a message.
func TestAsyncAppendMakesNoAllocationOfItsOwn(t *testing.T) {
	const appends = 20_000
	s, ctx := newStore(t, async), t.Context()
	q, m := s.Queue("t", "q"), fullMessage("body")
	must(q.Append(ctx, m))(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range appends {
		if _, err := q.Append(ctx, m); err != nil {
			t.Fatal(err)
		}
	}
	runtime.ReadMemStats(&after)
	wantAtMost(t, "allocations", int64(after.Mallocs-before.Mallocs), appends/10)
}

// The bounds are on all that is allocated, and so on the peak whenever the collector runs.
func TestALargeBatchAllocatesLittleForEachMessage(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for _, c := range []struct {
		messages, bytes, each int
		dedupes               bool
	}{
		{messages: 40_000, bytes: 16, each: 700},
		{messages: 40_000, bytes: 16, each: 2200, dedupes: true},
		{messages: 64, bytes: 256 << 10, each: 400 << 10},
	} {
		s := newStore(t, braid.Options{})
		s.put("t", "q", text("first"))
		m := braid.Message{Body: make([]byte, c.bytes)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var b braid.Batch
		for i := range c.messages {
			if c.dedupes {
				check(t, b.Append("t", "q", m, braid.DedupeKey(strconv.Itoa(i))))
			} else {
				check(t, b.Append("t", "q", m))
			}
		}
		must(s.Write(t.Context(), &b))(t)
		runtime.ReadMemStats(&after)
		each := int64(after.TotalAlloc-before.TotalAlloc) / int64(c.messages)
		t.Logf("%+v: %d bytes for each message", c, each)
		wantAtMost(t, "bytes for each message", each, int64(c.each))
	}
}
