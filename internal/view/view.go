// Package view is what all views of the log share: their life cycle and their files.
//
// A view is a stack of layers. The newest is in memory and takes the records that the log has
// gained since the last checkpoint. A checkpoint freezes that layer and writes it out as a file,
// which never changes again; files of like size merge, so there are logarithmically many. Three
// things follow. An append touches no view file. A crash cannot harm a view, since the checkpoint
// names only whole, synced files. And a read-only store is a writer that never takes a checkpoint.
//
// docs/formats/views.md draws the bytes.
package view

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"unsafe"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/pace"
)

// ErrDamaged marks damage to a view, as opposed to the log. A rebuild repairs it.
var ErrDamaged = errors.New("a view must be rebuilt")

// IsLogDamage reports whether an error is about damage to the log, which no rebuild repairs.
func IsLogDamage(err error) bool { return errors.Is(err, errs.Damaged) && !errors.Is(err, ErrDamaged) }

// ErrOlderFormat calls for a rebuild as damage to a view does, although nothing is wrong.
var ErrOlderFormat = fmt.Errorf("%w: it is of an older format", ErrDamaged)

// ErrIncomplete calls for a rebuild too. The view lacks messages that were appended under other settings.
var ErrIncomplete = fmt.Errorf("%w: it lacks the keys from before a topic was compacted", ErrDamaged)

// ErrNotResident says that an answer would take a read of a file, which the caller must not wait for.
var ErrNotResident = errors.New("the queue's next offset is not in memory")

// A View is the life cycle of something derived from the log. Queries are on each view's own type,
// whose Life method returns this, and may run beside all of these.
type View interface {
	// Recover opens the files that a checkpoint lists. It comes first, if at all.
	Recover(files []checkpoint.File) error
	// Apply takes the log's next records, whose bytes and strings are only lent. It does no I/O.
	Apply(records []commitlog.Record)
	// Freeze sets aside all that has been applied, for Flush. It does not run beside Apply, nor
	// again before Flush has succeeded.
	Freeze()
	// Flush writes what is frozen to a durable file. After a failure it may be called again. The pacer may be nil.
	Flush(*pace.Pacer) error
	// Merge does the merges that are due, and reports whether there were any. One runs at a time.
	Merge(ctx context.Context, m Merging) (merged bool, err error)
	// AwaitReplaced waits for the queries that still read the inputs of merges. A sweep passes over a file that is in
	// use, and an erasure has to know that the next one removes them all. It does not run beside Merge.
	AwaitReplaced(ctx context.Context) error
	// Generation returns a number that differs after any merge.
	Generation() uint64
	// Check verifies every checksum of the files.
	Check() error
	// Dump describes each entry of a file's contents, until emit returns false.
	Dump(contents Section, emit Emit) error
	// Files returns the current files, newest first, for a checkpoint.
	Files() []checkpoint.File
	// Directory returns where the files are.
	Directory() *Directory
	// Close makes new queries fail with errs.Closed, and lets running ones finish.
	Close()
}

// Retired knows deleted queues by the digests of their names. A view that is keyed
// by queue leaves their rows out when it merges, and asks this instead. It asks after it has taken its
// own layers, so that a row cannot go between the two readings.
type Retired interface {
	// Next returns the offset at which a queue was deleted before it was last retired, or zero. All
	// offsets below that are dead, whether or not the queue has been appended to since.
	Next(queue commitlog.QueueName) (commitlog.Offset, error)
	// NextForGood is Next by the retirements that no power cut can take back.
	NextForGood(queue commitlog.QueueName) (commitlog.Offset, error)
}

// One returns a record as a run of one, for Apply. It copies nothing.
func One(r *commitlog.Record) []commitlog.Record { return unsafe.Slice(r, 1) }

// Borrow returns bytes as a string, for a function that does not keep it.
func Borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Merging says how far Merge goes.
type Merging struct {
	MaxBytes   int64                 // that the inputs of one merge may hold, and its output
	All        bool                  // rewrite every file, due or not
	RemovedSet *commitlog.RemovedSet // entries of records that the log no longer has are dropped
	Pacer      *pace.Pacer           // nil for full speed
	// Only, if set, chooses by their contents the files that are rewritten, each by itself. No merge that is due is
	// done.
	Only func(contents Section) (bool, error)
}

// An Emit takes the fields of one entry, and says whether to go on.
type Emit func(fields ...slog.Attr) (more bool)
