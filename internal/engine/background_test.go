package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/cursors"
)

func TestAStepThatTheClusterHasNotAnsweredIsOnlyAWarning(t *testing.T) {
	for err, want := range map[error]slog.Level{
		errs.Unavailable:    slog.LevelWarn,
		errs.OutcomeUnknown: slog.LevelWarn,
		errors.Join(errs.OutcomeUnknown, errs.WriteFailed): slog.LevelError,
		errors.Join(errs.OutcomeUnknown, errs.Damaged):     slog.LevelError,
		errs.NoSpace: slog.LevelError,
	} {
		if got := failureLevel(err); got != want {
			t.Errorf("%v is logged at %v, want %v", err, got, want)
		}
	}
}

func TestCursorsAreCompactedByTheirNumberAndNotReadBefore(t *testing.T) {
	const groups = 500
	disk := newDisk()
	r := open(t, disk, "/s", async, segmentBytes(1<<20))
	commit := func(n int, offset commitlog.Offset) {
		for group := range n {
			id := cursors.ID{Group: fmt.Sprintf("group %03d", group), Queue: queue}
			check(t, r.write(t.Context(), command.Move(id, cursors.Value{Offset: offset})))
		}
	}
	records := func() int64 {
		_, err := r.cleaner.Round(t.Context(), false)
		check(t, err)
		n, _, err := r.views.Load().CountLive(cursors.Queue, 0, consumequeue.Unbounded)
		check(t, err)
		return n
	}
	r.fill(0, 3)
	commit(groups, 1)
	check(t, r.Checkpoint(t.Context()))
	commit(groups-1, 2)
	check(t, r.Close())

	disk.Evict()
	var logBytes int64
	r = open(t, disk, "/s", async, segmentBytes(1<<20))
	disk.Reading = func(read simfs.Read) {
		if strings.Contains(read.Path, "commitlog") {
			logBytes += read.Length
		}
	}
	if n := records(); n != 2*groups-1 || logBytes > 2*vfs.PageBytes {
		t.Errorf("just under the ratio, %d records are left and %d bytes of log have been read", n, logBytes)
	}
	commit(groups/10, 3)
	if n := records(); n != groups {
		t.Errorf("past the ratio, %d records are left", n)
	}
}
