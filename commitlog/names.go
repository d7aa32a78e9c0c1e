package commitlog

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/braidlog/braid/internal/base/vfs"
)

// Dir is the name of the log's directory in a store.
const Dir = "commitlog"

const nameDigits = 20

// A Segment is the name of one file of the log.
//
// A plain segment holds the log as it was written, and is named by its first position. A packed one
// holds what cleaning has kept of one or more older segments. Its name adds where they ended and
// how long the log was when they were cleaned, so a listing alone shows which files are current.
type Segment struct {
	Base      Position
	End, AsOf Position // zero in a plain segment
}

// Packed reports whether the segment is the output of cleaning.
func (s Segment) Packed() bool { return s.End != 0 }

// String returns the file's name.
func (s Segment) String() string {
	if s.Packed() {
		return padded(s.Base) + "-" + padded(s.End) + "-" + padded(s.AsOf)
	}
	return padded(s.Base)
}

func padded(p Position) string {
	digits := strconv.FormatInt(int64(p), 10)
	return strings.Repeat("0", nameDigits-len(digits)) + digits
}

func parseSegmentName(name string) (s Segment, ok bool) {
	parts := strings.Split(name, "-")
	if len(parts) != 1 && len(parts) != 3 {
		return s, false
	}
	for i, field := range []*Position{&s.Base, &s.End, &s.AsOf}[:len(parts)] {
		n, err := strconv.ParseUint(parts[i], 10, 62)
		if err != nil || len(parts[i]) != nameDigits {
			return s, false
		}
		*field = Position(n)
	}
	return s, len(parts) == 1 || s.Base < s.End && s.End <= s.AsOf
}

// A listing is what the log's directory holds.
type listing struct {
	current  []Segment // in order
	obsolete []string  // names of segments that have been replaced, and of unfinished ones
}

// resolve sorts out a directory's names. Cleaning takes whole segments, so ranges nest, and the widest
// and latest file replaces all within it.
func resolve(names []string) (l listing) {
	var all []Segment
	for _, name := range names {
		s, ok := parseSegmentName(strings.TrimSuffix(name, vfs.TempSuffix))
		if ok && strings.HasSuffix(name, vfs.TempSuffix) {
			l.obsolete = append(l.obsolete, name)
		} else if ok {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b Segment) int {
		return cmp.Or(cmp.Compare(a.Base, b.Base), cmp.Compare(b.End, a.End), cmp.Compare(b.AsOf, a.AsOf))
	})
	var covered Position
	for _, s := range all {
		if s.Base < covered {
			l.obsolete = append(l.obsolete, s.String())
		} else {
			l.current = append(l.current, s)
			covered = s.End
		}
	}
	return l
}

// list reads a directory, which has no segments if it is missing. Reading a directory is not atomic, and
// could miss both a file that a cleaner adds and one that it removes, so it reads until every name
// that it has seen is still there and nothing but later plain segments has come.
func list(fsys vfs.FS, dir string) (listing, error) {
	var before listing
	for first := true; ; first = false {
		names, err := fsys.List(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return listing{}, err
		}
		now := resolve(names)
		if !first && onlyGrew(before.current, now.current) {
			return now, nil
		}
		before = now
	}
}

// onlyGrew reports whether no segment has been cleaned between two listings.
func onlyGrew(before, now []Segment) bool {
	return len(now) >= len(before) && slices.Equal(before, now[:len(before)]) &&
		!slices.ContainsFunc(now[len(before):], Segment.Packed)
}

// IsSegmentName reports whether a name is one that a segment's file may have.
func IsSegmentName(name string) bool {
	_, ok := parseSegmentName(name)
	return ok
}
