package braid

import (
	"context"
	"fmt"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/maintenance/backup"
)

// A CopyReport describes the store that [Backup] or [Restore] has made.
type CopyReport struct {
	Segments     int
	Bytes        int64     // of its log and the indexes that were copied
	CopiedBytes  int64     // among those, that an earlier backup did not have
	LastStoredAt time.Time // of its last record, or zero if it has none
}

func copyReportOf(from backup.Report) CopyReport {
	r := CopyReport{Segments: from.Segments, Bytes: from.Bytes, CopiedBytes: from.CopiedBytes}
	if from.LastStoredAt != 0 {
		r.LastStoredAt = from.LastStoredAt.Time().Std()
	}
	return r
}

// Backup copies the store in dir, as it is at one moment after the call, into dest, which is then a
// store of its own. Writes go on meanwhile, in this process or another. Every checksum of the copy is
// read back, and a damaged source fails with [ErrDamaged].
//
// If dest holds an earlier backup, only what has changed is copied, and the earlier one stays whole
// until the new one is. Backup fails with [ErrInvalid] or [ErrNotStore] rather than replace anything
// else: another store, a backup that has been written to, or one from before the source was repaired or
// restored to an earlier time.
// Neither directory may lie inside the other.
func Backup(ctx context.Context, dir, dest string, opts Options) (CopyReport, error) {
	report, err := backup.Backup(ctx, opts.config(dir), dest)
	if err != nil {
		return CopyReport{}, fmt.Errorf("back up %s to %s: %w", dir, dest, err)
	}
	return copyReportOf(report), nil
}

// Restore makes a store in dir, which must be missing or empty, from a backup or any other store, and
// leaves that as it is. Unless until is zero, it stops after the last write that was stored by then. It
// fails with [ErrInvalid] if a message that was alive then has been cleaned away, and names the next time
// that it can restore. A cursor whose commit has been cleaned away stands further back than it did, never
// further on.
//
// If Restore is interrupted, dir holds either the whole store or none. If none, call Restore again.
func Restore(ctx context.Context, source, dir string, until time.Time, opts Options) (CopyReport, error) {
	stamp := commitlog.Never
	if !until.IsZero() {
		stamp = commitlog.Stamp(until.Sub(time.Unix(0, 0))) // which saturates
	}
	report, err := backup.Restore(ctx, opts.config(source), dir, stamp)
	if err != nil {
		return CopyReport{}, fmt.Errorf("restore %s to %s: %w", source, dir, err)
	}
	return copyReportOf(report), nil
}
