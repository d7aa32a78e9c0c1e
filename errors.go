package braid

import (
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/consumer"
)

// Test for these with [errors.Is]. The errors that match them name the cause.
var (
	// ErrInvalid is a name, message, setting or ID that the store does not accept. Nothing was
	// written, and the store stays usable.
	ErrInvalid = errs.Invalid
	// ErrTooLarge is input past a limit. It matches ErrInvalid as well.
	ErrTooLarge = errs.TooLarge
	// ErrStaleToken is a [Token] from writes that the store has lost, or one that has missed a deletion which
	// the store can no longer report. It matches ErrInvalid as well, and the error holds a [StaleTokenError].
	ErrStaleToken = errs.StaleToken
	// ErrNotFound is an ID that names no message in this store, a scheduled message that has been released
	// or cancelled, a cursor that [Inbox.MarkRead] does not find, or a transaction that the store does not know.
	ErrNotFound = errs.NotFound
	// ErrConflict is a write that another has got ahead of: a failed condition such as [ExpectNext], or a step that
	// does not fit its transaction. It is also a group that runs already. Nothing was written.
	ErrConflict = errs.Conflict
	// ErrNotStore is a path that holds something other than a store. A read-only Open where there
	// is nothing at all matches [io/fs.ErrNotExist] as well.
	ErrNotStore = errs.NotStore
	// ErrNewerFormat is a store that a later release has written.
	ErrNewerFormat = errs.NewerFormat
	// ErrLocked is a store that is already open for writing, in this process or another.
	ErrLocked = errs.Locked
	// ErrReadOnly is a write to a store that was opened with Options.ReadOnly.
	ErrReadOnly = errs.ReadOnly
	// ErrClosed is a call that came, or was still waiting, after Close.
	ErrClosed = errs.Closed
	// ErrDamaged is bytes that were once durable and are now wrong or missing. The error holds a
	// [DamageError].
	ErrDamaged = errs.Damaged
	// ErrNoSpace is a full disk. Reads go on, and writes work again once there is room.
	ErrNoSpace = errs.NoSpace
	// ErrStoreFull is a write that would take the store past its store.max.bytes. It matches
	// ErrNoSpace as well.
	ErrStoreFull = errs.StoreFull
	// ErrTrimmed is a read from an offset that retention or a deletion has trimmed off its queue's
	// start. The error says which offsets are gone; read from Start to go on after them.
	ErrTrimmed = errs.Trimmed
	// ErrWriteFailed is a write or a sync that the disk failed. Reads go on, but the store refuses
	// writes until it has been closed and opened again.
	ErrWriteFailed = errs.WriteFailed
	// ErrOutcomeUnknown is a write that reached the log, but whose context ended or whose disk
	// failed before it could be acknowledged. It is stored whole or not at all.
	ErrOutcomeUnknown = errs.OutcomeUnknown
)

// ErrPermanent is for the handler of a consumer group to wrap where no further attempt would help.
var ErrPermanent = consumer.ErrPermanent

// A DamageError says where a store is damaged. Find it with [errors.As], as a pointer. Its fields are:
//
//	File   string // the file's path
//	Byte   int64  // where the damage starts, from the start of the file
//	Reason string // what is wrong there
type DamageError = errs.Damage
