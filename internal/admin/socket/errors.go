package socket

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// identities are the errors that errors.Is still finds on the far side, by their names on the wire.
var identities = map[string]error{
	"invalid":         errs.Invalid,
	"too large":       errs.TooLarge,
	"not found":       errs.NotFound,
	"conflict":        errs.Conflict,
	"not a store":     errs.NotStore,
	"newer format":    errs.NewerFormat,
	"locked":          errs.Locked,
	"read-only":       errs.ReadOnly,
	"closed":          errs.Closed,
	"damaged":         errs.Damaged,
	"no space":        errs.NoSpace,
	"store full":      errs.StoreFull,
	"trimmed":         errs.Trimmed,
	"write failed":    errs.WriteFailed,
	"outcome unknown": errs.OutcomeUnknown,
	"unavailable":     errs.Unavailable,
	"removed":         errs.Removed,
	"diverged":        errs.Diverged,
	"cleaned":         commitlog.ErrCleaned,
	"cancelled":       context.Canceled,
	"deadline":        context.DeadlineExceeded,
	"permission":      fs.ErrPermission,
	"no such file":    fs.ErrNotExist,
}

// A wireError is an error with its text, its identities and its tree of causes.
type wireError struct {
	Text    []byte       // a path in it need not be UTF-8
	Matches []string     `json:",omitempty"`
	Damage  *errs.Damage `json:",omitempty"`
	Causes  []*wireError `json:",omitempty"`
}

func wireErrorOf(err error) *wireError {
	if err == nil {
		return nil
	}
	w := &wireError{Text: []byte(err.Error())}
	for name, identity := range identities {
		if errors.Is(err, identity) {
			w.Matches = append(w.Matches, name)
		}
	}
	switch e := err.(type) { //nolint:errorlint // this walks the tree, one level at a time
	case *errs.Damage:
		w.Damage = e
	case interface{ Unwrap() error }:
		w.Causes = append(w.Causes, wireErrorOf(e.Unwrap()))
	case interface{ Unwrap() []error }:
		for _, cause := range e.Unwrap() {
			w.Causes = append(w.Causes, wireErrorOf(cause))
		}
	}
	return w
}

func (w *wireError) Error() string { return string(w.Text) }

func (w *wireError) Is(target error) bool {
	return slices.ContainsFunc(w.Matches, func(name string) bool { return identities[name] == target })
}

func (w *wireError) Unwrap() (causes []error) {
	if w.Damage != nil {
		causes = append(causes, w.Damage)
	}
	for _, cause := range w.Causes {
		if cause != nil {
			causes = append(causes, cause)
		}
	}
	return causes
}
