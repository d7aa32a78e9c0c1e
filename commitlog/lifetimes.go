package commitlog

import (
	"cmp"
	"errors"
	"hash/crc32"
	"math"
	"slices"

	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	lifetimeBytes = 16
	// maxLifetimes bounds what a packed segment keeps. Past it, the nearest are joined, which errs towards refusing.
	maxLifetimes = 256

	badLifetimes = "the packed segment's list of lifetimes fails its checksum"
)

// A Lifetime is the times From..To-1, at which a record that cleaning has removed may have been alive. The log cannot
// be restored to such a time.
type Lifetime struct{ From, To Stamp }

// Until returns the lifetime of a record of which nothing is known but that it was dead by a time.
func Until(t Stamp) Lifetime { return Lifetime{math.MinInt64, t} }

// Covers reports whether the record was alive at a time.
func (l Lifetime) Covers(t Stamp) bool { return l.From <= t && t < l.To }

// Lifetimes is a union of lifetimes, in bounded memory. The zero value is empty.
type Lifetimes struct{ list []Lifetime }

// Add adds a lifetime. One that ends before it begins was measured by a clock that has been set back, so its real
// beginning is unknown.
func (ls *Lifetimes) Add(l Lifetime) {
	if l.From > l.To {
		l = Until(l.To)
	}
	if l.From == l.To {
		return
	}
	if n := len(ls.list); n > 0 && ls.list[n-1].Covers(l.From) { // as it mostly does, for records in order
		ls.list[n-1].To = max(ls.list[n-1].To, l.To)
		return
	}
	ls.list = append(ls.list, l)
	if len(ls.list) >= 4*maxLifetimes {
		ls.list = ls.joined()
	}
}

// joined returns at most maxLifetimes that cover all, in order and apart.
func (ls *Lifetimes) joined() []Lifetime {
	slices.SortFunc(ls.list, func(a, b Lifetime) int { return cmp.Compare(a.From, b.From) })
	list := joinWithin(ls.list, 0)
	if len(list) <= maxLifetimes {
		return list
	}
	gaps := make([]uint64, len(list)-1)
	for i := range gaps {
		gaps[i] = uint64(list[i+1].From - list[i].To)
	}
	slices.Sort(gaps)
	return joinWithin(list, gaps[len(list)-maxLifetimes-1])
}

// joinWithin joins the neighbours among sorted lifetimes that are at most so many nanoseconds apart.
func joinWithin(sorted []Lifetime, gap uint64) (joined []Lifetime) {
	for _, l := range sorted {
		last := len(joined) - 1
		if last >= 0 && (l.From <= joined[last].To || uint64(l.From-joined[last].To) <= gap) {
			joined[last].To = max(joined[last].To, l.To)
		} else {
			joined = append(joined, l)
		}
	}
	return joined
}

func (ls *Lifetimes) encode() (b []byte) {
	for _, l := range ls.joined() {
		b = le.AppendUint64(b, uint64(l.From))
		b = le.AppendUint64(b, uint64(l.To))
	}
	return b
}

// lifetimes reads the lifetimes of a packed segment. Format 1 kept none, so there any record may have lived until the
// cleaning.
func (d *directory) lifetimes(s Segment, file vfs.File, f footer) (list []Lifetime, _ error) {
	if f.format1 {
		return []Lifetime{Until(f.cleanedAt)}, nil
	}
	b, err := vfs.ReadUpTo(file, make([]byte, f.start-f.tableEnd), f.tableEnd)
	if err != nil {
		return nil, err
	}
	if crc32.Checksum(b, castagnoli) != f.lifetimesSum {
		return nil, d.damageAt(s, f.tableEnd, badLifetimes)
	}
	for ; len(b) >= lifetimeBytes; b = b[lifetimeBytes:] {
		list = append(list, Lifetime{Stamp(le.Uint64(b)), Stamp(le.Uint64(b[8:]))})
	}
	return list, nil
}

// A Cleaning is what a packed segment says of how it came about.
type Cleaning struct {
	At Stamp
	// Lifetimes covers all times at which a record that a restore would miss was alive.
	Lifetimes []Lifetime
}

// Cleaning describes a packed segment.
func (l *Log) Cleaning(s Segment) (c Cleaning, err error) {
	file, err := l.open(s, vfs.ReadOnly)
	if err != nil {
		return c, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return c, err
	}
	f, err := l.footer(s, file, size)
	if err != nil {
		return c, err
	}
	c.At = f.cleanedAt
	c.Lifetimes, err = l.lifetimes(s, file, f)
	return c, err
}
