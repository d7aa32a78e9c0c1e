package braid

import (
	"context"
	"fmt"

	"github.com/braidlog/braid/internal/maintenance/repair"
	"github.com/braidlog/braid/internal/maintenance/verify"
)

// A VerifyReport is what [Verify] found.
type VerifyReport struct {
	Segments int
	Records  int64 // intact ones, of every kind
	Messages int64 // among them, dead ones included
	// Damage lists the first thousand damaged places.
	Damage []*DamageError
	// LogDamaged says that some are in the commit log, which takes [Repair] to mend. Damage to the
	// rest loses nothing, and [Store.Rebuild] mends it.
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
	// Unknown says that some of the damage lay where no index could tell what it had held. More may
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
