package engine

import (
	"context"
	"strconv"
	"testing"

	"github.com/braidlog/braid/commitlog"
)

// compactBeside compacts the store, and calls meanwhile before each of the cleaner's queries.
func (r *rig) compactBeside(meanwhile func()) {
	snapshot := r.queries.Snapshot
	inside := false
	r.queries.Snapshot = func(ctx context.Context) (commitlog.Position, error) {
		if !inside {
			inside = true
			meanwhile()
			inside = false
		}
		return snapshot(ctx)
	}
	check(r.t, r.cleaner.Compact(r.t.Context(), ""))
	r.queries.Snapshot = snapshot
}

// openSuperseded returns a store with a compacted queue that has two versions of each of so many keys.
func openSuperseded(t *testing.T, keys int) *rig {
	r := open(t, newDisk(), "/s")
	r.configureTopic(queue.Topic(), map[string]string{"cleanup.policy": "compact"})
	r.fill(0, keys)
	r.fill(0, keys)
	return r
}

func (r *rig) countMessages() int64 {
	info, err := r.Info(r.t.Context(), queue)
	check(r.t, err)
	return info.Messages
}

func TestCompactEndsThoughOtherTopicsAreConfiguredAllTheTime(t *testing.T) {
	const keys, enough = 5, 200
	r := openSuperseded(t, keys)
	changes := 0
	r.compactBeside(func() {
		if changes < enough {
			changes++
			r.configureTopic("other", map[string]string{"retention.ms": strconv.Itoa(1e9 + changes)})
		}
	})
	if got := r.countMessages(); got != keys || changes == enough {
		t.Errorf("%d messages are left after %d changes, want %d", got, changes, keys)
	}
}

func TestNoMessageDiesOfAPolicyThatHasBeenChangedDuringThePlan(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"for the topic": func(r *rig) { r.configureTopic(queue.Topic(), map[string]string{"cleanup.policy": "delete"}) },
		"for the store": func(r *rig) { r.configureTopic("", map[string]string{"min.compaction.lag.ms": "86400000"}) },
	} {
		for step := 1; ; step++ {
			r := openSuperseded(t, 5)
			var queries int
			var want int64
			r.compactBeside(func() {
				queries++
				if queries == step {
					change(r)
					want = r.countMessages()
				}
			})
			if queries < step {
				break
			}
			if got := r.countMessages(); got != want {
				t.Errorf("a change %s before query %d: %d of %d messages are left", name, step, got, want)
			}
		}
	}
}
