package indexfile

import (
	"fmt"
	"log/slog"

	"github.com/braidlog/braid/internal/view"
)

// A sealed file's contents are its entries, by group and then newest first, cut into parts:
//
//	| part ... | summary of each part ... | parts u32 |
//
// The summaries are held in memory, at about a byte for every 64 entries. A group may go on in the next part.
type file struct {
	parts []part
	lasts []group // of each part, side by side for the search
}

const countBytes = 4

func openFile(contents view.Section) (*file, error) {
	rest, count, err := contents.CutTail(countBytes)
	if err != nil {
		return nil, err
	}
	rest, summaries, err := rest.CutTail(int64(le.Uint32(count)) * summaryBytes)
	if err != nil {
		return nil, err
	}
	f := &file{parts: make([]part, le.Uint32(count)), lasts: make([]group, le.Uint32(count))}
	for i := range f.parts {
		p := &f.parts[i]
		p.summary = summaryOf(summaries[i*summaryBytes:])
		if !p.valid() || i > 0 && p.first < f.lasts[i-1] {
			return nil, contents.Malformed()
		}
		if rest, err = p.open(rest); err != nil {
			return nil, err
		}
		f.lasts[i] = p.last
	}
	if rest.Len() != 0 {
		return nil, contents.Malformed()
	}
	return f, nil
}

// partFor returns the index of the first part that reaches a group. Groups are spread evenly, so it guesses.
func (f *file) partFor(g group) int {
	i := int(uint64(g) * uint64(len(f.lasts)) >> groupBits)
	for i > 0 && f.lasts[i-1] >= g {
		i--
	}
	for i < len(f.lasts) && f.lasts[i] < g {
		i++
	}
	return i
}

// touch starts to bring in what a search will read first, so that it waits for memory once for all files.
func (f *file) touch(p *probe) {
	g := p.word.group()
	if i := f.partFor(g); i < len(f.parts) && f.parts[i].mayMatch(p) {
		f.parts[i].touch(g)
	}
}

func (f *file) find(p *probe, dst []Hit) (_ []Hit, err error) {
	g := p.word.group()
	for i := f.partFor(g); i < len(f.parts) && f.parts[i].first <= g && len(dst) < p.limit; i++ {
		if !f.parts[i].mayMatch(p) {
			continue
		}
		if dst, err = f.parts[i].find(p, dst); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

// A source reads a file's entries in order.
type source struct {
	head entry

	parts       []part // from the current one on
	window      window
	slots       []byte
	slot, index int // of the next entry in the part
}

// advance moves head to the next entry, and reports whether there was one.
func (s *source) advance() (_ bool, err error) {
	if s.slots != nil && s.index == s.parts[0].count {
		*s = source{head: s.head, parts: s.parts[1:]}
	}
	if len(s.parts) == 0 {
		return false, nil
	}
	p := &s.parts[0]
	if s.slots == nil {
		if s.window, err = p.read(0, p.count); err != nil {
			return false, err
		}
		if s.slots, err = p.slots.Read(0, p.slots.Len()); err != nil {
			return false, err
		}
	}
	for s.slot+1 < p.slotCount() && int(le.Uint16(s.slots[(s.slot+1)*indexBytes:])) <= s.index {
		s.slot++
	}
	passed := s.head.word.group()
	s.window.decode(s.slot, s.index, &s.head)
	s.index++
	if g := s.head.word.group(); g < passed || g > p.last {
		return false, p.entries.Malformed()
	}
	return true, nil
}

func dump(f *file, emit view.Emit) error {
	for s := (source{parts: f.parts}); ; {
		ok, err := s.advance()
		if !ok {
			return err
		}
		e := &s.head
		more := emit(slog.String("key_hash", fmt.Sprintf("%010x", uint64(e.word.group()>>1))),
			slog.Bool("lookup_key", e.word&lookupBit != 0), slog.Bool("dedupe_key", e.dedupe),
			slog.String("queue_hash", fmt.Sprintf("%05x", uint64(e.word&queueMask))),
			slog.Int64("position", int64(e.position)), slog.Int64("second", int64(e.second)))
		if !more {
			return nil
		}
	}
}
