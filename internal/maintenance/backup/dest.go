package backup

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/braidlog/braid/internal/base/errs"
)

// ErrNoViews marks a failure that came once the new log was in place. The copy holds every record.
var ErrNoViews = errors.New("the log is copied whole, but the indexes are not")

// A DestError is a reason not to copy into a directory. It says nothing about the source.
type DestError struct{ Err error }

func (e *DestError) Error() string { return e.Err.Error() }
func (e *DestError) Unwrap() error { return e.Err }

// refuse returns the error for a directory that holds something that a copy must not replace.
func (j *job) refuse(why string) error { return &DestError{errs.Invalidf("%s %s", j.dest.Path, why)} }

// checkApart refuses two absolute paths of which one is, or lies in, the other. A store removes the
// files that it does not know from its directories, and a copy inside its source is lost with it.
func checkApart(source, dest string) error {
	const advice = "; use a directory elsewhere"
	switch from, to := resolve(source), resolve(dest); {
	case sameDirectory(from, to):
		return &DestError{errs.Invalidf("%s is the source itself"+advice, dest)}
	case inside(to, from):
		return &DestError{errs.Invalidf("%s lies inside the source"+advice, dest)}
	case inside(from, to):
		return &DestError{errs.Invalidf("%s has the source inside it"+advice, dest)}
	}
	return nil
}

// resolve follows the symbolic links in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

func inside(path, dir string) bool {
	parent := filepath.Dir(path)
	return parent != path && (sameDirectory(parent, dir) || inside(parent, dir))
}

// sameDirectory sees through what resolve does not: bind mounts, and names that differ in case on macOS.
func sameDirectory(a, b string) bool {
	if a == b { // though it may not exist yet
		return true
	}
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
