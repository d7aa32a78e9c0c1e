package engine

import (
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/cleaner"
)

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
	snapshot := r.queries.Snapshot
	r.queries.Snapshot = func(ctx context.Context) (commitlog.Position, error) { // as each plan begins, too
		if changes < enough {
			changes++
			r.configureTopic("other", map[string]string{"retention.ms": strconv.Itoa(1e9 + changes)})
		}
		return snapshot(ctx)
	}
	check(t, r.cleaner.Compact(t.Context(), ""))
	if got := r.countMessages(); got != keys || changes == enough {
		t.Errorf("%d messages are left after %d changes, want %d", got, changes, keys)
	}
}

// An overtakenStore makes a call before it writes a plan's marks.
type overtakenStore struct {
	cleaner.Store
	beforeMarks func()
}

func (s overtakenStore) Mark(ctx context.Context, marks []commitlog.Record, settings *commitlog.Position) error {
	s.beforeMarks()
	return s.Store.Mark(ctx, marks, settings)
}

func TestOnlyAChangeToItsOwnSettingsUndoesAQueuesPlan(t *testing.T) {
	const keys = 5
	for topic, want := range map[string]int64{queue.Topic(): 2 * keys, "": 2 * keys, "other": keys} {
		r := openSuperseded(t, keys)
		delay := sync.OnceFunc(func() { r.configureTopic(topic, map[string]string{"min.compaction.lag.ms": "86400000"}) })
		check(t, cleaner.New(r.Expiry, overtakenStore{r.cleanerStore(), delay}, 0).Compact(t.Context(), ""))
		if got := r.countMessages(); got != want {
			t.Errorf("after a change to the settings of %q, %d messages are left, want %d", topic, got, want)
		}
	}
}
