package indexfile

import (
	"fmt"
	"log/slog"
	"math"
	"math/bits"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A sealed file's contents are its entries, by group and then newest first, and the slots:
//
//	| entry ... | slot ... | count of entries u32 | trailer |
//
//	slot:    | index of its first entry u32 | filter u32 |
//	trailer: | slots u32 | flags u32 | lowest position u64 |
//
// Most files lack the key that is looked for. A slot's filter, the union of its keys' filterBits, says so
// without a second wait for memory, so a lookup slows little as files are added.
//
// A group of more than scanEntries, in more than one queue, is followed by a copy of itself that
// has copyBit set and is sorted by queue first. A lookup in one queue bisects the copy.
const (
	trailerBytes   = 16
	indexBytes     = 4
	slotBytes      = indexBytes + 4
	slotReadBytes  = slotBytes + indexBytes // a slot ends where the next begins
	entriesPerSlot = 2                      // at least, and fewer than twice as many
	scanEntries    = 32
	flagLookupKeys = 1
)

type file struct {
	entries, slots view.Section
	hasLookupKeys  bool
	lowest         commitlog.Position
}

func openFile(contents view.Section) (*file, error) {
	rest, trailer, err := contents.CutTail(trailerBytes)
	if err != nil {
		return nil, err
	}
	flags := le.Uint32(trailer[4:])
	f := &file{
		hasLookupKeys: flags&flagLookupKeys != 0,
		lowest:        commitlog.Position(le.Uint64(trailer[8:])),
	}
	slotsLen := int64(le.Uint32(trailer))*slotBytes + indexBytes
	if f.entries, err = rest.Slice(0, rest.Len()-slotsLen); err != nil {
		return nil, err
	}
	if f.entries.Len()%entryBytes != 0 {
		return nil, contents.Malformed()
	}
	f.slots, err = rest.Slice(f.entries.Len(), slotsLen)
	return f, err
}

func (f *file) count() int64 { return f.entries.Len() / entryBytes }

// slotOf keeps the order of hashes, so slots are ranges of the sorted entries.
func slotOf(w word, slots int64) int64 {
	slot, _ := bits.Mul64(uint64(keyBits(uint64(w))), uint64(slots))
	return int64(slot)
}

func (f *file) slotAt(w word) int64 { return slotOf(w, f.slots.Len()/slotBytes) * slotBytes }

// filterBits returns up to three bits, chosen by the low end of the key's hash, which slotOf does not reach.
func filterBits(w word) uint32 { return 1<<(w>>26&31) | 1<<(w>>31&31) | 1<<(w>>36&31) }

// candidates returns the entries start..end-1 of a slot, or none if its filter rules a word's key out.
func candidates(slot []byte, w word) (start, end int64) {
	if filterBits(w)&^le.Uint32(slot[indexBytes:]) != 0 {
		return 0, 0
	}
	return int64(le.Uint32(slot)), int64(le.Uint32(slot[slotBytes:]))
}

// touch starts to bring in what a search for a word will read in each file, so that it waits for memory
// twice in all and not twice for each.
func touch(files []*file, w word) {
	for _, f := range files {
		f.slots.Touch(f.slotAt(w), slotReadBytes)
	}
	for _, f := range files {
		if slot := f.slots.Peek(f.slotAt(w), slotReadBytes); slot != nil {
			if start, end := candidates(slot, w); start < end {
				f.entries.Touch(start*entryBytes, (end-start)*entryBytes)
			}
		}
	}
}

func (f *file) find(p *probe, dst []Hit) ([]Hit, error) {
	if p.word&lookupBit != 0 && !f.hasLookupKeys || f.lowest >= p.below {
		return dst, nil
	}
	slot, err := f.slots.Read(f.slotAt(p.word), slotReadBytes)
	if err != nil {
		return dst, err
	}
	start, end := candidates(slot, p.word)
	group := p.word.group()
	if end-start > scanEntries {
		if group, start, end, err = f.narrow(p, start, end); err != nil {
			return dst, err
		}
	}
	for ; start < end && len(dst) < p.limit; start += scanEntries {
		b, err := f.entries.Read(start*entryBytes, min(end-start, scanEntries)*entryBytes)
		if err != nil {
			return dst, err
		}
		for ; len(b) > 0 && len(dst) < p.limit; b = b[entryBytes:] {
			if word(le.Uint64(b)).group() == group {
				dst = p.take(entryOf(b), dst)
			}
		}
	}
	return dst, nil
}

// narrow bisects a crowded slot down to the entries that the probe has to look at, and returns the
// group that they are in: the probe's own, or its copy.
func (f *file) narrow(p *probe, start, end int64) (group word, _, _ int64, err error) {
	// from returns the first entry of the slot that is not before (w, position) under a mask.
	from := func(w, mask word, below commitlog.Position) int64 {
		i, failure := f.entries.Search(entryBytes, start, end, func(b []byte) bool {
			e := entryOf(b)
			return e.word&mask > w || e.word&mask == w && e.position < below
		})
		if failure != nil {
			err = failure
		}
		return i
	}
	group = p.word.group()
	copyStart := from(group|copyBit, ^queueMask, math.MaxInt64)
	if p.oneQueue && copyStart < from(group|copyBit, ^queueMask, 0) {
		w := p.word | copyBit
		low, high := from(w, ^word(0), p.below), from(w, ^word(0), 0)
		return w.group(), low, high, err
	}
	low := from(group, ^queueMask, p.below)
	if p.oneQueue && copyStart-low > scanEntries && err == nil {
		// So many entries without a copy are all in one queue, and the first shows which.
		b, err := f.entries.Read(low*entryBytes, entryBytes)
		if err != nil || entryOf(b).word != p.word {
			return group, 0, 0, err
		}
	}
	return group, low, copyStart, err
}

func dump(f *file, emit view.Emit) error {
	for s := (source{entries: f.entries}); ; {
		ok, err := s.advance()
		e := s.head
		if !ok || !emit(slog.String("key_hash", fmt.Sprintf("%010x", uint64(keyBits(uint64(e.word))>>26))),
			slog.Bool("lookup_key", e.word&lookupBit != 0), slog.String("queue_hash", fmt.Sprintf("%06x", uint64(e.word&queueMask))),
			slog.Int64("position", int64(e.position)), slog.Int64("second", int64(e.second))) {
			return err
		}
	}
}
