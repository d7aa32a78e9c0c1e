// Package exit turns an error into what the user sees of it: one line of text, a hint on what to do next, and an exit
// status. A status is promised to scripts, so an error that a command does not classify itself gets it from one table.
package exit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/cmd/store/internal/crashtest"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/admin/socket"
)

// A Status says to a script how a command ended.
type Status int

// The exit statuses.
const (
	Done     Status = 0
	NotFound Status = 1
	Usage    Status = 2 // bad usage or input
	Damaged  Status = 3
	Failed   Status = 4
)

// ErrOutputClosed says that the reader of standard output has had enough, as head does. That is no
// failure, unless the command had other work left.
var ErrOutputClosed = errors.New("standard output was closed")

// A failure is an error that knows its exit status, and what to do next.
type failure struct {
	status Status
	cause  error
	hint   string
}

func (f *failure) Error() string { return f.cause.Error() }
func (f *failure) Unwrap() error { return f.cause }

// Error returns an error that ends the command with a status. hint says what to do next, and may be empty.
func Error(status Status, cause error, hint string) error { return &failure{status, cause, hint} }

// IsSuccess reports whether a command that returns err has succeeded. It has if its output was merely closed,
// unless Error or WithOutcome has made a failure of that.
func IsSuccess(err error) bool {
	_, explicit := errors.AsType[*failure](err)
	return err == nil || errors.Is(err, ErrOutputClosed) && !explicit
}

// Usagef returns the error for a command line that makes no sense. path is "store read" or the like.
func Usagef(path, format string, args ...any) error {
	return Error(Usage, fmt.Errorf(format, args...), fmt.Sprintf("See %q.", path+" --help"))
}

// knownErrors give the exit status and the hint for the library's errors. The first that matches counts, so
// the most serious come first.
var knownErrors = []failure{
	{
		Damaged, crashtest.ErrViolation,
		"Keep the directory that is named, since the failure may not recur, and report it with the seed.",
	},
	{
		Damaged, braid.ErrDamaged,
		`Run "store verify" to see how far the damage goes. Copy the directory, then run "store repair" to keep all that is intact.`,
	},
	{
		Failed, braid.ErrStoreFull,
		`Make room with "store delete" and "store compact", or raise store.max.bytes with "store config".`,
	},
	{Failed, braid.ErrNoSpace, "Make room on the disk, then try again."},
	{Failed, braid.ErrWriteFailed, "Check the disk, then try again."},
	{
		Failed, cluster.ErrDiverged,
		`The commands that only read work on a log that is set aside: give its path as --dir.`,
	},
	{
		Failed, cluster.ErrRemoved,
		"Its directory still opens for reading. To make that a plain store, remove the directory raft in it.",
	},
	{
		Failed, cluster.ErrRefused,
		"Both ends need certificates from one authority, each for the host in its node's address, or else both need --plain-tcp. Their releases have to speak the same protocol.",
	},
	{
		Failed, cluster.ErrUnavailable,
		`Check the addresses, and that a majority of the nodes is up. "store cluster status" shows which are.`,
	},
	{
		Failed, socket.ErrNoReply,
		"See whether the application still runs and what has become of the store, then try again.",
	},
	{Failed, socket.ErrNoSocket, "The application has stopped, or has closed its socket."},
	{
		Failed, braid.ErrLocked,
		"Stop the process that is writing, then try again. Commands that only read work meanwhile.",
	},
	{Failed, braid.ErrNewerFormat, "Use a newer release of this program."},
	{Failed, commitlog.ErrCleaned, "The writer's cleaner replaced a segment meanwhile. Try again."},
	{
		Usage, braid.ErrNotStore,
		`Check --dir or BRAID_DIR. To make a store, run "store append" on a new or empty directory.`,
	},
	{Usage, braid.ErrInvalid, ""},
	{NotFound, braid.ErrNotFound, ""},
	{Failed, fs.ErrPermission, "Check the permissions, or run as the user who owns the files."},
}

// Classify returns the exit status for an error, and what to do next if the error does not say.
func Classify(err error) (status Status, hint string) {
	var f *failure
	if errors.As(err, &f) {
		return f.status, f.hint
	}
	for _, v := range knownErrors {
		if errors.Is(err, v.cause) {
			return v.status, v.hint
		}
	}
	return Failed, ""
}

// WithOutcome puts before an error's hint a sentence on what has become of the store.
func WithOutcome(err error, outcome string) error {
	status, hint := Classify(err)
	return Error(status, err, strings.TrimSpace(outcome+" "+hint))
}

// noise is what the library's errors say for a program's sake, and the words to put in its place.
var noise = strings.NewReplacer(
	braid.ErrInvalid.Error()+": ", "",
	context.Canceled.Error(), "interrupted",
	context.DeadlineExceeded.Error(), "timed out",
	" ("+fs.ErrNotExist.Error()+")", "",
)

// Describe words an error on one line, unless the user's own text breaks it.
func Describe(err error) string { return noise.Replace(flatten(err)) }

// flatten returns an error's text, with semicolons where errors.Join put line breaks.
func flatten(err error) string {
	text := err.Error()
	var causes []error
	switch wrapper := err.(type) { //nolint:errorlint // this walks the tree, one level at a time
	case interface{ Unwrap() error }:
		causes = []error{wrapper.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = wrapper.Unwrap()
	}
	for _, cause := range causes {
		if cause != nil && strings.Contains(text, "\n") {
			text = strings.Replace(text, cause.Error()+"\n", cause.Error()+"; ", 1)
			text = strings.Replace(text, cause.Error(), flatten(cause), 1)
		}
	}
	return text
}
