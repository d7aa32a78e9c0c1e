package transport

import (
	"errors"

	"github.com/braidlog/braid/internal/base/errs"
)

// ErrNotLeader is a node's answer to a call that only a leader takes.
var ErrNotLeader = errors.New("the node is not the leader")

// kinds are the errors that keep their identity across a call, the more specific first.
var kinds = []struct {
	name string
	err  error
}{
	{"not leader", ErrNotLeader},
	{"removed", errs.Removed},
	{"diverged", errs.Diverged},
	{"invalid", errs.Invalid},
	{"not found", errs.NotFound},
	{"conflict", errs.Conflict},
	{"damaged", errs.Damaged},
	{"store full", errs.StoreFull},
	{"no space", errs.NoSpace},
	{"unavailable", errs.Unavailable},
}

// A Failure is an error that the other end has answered with. If its kind is not known, it matches errs.Unavailable, so
// that the caller does not mistake the other node's failure for its own.
type Failure struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
	// Leader is where to ask instead, if that is known.
	Leader string `json:"leader,omitempty"`
}

// NotLeader returns ErrNotLeader with the leader's address, which may be empty.
func NotLeader(leader string) error {
	f := failureOf(ErrNotLeader)
	f.Leader = leader
	return f
}

func failureOf(err error) *Failure {
	f := &Failure{Text: err.Error()}
	if inner, ok := errors.AsType[*Failure](err); ok {
		f.Leader = inner.Leader
	}
	for _, k := range kinds {
		if errors.Is(err, k.err) {
			f.Kind = k.name
			break
		}
	}
	return f
}

func (f *Failure) Error() string { return f.Text }

// Unwrap returns the error of the failure's kind.
func (f *Failure) Unwrap() error {
	for _, k := range kinds {
		if k.name == f.Kind {
			return k.err
		}
	}
	return errs.Unavailable
}
