package indexfile

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A fileWriter takes entries by group and then newest first, and adds the copies and the slots.
type fileWriter struct {
	w      *view.Writer
	slots  []slotSummary // a power of two of them, so that they can be thinned out
	count  uint32
	group  []entry // not yet written
	buf    []byte
	flags  uint32
	lowest commitlog.Position
}

// A slotSummary counts a slot's entries until finish knows where they start.
type slotSummary struct{ entries, filter uint32 }

// newFileWriter sizes the slots for at most so many entries.
func newFileWriter(w *view.Writer, entries int64) *fileWriter {
	slots := int64(1) << bits.Len64(uint64(entries/(2*entriesPerSlot)))
	return &fileWriter{w: w, slots: make([]slotSummary, slots), lowest: math.MaxInt64}
}

func (f *fileWriter) add(e entry) {
	if len(f.group) > 0 && f.group[0].word.group() != e.word.group() {
		f.endGroup()
	}
	f.group = append(f.group, e)
}

func (f *fileWriter) endGroup() {
	first := f.group[0]
	s := &f.slots[slotOf(first.word, int64(len(f.slots)))]
	s.filter |= filterBits(first.word)
	if first.word&lookupBit != 0 {
		f.flags |= flagLookupKeys
	}
	f.lowest = min(f.lowest, f.group[len(f.group)-1].position)
	f.putGroup(s, 0)
	if len(f.group) > scanEntries && slices.ContainsFunc(f.group, func(e entry) bool { return e.word != first.word }) {
		slices.SortFunc(f.group, func(a, b entry) int {
			return cmp.Or(cmp.Compare(a.word, b.word), cmp.Compare(b.position, a.position))
		})
		f.putGroup(s, copyBit)
	}
	f.group = f.group[:0]
}

func (f *fileWriter) putGroup(s *slotSummary, flag word) {
	for _, e := range f.group {
		e.word |= flag
		f.buf = e.appendTo(f.buf)
		f.spill()
	}
	s.entries += uint32(len(f.group))
	f.count += uint32(len(f.group))
}

// spill passes on what has gathered in buf, once that is worth a call.
func (f *fileWriter) spill() {
	const bufferBytes = 4096
	if len(f.buf) >= bufferBytes {
		f.w.Put(f.buf)
		f.buf = f.buf[:0]
	}
}

// thin joins neighbouring slots while there are too many, as when a merge has dropped entries.
func (f *fileWriter) thin() {
	for len(f.slots) > 1 && len(f.slots)*entriesPerSlot > int(f.count) {
		for i := range len(f.slots) / 2 {
			low, high := f.slots[2*i], f.slots[2*i+1]
			f.slots[i] = slotSummary{low.entries + high.entries, low.filter | high.filter}
		}
		f.slots = f.slots[:len(f.slots)/2]
	}
}

func (f *fileWriter) finish() error {
	if len(f.group) > 0 {
		f.endGroup()
	}
	f.thin()
	var start uint32
	for _, s := range f.slots {
		f.buf = le.AppendUint32(le.AppendUint32(f.buf, start), s.filter)
		f.spill()
		start += s.entries
	}
	f.w.Put(f.buf)
	f.w.PutUint32(f.count)
	f.w.PutUint32(uint32(len(f.slots)))
	f.w.PutUint32(f.flags)
	f.w.PutUint64(uint64(f.lowest))
	return f.w.Err()
}

// A source reads a file's entries in order, without the copies.
type source struct {
	entries view.Section
	read    int64  // bytes taken from entries
	rest    []byte // taken and not yet used
	head    entry
}

// advance moves head to the next entry, and reports whether there was one.
func (s *source) advance() (bool, error) {
	const stepBytes = 1024 * entryBytes
	for {
		if len(s.rest) == 0 {
			var err error
			if s.rest, err = s.entries.Read(s.read, min(stepBytes, s.entries.Len()-s.read)); len(s.rest) == 0 {
				return false, err
			}
			s.read += int64(len(s.rest))
		}
		if s.head, s.rest = entryOf(s.rest), s.rest[entryBytes:]; s.head.word&copyBit == 0 {
			return true, nil
		}
	}
}

// merge writes files, given oldest first, as one, without the entries of records that have been
// cleaned away.
func merge(w *view.Writer, files []*file, removed *commitlog.RemovedSet) error {
	var total int64
	sources := make([]source, 0, len(files)) // newest first, so that the newest wins a tie
	for _, f := range slices.Backward(files) {
		total += f.count()
		s := source{entries: f.entries}
		if ok, err := s.advance(); err != nil {
			return err
		} else if ok {
			sources = append(sources, s)
		}
	}
	out := newFileWriter(w, total)
	for len(sources) > 0 && w.Err() == nil {
		least := 0
		for i := range sources {
			if sources[i].head.word.group() < sources[least].head.word.group() {
				least = i
			}
		}
		if e := sources[least].head; removed.Kept(e.position) {
			out.add(e)
		}
		if ok, err := sources[least].advance(); err != nil {
			return err
		} else if !ok {
			sources = slices.Delete(sources, least, least+1)
		}
	}
	return out.finish()
}
