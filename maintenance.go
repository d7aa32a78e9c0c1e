package braid

import (
	"context"
	"fmt"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/maintenance/backup"
	"github.com/braidlog/braid/internal/maintenance/repair"
	"github.com/braidlog/braid/internal/maintenance/verify"
)

// A CopyReport describes the store that [Backup] or [Restore] has made.
type CopyReport struct {
	Segments     int
	Bytes        int64     // of its log and the indexes that were copied
	CopiedBytes  int64     // among those, that an earlier backup did not have
	LastStoredAt time.Time // of its last record, or zero if it has none
	// Overdue is how many messages a restored store has that are past their retention. The next program that opens it
	// for writing removes them, unless that changes their topics' settings at once. The logger is told the topics.
	Overdue int64
}

func copyReportOf(from backup.Report) CopyReport {
	r := CopyReport{Segments: from.Segments, Bytes: from.Bytes, CopiedBytes: from.CopiedBytes, Overdue: from.Overdue}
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
// fails with [ErrInvalid] if a message that may have been alive then has been cleaned away, or a clock that was set
// back leaves the time ambiguous, and names a time that it can restore. A cursor whose commit has been cleaned away
// stands further back than it did, never further on.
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

// A VerifyReport is what [Verify] found.
type VerifyReport struct {
	Segments int
	Records  int64 // intact ones, of every kind
	Messages int64 // among them, dead ones included
	// Damage lists the first thousand damaged places.
	Damage []*DamageError
	// LogDamaged says that some are in the commit log, which only [Repair] can fix. Damage to the
	// rest loses nothing, and [Store.Rebuild] fixes it.
	LogDamaged bool
}

// Verify checks every checksum of the store in a directory, and every index against the commit log. It
// writes nothing, and works beside a writer and on a store that does not open. If it finds damage,
// it returns the report with an error that matches [ErrDamaged]. The torn end that a crash leaves is
// not damage.
func Verify(ctx context.Context, dir string, opts Options) (VerifyReport, error) {
	report, err := verify.Run(ctx, opts.config(dir))
	if err != nil {
		err = fmt.Errorf("verify %s: %w", dir, err)
	}
	return VerifyReport(report), err
}

// A RepairReport is what [Repair] did. It is empty if the commit log was whole.
type RepairReport struct {
	// Damage lists the places in the commit log that were damaged.
	Damage []*DamageError
	// Lost lists the messages that are gone, by queue. Their offsets are not used again.
	Lost []Loss
	// Unknown says that some of the damage lay where no index could show what it had held. More may
	// then be lost than is listed: the last messages of a queue, whose offsets will be used again,
	// a change of settings, or a deletion. And Lost may include offsets that had been cleaned away.
	Unknown bool
	// SetAside is the directory that holds the damaged bytes and a copy of this report.
	SetAside string
}

// A Loss is a run of offsets in one queue, both ends included. If the Topic is empty, they are the
// store's own records, and Queue says which: "cursors", "receipts", "scheduled", "prepared" or
// "transactions".
type Loss struct {
	Topic, Queue string
	First, Last  Offset
}

// Repair makes the store in a directory whole again. It keeps every intact record, those after the
// damage and the rest of a damaged batch included, moves the damaged bytes to a directory of their
// own, and makes all indexes again. The store must not be open for writing. If Repair is
// interrupted, the store may refuse to open until Repair has been called again.
func Repair(ctx context.Context, dir string, opts Options) (RepairReport, error) {
	if opts.ReadOnly {
		return RepairReport{}, fmt.Errorf("repair %s: %w", dir, ErrReadOnly)
	}
	done, err := repair.Run(ctx, opts.config(dir))
	if err != nil {
		return RepairReport{}, fmt.Errorf("repair %s: %w", dir, err)
	}
	report := RepairReport{Damage: done.Damage, Unknown: done.Unknown, SetAside: done.SetAside}
	for _, l := range done.Lost {
		report.Lost = append(report.Lost, Loss{l.Topic, l.Queue, Offset(l.First), Offset(l.Last)})
	}
	return report, nil
}
