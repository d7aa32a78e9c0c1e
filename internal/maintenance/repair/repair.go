// Package repair makes a damaged store whole again. It keeps every intact record at its position,
// puts the bad bytes aside, and says what was lost.
//
// Each step is durable before the next, and a repair that is run again goes on from where it was
// stopped: put the bytes and the report aside; write the segment that will follow the repaired log,
// which from then on does not open; remove the checkpoint; pack each flawed segment; put the new
// segment in place; make the views.
package repair

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/storedir"
	"github.com/braidlog/braid/internal/view/timeline"
)

// A Report is what a repair found. Package braid documents the fields.
type Report struct {
	Damage   []*errs.Damage
	Lost     []Loss
	Unknown  bool
	SetAside string
}

// A Loss is offsets of one queue whose messages are gone.
type Loss struct {
	Topic, Queue string
	First, Last  commitlog.Offset
}

// Run repairs the store that c names. It needs the writer's lock.
func Run(ctx context.Context, c engine.Config) (Report, error) {
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	dir, err := storedir.At(c.FS, c.Dir)
	if err != nil {
		return Report{}, err
	}
	repaired, err := repairLog(ctx, c, dir)
	if err != nil {
		return Report{}, err
	}
	c.ReadOnly = false
	e, err := engine.Open(c) // which makes the views, if the checkpoint has been removed
	if err != nil {
		return Report{}, err
	}
	if !repaired {
		err = e.Rebuild(ctx)
	}
	if err = errors.Join(err, e.Close()); err != nil {
		return Report{}, err
	}
	return deliverReport(dir)
}

// repairLog removes every flaw from the log, or finishes an interrupted repair, and reports whether there was
// anything to do. It holds the writer's lock throughout.
func repairLog(ctx context.Context, c engine.Config, dir storedir.Dir) (repaired bool, err error) {
	id, unlock, err := dir.LockOrCreate(nil, slog.New(slog.DiscardHandler)) // the Open that follows gives the warning
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	parts, err := engine.OpenParts(c, dir, id, nil)
	if err != nil {
		return false, err
	}
	defer parts.Log.Close()
	end, err := parts.Log.UnfinishedRepair()
	if err != nil {
		return false, err
	}
	if end == 0 {
		end, err = begin(parts, commitlog.StampOf(c.Now()), timeline.ID(c.Random()), parts.Meter(ctx, c.Progress))
		if err != nil {
			return false, err
		}
	}
	if end == 0 {
		return false, nil // the log has no flaw
	}
	if err := dir.FS.Remove(checkpoint.Path(dir.Path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if err := dir.FS.SyncDir(dir.Path); err != nil {
		return false, err
	}
	meter := parts.Meter(ctx, c.Progress)
	defer meter.Done()
	return true, parts.Log.FinishRepair(end, commitlog.StampOf(c.Now()), meter.Add)
}

// begin surveys the log and, if it has flaws, commits it to a repair and returns its end.
func begin(parts *engine.Parts, now commitlog.Stamp, id timeline.ID, meter *engine.Meter) (commitlog.Position, error) {
	a, err := survey(parts, meter)
	if err != nil {
		return 0, err
	}
	defer a.views.Close()
	if len(a.flaws) == 0 {
		return 0, nil
	}
	report, records, err := a.assess()
	if err != nil {
		return 0, err
	}
	if records, err = a.beginTimeline(id, records); err != nil {
		return 0, err
	}
	if err := setAside(parts, a.flaws, report); err != nil {
		return 0, err
	}
	for i := range records {
		records[i].StoredAt = now
		if !records[i].OwnTime {
			records[i].Time = now.Time()
		}
	}
	return a.end, parts.Log.BeginRepair(a.end, records)
}
