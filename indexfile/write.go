package indexfile

import (
	"cmp"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A fileWriter takes entries by group and then newest first. It holds one part of them at a time.
type fileWriter struct {
	w         *view.Writer
	entries   []entry
	summaries []byte

	// These are kept from one part to the next, to spare the collector.
	slots, filter []byte
	byQueue       []uint16
}

func (f *fileWriter) add(e *entry) {
	f.entries = append(f.entries, *e)
	if len(f.entries) == partEntries {
		f.putPart(f.entries)
		f.entries = f.entries[:0]
	}
}

func (f *fileWriter) finish() error {
	if len(f.entries) > 0 {
		f.putPart(f.entries)
	}
	f.w.Put(f.summaries)
	f.w.PutUint32(uint32(len(f.summaries) / summaryBytes))
	return f.w.Err()
}

func (f *fileWriter) putPart(entries []entry) {
	p := part{summary: summarize(entries)}
	p.bits = p.widths()
	f.putEntries(&p, entries)
	f.slots = f.slots[:0]
	f.byQueue = f.byQueue[:0]
	f.filter = append(f.filter[:0], make([]byte, view.FilterBytes(p.groups))...)
	for start, end := 0, 0; start < len(entries); start = end {
		g := entries[start].word.group()
		for end < len(entries) && entries[end].word.group() == g {
			end++
		}
		view.AddToFilter(f.filter, uint64(g))
		for len(f.slots) <= p.slotOf(g)*indexBytes {
			f.slots = le.AppendUint16(f.slots, uint16(start))
		}
		if end-start > scanEntries {
			f.listByQueue(entries, start, end)
		}
	}
	f.slots = le.AppendUint16(f.slots, uint16(len(entries)))
	for _, index := range f.byQueue {
		f.slots = le.AppendUint16(f.slots, index)
	}
	f.w.Put(f.slots)
	f.w.Put(f.filter)
	p.crowded = len(f.byQueue)
	f.summaries = p.appendTo(f.summaries)
}

func summarize(entries []entry) summary {
	head := &entries[0]
	s := summary{
		first: head.word.group(), last: head.word.group(), lowest: head.position, highest: head.position,
		firstSecond: head.second, lastSecond: head.second, count: len(entries), groups: 1,
	}
	for i := range entries {
		e := &entries[i]
		if e.word.group() != s.last {
			s.last = e.word.group()
			s.groups++
		}
		s.lowest = min(s.lowest, e.position)
		s.highest = max(s.highest, e.position)
		s.firstSecond = min(s.firstSecond, e.second)
		s.lastSecond = max(s.lastSecond, e.second)
		if e.word&lookupBit != 0 {
			s.flags |= flagLookupKeys
		}
		if e.dedupe {
			s.flags |= flagDedupeKeys
		}
	}
	return s
}

func (f *fileWriter) putEntries(p *part, entries []entry) {
	var bits view.BitWriter
	for i := range entries {
		e := &entries[i]
		middle := uint64(e.second-p.firstSecond)<<(queueBits+1) | uint64(e.word&queueMask)
		if e.dedupe {
			middle |= 1 << queueBits
		}
		bits.Put(f.w, uint64(e.word.group()-p.first)&(1<<p.bits.inSlot-1), p.bits.inSlot)
		bits.Put(f.w, middle, queueBits+1+p.bits.second)
		bits.Put(f.w, uint64(e.position-p.lowest), p.bits.position)
	}
	bits.Flush(f.w)
}

// listByQueue lists the entries start..end-1, which are a group, unless they are all in one queue.
func (f *fileWriter) listByQueue(entries []entry, start, end int) {
	if !slices.ContainsFunc(entries[start:end], func(e entry) bool { return e.word != entries[start].word }) {
		return
	}
	before := len(f.byQueue)
	for i := start; i < end; i++ {
		f.byQueue = append(f.byQueue, uint16(i))
	}
	slices.SortFunc(f.byQueue[before:], func(a, b uint16) int {
		return cmp.Or(cmp.Compare(entries[a].word, entries[b].word), cmp.Compare(a, b))
	})
}

// merge writes files, given oldest first, as one, without the entries of records that have been
// cleaned away.
func merge(w *view.Writer, files []*file, removed *commitlog.RemovedSet) error {
	sources := make([]*source, 0, len(files)) // newest first, so that the newest wins a tie
	for _, f := range slices.Backward(files) {
		s := &source{parts: f.parts}
		ok, err := s.advance()
		if err != nil {
			return err
		}
		if ok {
			sources = append(sources, s)
		}
	}
	out := fileWriter{w: w}
	for len(sources) > 0 && w.Err() == nil {
		least := leastOf(sources)
		s := sources[least]
		if removed == nil || removed.Kept(s.head.position) {
			out.add(&s.head)
		}
		ok, err := s.advance()
		if err != nil {
			return err
		}
		if !ok {
			sources = slices.Delete(sources, least, least+1)
		}
	}
	return out.finish()
}

// leastOf returns the index of the first source with the least group. The index lies below the group in one number,
// which lets the search do without branches that the processor could not predict.
func leastOf(sources []*source) int {
	least := ^word(0)
	for i, s := range sources {
		least = min(least, s.head.word.group().word()|word(i))
	}
	return int(least % lookupBit)
}
