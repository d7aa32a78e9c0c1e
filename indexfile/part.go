package indexfile

import (
	"math/bits"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A part is up to partEntries of a file's entries, with all that it takes to search them:
//
//	| entry ... | index of each slot's first entry, u16 ... | entries u16 | index of an entry, u16 ... | filter |
//
// The slots cut the part's range of groups into equal ranges, so an entry keeps only its group's distance from the
// start of its slot. Its fields are as wide as the part needs, and lie side by side without padding:
//
//	| group in its slot | queue | dedupe bit | second less the first | position less the lowest |
//
// Most files lack the key that is looked for, and the filter says so from one page. The list of indexes before it
// has the entries of crowded groups, by group and then by queue, so that a lookup in one queue can bisect them. A group
// is crowded if it has more than scanEntries in the part, in more than one queue.
const (
	partEntries    = 1 << 14
	entriesPerSlot = 8 // at most on average, and more than half as many
	scanEntries    = 32
	indexBytes     = 2
)

// A summary describes a part:
//
//	| first group u64 | last group u64 | lowest position u64 | highest position u64 | first second u32 |
//	| last second u32 | entries u16 | groups u16 | crowded entries u16 | flags u16 |
type summary struct {
	first, last             group
	lowest, highest         commitlog.Position
	firstSecond, lastSecond uint32
	count, groups, crowded  int
	flags                   uint16
}

const summaryBytes = 48

// A part's flags say which kinds of key it has.
const (
	flagLookupKeys = 1 << iota
	flagDedupeKeys
)

func summaryOf(b []byte) summary {
	return summary{
		first: group(le.Uint64(b)), last: group(le.Uint64(b[8:])),
		lowest: commitlog.Position(le.Uint64(b[16:])), highest: commitlog.Position(le.Uint64(b[24:])),
		firstSecond: le.Uint32(b[32:]), lastSecond: le.Uint32(b[36:]),
		count: int(le.Uint16(b[40:])), groups: int(le.Uint16(b[42:])), crowded: int(le.Uint16(b[44:])),
		flags: le.Uint16(b[46:]),
	}
}

func (s *summary) appendTo(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint64(b, uint64(s.first)), uint64(s.last))
	b = le.AppendUint64(le.AppendUint64(b, uint64(s.lowest)), uint64(s.highest))
	b = le.AppendUint32(le.AppendUint32(b, s.firstSecond), s.lastSecond)
	b = le.AppendUint16(le.AppendUint16(b, uint16(s.count)), uint16(s.groups))
	return le.AppendUint16(le.AppendUint16(b, uint16(s.crowded)), s.flags)
}

func (s *summary) valid() bool {
	return s.count > 0 && s.first <= s.last && s.last < 1<<groupBits && 0 <= s.lowest && s.lowest <= s.highest &&
		s.firstSecond <= s.lastSecond
}

// mayMatch reports whether a probe's group and bounds meet the part's.
func (s *summary) mayMatch(p *probe) bool {
	return s.first <= p.word.group() && s.lowest < p.below && s.highest >= p.from &&
		s.firstSecond <= p.last && s.lastSecond >= p.first &&
		(p.word&lookupBit == 0 || s.flags&flagLookupKeys != 0) && (!p.dedupeOnly || s.flags&flagDedupeKeys != 0)
}

// widths are those of an entry's fields, in bits. They follow from the summary.
type widths struct{ inSlot, second, position, entry uint }

func (s *summary) widths() (w widths) {
	w.inSlot = uint(bits.Len64(uint64(s.last-s.first) / uint64((s.count+entriesPerSlot-1)/entriesPerSlot) / 2))
	w.second = uint(bits.Len32(s.lastSecond - s.firstSecond))
	w.position = uint(bits.Len64(uint64(s.highest - s.lowest)))
	w.entry = w.inSlot + queueBits + 1 + w.second + w.position
	return w
}

type part struct {
	summary
	bits                    widths
	filter                  view.Filter
	slots, entries, byQueue view.Section
}

func (p *part) slotOf(g group) int { return int((g - p.first) >> p.bits.inSlot) }
func (p *part) slotCount() int     { return p.slotOf(p.last) + 1 }

// open takes the part from the start of a section, and returns what follows.
func (p *part) open(s view.Section) (rest view.Section, err error) {
	p.bits = p.widths()
	var filter view.Section
	sections := [...]*view.Section{&p.entries, &p.slots, &p.byQueue, &filter}
	lengths := [...]int{
		(p.count*int(p.bits.entry) + 7) / 8, (p.slotCount() + 1) * indexBytes, p.crowded * indexBytes,
		view.FilterBytes(p.groups),
	}
	var at int64
	for i, section := range sections {
		if *section, err = s.Slice(at, int64(lengths[i])); err != nil {
			return view.Section{}, err
		}
		at += int64(lengths[i])
	}
	if p.filter, err = view.OpenFilter(filter); err != nil {
		return view.Section{}, err
	}
	return s.Slice(at, s.Len()-at)
}

// A window is some entries of a part that have been checked.
type window struct {
	*part
	bytes  []byte
	origin int // the bit of those at which the part's first entry would start
}

// read checks the entries start..end-1.
func (p *part) read(start, end int) (window, error) {
	width := int(p.bits.entry)
	p.entries.Touch(int64(start*width/8), int64((end-start)*width/8))
	b, at, err := p.entries.ReadBits(int64(start*width), int64((end-start)*width))
	return window{p, b, int(at) - start*width}, err
}

func (w *window) start(index int) uint { return uint(w.origin + index*int(w.bits.entry)) }

// groupAt returns the group of an entry that lies in a slot.
func (w *window) groupAt(slot, index int) group {
	return w.first + group(slot)<<w.bits.inSlot + group(view.Bits(w.bytes, w.start(index), w.bits.inSlot))
}

// decode reads an entry that lies in a slot.
func (w *window) decode(slot, index int, e *entry) {
	at := w.start(index) + w.bits.inSlot
	middle := view.Bits(w.bytes, at, queueBits+1+w.bits.second)
	e.word = w.groupAt(slot, index).word() | word(middle)&queueMask
	e.dedupe = middle>>queueBits&1 != 0
	e.second = w.firstSecond + uint32(middle>>(queueBits+1))
	e.position = w.lowest + commitlog.Position(view.Bits(w.bytes, at+queueBits+1+w.bits.second, w.bits.position))
}
