// Package errs holds the errors that every layer shares and package braid exports. It stands
// below everything else, so that an error keeps its identity on the way up.
package errs

import (
	"errors"
	"fmt"
)

// Package braid documents what each of these means to a caller.
//
//nolint:revive,staticcheck // the package's name is their prefix
var (
	Invalid        = errors.New("invalid input")
	TooLarge       = fmt.Errorf("%w: too large", Invalid)
	StaleToken     = fmt.Errorf("%w: the token is stale", Invalid)
	NotFound       = errors.New("not found")
	Conflict       = errors.New("conflict")
	NotStore       = errors.New("not a Braid store")
	NewerFormat    = errors.New("store has a newer format")
	Locked         = errors.New("store is locked by another writer")
	ReadOnly       = errors.New("store is open read-only")
	Closed         = errors.New("store is closed")
	Damaged        = errors.New("store is damaged")
	NoSpace        = errors.New("no space left")
	StoreFull      = fmt.Errorf("%w: the store has reached store.max.bytes", NoSpace)
	Trimmed        = errors.New("the offset has been trimmed")
	WriteFailed    = errors.New("store refuses writes until it is reopened")
	Unavailable    = errors.New("the cluster is unavailable")
	Removed        = errors.New("the node has been removed from its cluster")
	OutcomeUnknown = errors.New("the write may or may not have been stored")
)

// Damage says which bytes of a store are wrong or missing. It matches Damaged.
type Damage struct {
	File   string // the file's path
	Byte   int64  // where the damage starts, from the start of the file
	Reason string // what is wrong there
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%v: %s at byte %d: %s", Damaged, d.File, d.Byte, d.Reason)
}

// Unwrap returns Damaged.
func (d *Damage) Unwrap() error { return Damaged }

// Invalidf returns an error that matches Invalid.
func Invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", Invalid, fmt.Errorf(format, args...))
}
