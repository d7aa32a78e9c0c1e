package main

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

// An exitStatus tells a script how a command ended.
type exitStatus int

const (
	exitDone     exitStatus = 0
	exitNotFound exitStatus = 1
	exitUsage    exitStatus = 2 // bad usage or input
	exitDamaged  exitStatus = 3
	exitFailed   exitStatus = 4
)

// errOutputClosed says that the reader of standard output has had enough, as head does. That is no
// failure, unless the command had other work left.
var errOutputClosed = errors.New("standard output was closed")

// A failure is an error that knows its exit status, and what to do next.
type failure struct {
	status exitStatus
	cause  error
	hint   string
}

func (f *failure) Error() string { return f.cause.Error() }
func (f *failure) Unwrap() error { return f.cause }

// usageIn returns the error for a command line that makes no sense. path is "store read" or the like.
func usageIn(path, format string, args ...any) error {
	return &failure{exitUsage, fmt.Errorf(format, args...), fmt.Sprintf("See %q.", path+" --help")}
}

// knownErrors give the exit status and the hint for the library's errors. The first that matches counts, so
// the most serious come first.
var knownErrors = []failure{
	{exitDamaged, crashtest.ErrViolation, "Keep the directory that is named, since the failure may not recur, and report it with the seed."},
	{exitDamaged, braid.ErrDamaged, `Run "store verify" to see how far the damage goes. Copy the directory, then run "store repair" to keep all that is intact.`},
	{exitFailed, braid.ErrStoreFull, `Make room with "store delete" and "store compact", or raise store.max.bytes with "store config".`},
	{exitFailed, braid.ErrNoSpace, "Make room on the disk, then try again."},
	{exitFailed, braid.ErrWriteFailed, "Check the disk, then try again."},
	{exitFailed, cluster.ErrDiverged, `The commands that only read work on a log that is set aside: give its path as --dir.`},
	{exitFailed, cluster.ErrRemoved, "Its directory still opens for reading. To make that a plain store, remove the directory raft in it."},
	{exitFailed, cluster.ErrRefused, "Both ends need certificates from one authority, each for the host in its node's address, or else both need --plain-tcp. Their releases have to speak the same protocol."},
	{exitFailed, cluster.ErrUnavailable, `Check the addresses, and that a majority of the nodes is up. "store cluster status" shows which are.`},
	{exitFailed, socket.ErrNoReply, "See whether the application still runs and what has become of the store, then try again."},
	{exitFailed, braid.ErrLocked, "Stop the process that is writing, then try again. Commands that only read work meanwhile."},
	{exitFailed, braid.ErrNewerFormat, "Use a newer release of this program."},
	{exitFailed, commitlog.ErrCleaned, "The writer's cleaner replaced a segment meanwhile. Try again."},
	{exitUsage, braid.ErrNotStore, `Check --dir or BRAID_DIR. To make a store, run "store append" on a new or empty directory.`},
	{exitUsage, braid.ErrInvalid, ""},
	{exitNotFound, braid.ErrNotFound, ""},
	{exitFailed, fs.ErrPermission, "Check the permissions, or run as the user who owns the files."},
}

// judge returns the exit status for an error, and what to do next if the error does not say.
func judge(err error) (status exitStatus, hint string) {
	var f *failure
	if errors.As(err, &f) {
		return f.status, f.hint
	}
	for _, v := range knownErrors {
		if errors.Is(err, v.cause) {
			return v.status, v.hint
		}
	}
	return exitFailed, ""
}

// withOutcome puts before an error's hint a sentence on what has become of the store.
func withOutcome(err error, outcome string) error {
	status, hint := judge(err)
	return &failure{status, err, strings.TrimSpace(outcome + " " + hint)}
}

// noise is what the library's errors say for a program's sake, and the words to put in its place.
var noise = strings.NewReplacer(
	braid.ErrInvalid.Error()+": ", "",
	context.Canceled.Error(), "interrupted",
	context.DeadlineExceeded.Error(), "timed out",
	" ("+fs.ErrNotExist.Error()+")", "",
)

// describe words an error on one line, unless the user's own text breaks it.
func describe(err error) string { return noise.Replace(flatten(err)) }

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
