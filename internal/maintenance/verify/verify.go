// Package verify checks every checksum of a store, and every view against the log. It writes
// nothing, takes no lock, and works on a store that does not open.
package verify

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/clock"
	"github.com/braidlog/braid/internal/maintenance/snapshot"
)

const (
	// maxDamage bounds a report's list.
	maxDamage = 1000
	// attempts is how often a check starts over when a live cleaner takes a segment from under it.
	attempts = 10
)

// A Report is what a check found. Package braid documents the fields.
type Report struct {
	Segments          int
	Records, Messages int64
	Damage            []*errs.Damage
	LogDamaged        bool
}

// add lists the damage in err, and returns err if it is of another kind.
func (r *Report) add(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && errors.Is(err, errs.Damaged) {
		for _, part := range joined.Unwrap() {
			_ = r.add(part) // the rest only say what kind of damage it is
		}
		return nil
	}
	damage, ok := errors.AsType[*errs.Damage](err)
	if !ok {
		return err
	}
	if len(r.Damage) < maxDamage {
		r.Damage = append(r.Damage, damage)
	}
	return nil
}

// Run checks the store that c names. If it finds damage, its error wraps the first.
func Run(ctx context.Context, c engine.Config) (r Report, err error) {
	// A store that is too damaged for a snapshot, or has too many files, is checked as it stands.
	if snap, err := snapshot.Take(ctx, c); err == nil {
		defer snap.Close()
		c = snap.Config
	}
	for range attempts {
		r = Report{}
		if err = r.add(run(ctx, c, &r)); !errors.Is(err, commitlog.ErrCleaned) {
			break
		}
	}
	switch {
	case err != nil || len(r.Damage) == 0:
		return r, err
	case len(r.Damage) == 1:
		return r, r.Damage[0]
	}
	return r, fmt.Errorf("%w (and %d more)", r.Damage[0], len(r.Damage)-1)
}

// run makes one attempt at the check, and adds what it finds to r.
func run(ctx context.Context, c engine.Config, r *Report) error {
	parts, err := engine.Inspect(c)
	if err != nil {
		r.LogDamaged = errors.Is(err, errs.Damaged)
		return err
	}
	defer parts.Log.Close()
	if err := parts.Log.CheckRepairComplete(); err != nil {
		r.LogDamaged = errors.Is(err, errs.Damaged)
		return err
	}
	if err := r.add(checkSmallFiles(parts)); err != nil {
		return err
	}
	saved, err := parts.Saved()
	if err != nil {
		return err
	}
	defer saved.Views.Close()
	if err := parts.Log.Relist(); err != nil {
		return err
	}
	a, err := newAudit(parts, saved, r)
	if err != nil {
		return err
	}
	defer a.close()
	return survey(parts, saved.Checkpoint.Position, a, parts.Meter(ctx, c.Progress))
}

// checkSmallFiles checks the files that the next writer makes again if they are damaged or missing.
func checkSmallFiles(parts *engine.Parts) error {
	_, err := clock.Load(parts.Dir.FS, parts.Dir.Path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, parts.Log.CheckDurableMark())
}

// survey reads the whole log, adds its flaws to the report, and gives each intact record to the audit.
func survey(parts *engine.Parts, durable commitlog.Position, a *audit, meter *engine.Meter) error {
	r := a.report
	end, err := parts.Log.Survey(durable, commitlog.Visitor{
		Record: func(record *commitlog.Record) error {
			r.Records++
			if record.Kind == commitlog.KindMessage {
				r.Messages++
			}
			return errors.Join(a.record(record), meter.Add(record))
		},
		Flaw: func(f commitlog.Flaw) error {
			r.LogDamaged = true
			if f.Repeats {
				return nil
			}
			return r.add(f.Damage)
		},
	})
	if err != nil {
		return err
	}
	segments, err := parts.Log.Segments(end)
	if err != nil {
		return err
	}
	r.Segments = len(segments)
	meter.Done()
	return a.finish()
}
