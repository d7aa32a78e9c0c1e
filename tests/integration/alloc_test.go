//go:build !race

package integration_test

import (
	"runtime"
	"testing"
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
