package engine

import (
	"errors"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/command"
)

// Copies of a store clean and rebuild at different times, and must still decide alike.
func TestALateReleaseIsRefusedAfterCleaningAndARebuild(t *testing.T) {
	r, ctx := open(t, newDisk(), "/store"), t.Context()
	var schedule, release command.Command
	schedule.Add(message(0), command.WriteOptions{Scheduled: true, Due: commitlog.TimeOf(r.clock.AddDate(1, 0, 0))})
	release.Add(message(0), command.WriteOptions{})
	release.Resolves = compaction.Ranges{{From: 0, To: 1}}
	for _, c := range []*command.Command{&schedule, &release} {
		_, err := r.Submit(ctx, c, nil)
		check(t, err)
	}
	check(t, r.Replica.Scrub(ctx))
	check(t, r.Rebuild(ctx))
	if _, err := r.Submit(ctx, &release, nil); !errors.Is(err, command.ErrOutdated) {
		t.Errorf("got %v, want %v", err, command.ErrOutdated)
	}
	r.wantOffsets(0, 1)
}
