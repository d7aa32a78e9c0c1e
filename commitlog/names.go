package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/braidlog/braid/internal/base/vfs"
)

// Dir is the name of the log's directory in a store.
const Dir = "commitlog"

const nameDigits = 20

// The words in the name of a sorted segment's part.
const (
	sortedWord  = "sorted"
	cleanedWord = "cleaned"
	maxParts    = 1 << 16
)

const revisionPrefix = ".r"

// A Segment is the name of one file of the log.
//
// A plain segment holds the log as it was written, and is named by its first position. A rewritten one holds what
// cleaning has kept of one or more older segments. Its name adds where they ended and how long the log was when they
// were rewritten, so a listing alone shows which files are current. It is packed, which is in the order of the log, or
// sorted by queue. A sorted one has several files if it is large, which share Base, End and Parts.
type Segment struct {
	Base        Position
	End, AsOf   Position // zero in a plain segment
	Part, Parts int      // the file's number, from zero, and their count; zero unless the segment is sorted
	// KeepsAll says that a part lacks no record of a user's queue that the log has had in its range.
	KeepsAll bool
	// Revision counts the files that this one has replaced while the log kept its length. So no name ever stands for
	// two files, and a reader in another process notices each rewrite.
	Revision int
}

// Rewritten reports whether the segment is packed or sorted.
func (s Segment) Rewritten() bool { return s.End != 0 }

// Sorted reports whether the file is a part of a sorted segment.
func (s Segment) Sorted() bool { return s.Parts != 0 }

// cleaned reports whether messages or marks may have been removed from the file.
func (s Segment) cleaned() bool { return s.Rewritten() && !s.KeepsAll }

// sameSegment reports whether two files are the same segment, or parts of one, whenever they were written.
func (s Segment) sameSegment(other Segment) bool {
	return s.Base == other.Base && s.End == other.End && s.Parts == other.Parts
}

// String returns the file's name.
func (s Segment) String() string {
	if !s.Rewritten() {
		return padded(s.Base)
	}
	name := padded(s.Base) + "-" + padded(s.End) + "-" + padded(s.AsOf)
	if s.Sorted() {
		word := cleanedWord
		if s.KeepsAll {
			word = sortedWord
		}
		name += fmt.Sprintf(".%s-%d-of-%d", word, s.Part+1, s.Parts)
	}
	if s.Revision > 0 {
		name += revisionPrefix + strconv.Itoa(s.Revision)
	}
	return name
}

// after returns the name with the Revision that makes it replace its predecessor among the current files.
func (s Segment) after(current []Segment) Segment {
	s.Revision = 0
	for _, old := range filesAt(current, s.Base) {
		if old.sameSegment(s) && old.Part == s.Part && old.AsOf == s.AsOf {
			s.Revision = old.Revision + 1
		}
	}
	return s
}

func padded(p Position) string {
	digits := strconv.FormatInt(int64(p), 10)
	return strings.Repeat("0", nameDigits-len(digits)) + digits
}

func parseSegmentName(name string) (s Segment, ok bool) {
	unrevised, revision, revised := strings.Cut(name, revisionPrefix)
	if revised {
		s.Revision, _ = strconv.Atoi(revision) // The spelling is checked below.
	}
	positions, suffix, sorted := strings.Cut(unrevised, ".")
	parts := strings.Split(positions, "-")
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
	if len(parts) == 1 {
		return s, !sorted && !revised
	}
	if sorted && !parsePart(suffix, &s) {
		return s, false
	}
	return s, s.Base < s.End && s.End <= s.AsOf && s.String() == name
}

// parsePart reads the end of a part's name into s. The caller checks the spelling.
func parsePart(suffix string, s *Segment) bool {
	word, numbers, _ := strings.Cut(suffix, "-")
	_, err := fmt.Sscanf(numbers, "%d-of-%d", &s.Part, &s.Parts)
	s.KeepsAll = word == sortedWord
	s.Part--
	return err == nil && s.Part >= 0 && s.Part < s.Parts && s.Parts <= maxParts
}

// A listing is what the log's directory holds.
type listing struct {
	current  []Segment // in order
	obsolete []string  // names of segments that have been replaced, and of unfinished ones
}

// resolve sorts out a directory's names. Rewrites take whole segments, so ranges nest. The widest segment replaces all
// within it, a sorted one replaces a packed one of the same range, and the latest file of a name's place counts.
//
// A sorted segment is in force once it has all its parts. One that lacks a part is unfinished if what it was made from
// is still there. Otherwise the part has been lost, and the others must stay.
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
	slices.SortFunc(all, comparePrecedence)
	var covered Position
	for len(all) > 0 {
		n := 1
		for n < len(all) && all[n].sameSegment(all[0]) {
			n++
		}
		files := all[:n]
		all = all[n:]
		latest := slices.CompactFunc(slices.Clone(files), func(a, b Segment) bool { return a.Part == b.Part })
		unfinished := len(latest) < files[0].Parts && len(all) > 0 && all[0].Base == files[0].Base
		if files[0].Base < covered || unfinished {
			latest = nil
		} else {
			covered = files[0].End
		}
		l.current = append(l.current, latest...)
		for _, s := range files {
			if len(latest) > 0 && latest[0] == s {
				latest = latest[1:]
			} else {
				l.obsolete = append(l.obsolete, s.String())
			}
		}
	}
	return l
}

// comparePrecedence orders files by their places in the log, and puts each before those that it replaces.
func comparePrecedence(a, b Segment) int {
	return cmp.Or(
		cmp.Compare(a.Base, b.Base), cmp.Compare(b.End, a.End), cmp.Compare(b.Parts, a.Parts),
		cmp.Compare(a.Part, b.Part), cmp.Compare(b.AsOf, a.AsOf), cmp.Compare(b.Revision, a.Revision),
	)
}

// indexOf returns the index of the last file of the segment that p falls in, or -1.
func indexOf(segments []Segment, p Position) int {
	return sort.Search(len(segments), func(i int) bool { return segments[i].Base > p }) - 1
}

// indexFrom returns the index of the first file that starts at p or later.
func indexFrom(segments []Segment, p Position) int { return indexOf(segments, p-1) + 1 }

// indexOfName returns the index of a file, or -1.
func indexOfName(segments []Segment, s Segment) int {
	i, found := slices.BinarySearchFunc(segments, s, comparePrecedence)
	if !found || segments[i] != s {
		return -1
	}
	return i
}

// filesAt returns the files of the segment that has a base.
func filesAt(segments []Segment, base Position) []Segment {
	return segments[indexFrom(segments, base) : indexOf(segments, base)+1]
}

// eachSegment yields the files of each segment, with the base of the next segment or else end.
func eachSegment(segments []Segment, end Position) iter.Seq2[[]Segment, Position] {
	return func(yield func([]Segment, Position) bool) {
		for len(segments) > 0 {
			files, next := filesAt(segments, segments[0].Base), end
			segments = segments[len(files):]
			if len(segments) > 0 {
				next = segments[0].Base
			}
			if !yield(files, next) {
				return
			}
		}
	}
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
		!slices.ContainsFunc(now[len(before):], Segment.Rewritten)
}

// IsSegmentName reports whether a name is one that a segment's file may have.
func IsSegmentName(name string) bool {
	_, ok := parseSegmentName(name)
	return ok
}
