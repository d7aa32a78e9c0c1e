package commitlog

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	momentBytes   = 16
	lifetimeBytes = 2*momentBytes + 16
	// maxLifetimes bounds what a packed segment keeps. Past it, the nearest are joined, which errs towards refusing.
	maxLifetimes = 256

	badLifetimes = "the segment's list of lifetimes fails its checksum"
)

// A Moment is a point in the log's history: by the time At, the log had grown to Length.
type Moment struct {
	Length Position
	At     Stamp // NoStamp if it is not known
}

// NoStamp is earlier than any reading of the clock.
const NoStamp Stamp = math.MinInt64

// MomentOf returns the moment at which the record at a position was stored. Its Length is just past the position.
func MomentOf(p Position, storedAt Stamp) Moment { return Moment{Length: p + 1, At: storedAt} }

// AtRewrite stands for the moment of the rewrite that removes a record, which the rewrite fills in.
var AtRewrite = Moment{Length: math.MaxInt64, At: Never}

// A Lifetime runs from the moment at which a removed record was stored to one by which it was dead. The log cannot be
// restored to a length in between. Lengths decide that, since they ascend whatever the clock does.
type Lifetime struct {
	From, To Moment
	// A lifetime that has been joined from several has the least and the greatest of their times here. Those lie
	// outside its own only if the clock was set back. In any other lifetime, both are zero.
	Earliest, Latest Stamp
}

// LifetimeOfAll returns a lifetime that covers any record in a segment, for when those are not known one by one.
func LifetimeOfAll(s Segment) Lifetime {
	return Lifetime{From: Moment{Length: s.Base + 1, At: NoStamp}, To: AtRewrite}
}

// Covers reports whether the record was alive while the log had a length.
func (l Lifetime) Covers(length Position) bool {
	return l.From.Length <= length && length < l.To.Length
}

// join makes the lifetime cover another that starts no sooner.
func (l *Lifetime) join(later Lifetime) {
	earliest, latest := l.knownTimes()
	laterEarliest, laterLatest := later.knownTimes()
	l.Earliest = min(earliest, laterEarliest)
	l.Latest = max(latest, laterLatest)
	if later.To.Length > l.To.Length {
		l.To = later.To
	}
}

// knownTimes returns the least and the greatest time within the lifetime, or Never and NoStamp if it has none.
func (l *Lifetime) knownTimes() (earliest, latest Stamp) {
	earliest, latest = Never, NoStamp
	for _, t := range [...]Stamp{l.From.At, l.To.At, l.Earliest, l.Latest} {
		if t != 0 && t != NoStamp && t != Never {
			earliest = min(earliest, t)
			latest = max(latest, t)
		}
	}
	return earliest, latest
}

// Lifetimes is a union of lifetimes, in bounded memory. The zero value is empty.
type Lifetimes struct{ list []Lifetime }

// Add adds a lifetime.
func (ls *Lifetimes) Add(l Lifetime) {
	if n := len(ls.list); n > 0 && ls.list[n-1].Covers(l.From.Length) { // as it mostly does, for records in order
		ls.list[n-1].join(l)
		return
	}
	ls.list = append(ls.list, l)
	if len(ls.list) >= 4*maxLifetimes {
		ls.list = ls.joined()
	}
}

// joined returns at most maxLifetimes that cover all, in order and apart.
func (ls *Lifetimes) joined() []Lifetime {
	slices.SortFunc(ls.list, func(a, b Lifetime) int { return cmp.Compare(a.From.Length, b.From.Length) })
	list := joinWithin(ls.list, 0)
	if len(list) <= maxLifetimes {
		return list
	}
	gaps := make([]uint64, len(list)-1)
	for i := range gaps {
		gaps[i] = timeBetween(list[i], list[i+1])
	}
	slices.Sort(gaps)
	return joinWithin(list, gaps[len(list)-maxLifetimes-1])
}

// timeBetween returns the nanoseconds from one lifetime's end to a later one's start. If the clock has been set back in
// between, the result wraps round, so those are the last to be joined.
func timeBetween(earlier, later Lifetime) uint64 { return uint64(later.From.At - earlier.To.At) }

// joinWithin joins the neighbours among sorted lifetimes that overlap, or are at most so many nanoseconds apart.
func joinWithin(sorted []Lifetime, gap uint64) (joined []Lifetime) {
	for _, l := range sorted {
		last := len(joined) - 1
		if last >= 0 && (l.From.Length <= joined[last].To.Length || timeBetween(joined[last], l) <= gap) {
			joined[last].join(l)
		} else {
			joined = append(joined, l)
		}
	}
	return joined
}

// encode returns the lifetimes as a packed segment keeps them, given the moment of its rewrite.
func (ls *Lifetimes) encode(rewrite Moment) (b []byte) {
	for _, l := range ls.joined() {
		if l.To == AtRewrite {
			l.To = rewrite
		}
		b = l.From.appendTo(b)
		b = l.To.appendTo(b)
		b = le.AppendUint64(b, uint64(l.Earliest))
		b = le.AppendUint64(b, uint64(l.Latest))
	}
	return b
}

func (m Moment) appendTo(b []byte) []byte {
	b = le.AppendUint64(b, uint64(m.Length))
	return le.AppendUint64(b, uint64(m.At))
}

func readMoment(b []byte) Moment {
	return Moment{Length: Position(le.Uint64(b)), At: Stamp(le.Uint64(b[8:]))}
}

// lifetimes reads the lifetimes of a packed segment. Format 1 kept none, so there any record may have lived until the
// cleaning.
func (d *directory) lifetimes(s Segment, file vfs.File, f footer) ([]Lifetime, error) {
	if f.format1 {
		all := LifetimeOfAll(s)
		all.To = Moment{Length: s.AsOf, At: f.cleanedAt}
		return []Lifetime{all}, nil
	}
	return d.readLifetimes(s, file, f.tableEnd, f.start, f.lifetimesSum)
}

func (d *directory) readLifetimes(s Segment, file vfs.File, from, to int64, sum uint32) (list []Lifetime, _ error) {
	b, err := d.readSection(s, file, from, to, sum, badLifetimes)
	if err != nil {
		return nil, err
	}
	for ; len(b) >= lifetimeBytes; b = b[lifetimeBytes:] {
		times := b[2*momentBytes:]
		list = append(list, Lifetime{
			From: readMoment(b), To: readMoment(b[momentBytes:]),
			Earliest: Stamp(le.Uint64(times)), Latest: Stamp(le.Uint64(times[8:])),
		})
	}
	return list, nil
}

// A Cleaning is what a rewritten file says of how it came about.
type Cleaning struct {
	Moment // of the rewrite
	// Lifetimes covers each length of the log at which a record that a restore would miss was alive.
	Lifetimes []Lifetime
}

// Cleaning describes a rewritten file.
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
	if s.Sorted() {
		f, err := l.partFooter(s, file, size)
		if err != nil {
			return c, err
		}
		c.Moment = Moment{Length: s.AsOf, At: f.cleanedAt}
		c.Lifetimes, err = l.readLifetimes(s, file, f.lifetimesAt, f.footerAt, f.lifetimesSum)
		return c, err
	}
	f, err := l.footer(s, file, size)
	if err != nil {
		return c, err
	}
	c.Moment = Moment{Length: s.AsOf, At: f.cleanedAt}
	c.Lifetimes, err = l.lifetimes(s, file, f)
	return c, err
}
