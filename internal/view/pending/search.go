package pending

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
)

// checkedEntries is the most entries of a file that are checked at a time.
const checkedEntries = 128

// A search goes through several runs as one. Its zero value finds every entry, by time.
type search struct {
	order     order // of the runs
	after     *Entry
	within    func(Entry) bool // the search ends at the first entry that is not
	wanted    func(Entry) bool
	dead      func(commitlog.Offset) (bool, error)
	remembers bool // what is dead at the start of each run, and starts past that
}

// A head is a search's place in one run.
type head struct {
	run   *run
	index int64 // of the entry after this one
	entry Entry
	read  []byte // from a file, starting at index
	step  int64
}

func (s *search) each(runs []*run, visit func(Entry) (more bool)) error {
	heads := make([]head, 0, len(runs))
	for _, r := range runs {
		h, err := s.start(r)
		if err != nil {
			return err
		}
		if ok, err := s.advance(&h); err != nil {
			return err
		} else if ok {
			heads = append(heads, h)
		}
	}
	for len(heads) > 0 {
		least := 0
		for i := range heads {
			if s.order.compare(heads[i].entry, heads[least].entry) < 0 {
				least = i
			}
		}
		if !visit(heads[least].entry) {
			return nil
		}
		if ok, err := s.advance(&heads[least]); err != nil {
			return err
		} else if !ok {
			heads = slices.Delete(heads, least, least+1)
		}
	}
	return nil
}

func (s *search) start(r *run) (h head, err error) {
	h.run = r
	if s.remembers {
		h.index = r.deadPrefix.Load()
	}
	switch {
	case s.after == nil:
	case r.entries != nil:
		i, found := slices.BinarySearchFunc(r.entries, *s.after, s.order.compare)
		if found {
			i++
		}
		h.index = max(h.index, int64(i))
	default:
		past := func(b []byte) bool { return s.order.compare(entryOf(b), *s.after) > 0 }
		h.index, err = r.file.Search(entryBytes, h.index, r.len(), past)
	}
	return h, err
}

// advance moves a head to its run's next entry that counts, and reports whether there is one.
func (s *search) advance(h *head) (ok bool, err error) {
	for h.index < h.run.len() {
		if err := h.next(s.order); err != nil {
			return false, err
		}
		if s.within != nil && !s.within(h.entry) {
			return false, nil
		}
		if s.wanted != nil && !s.wanted(h.entry) {
			continue
		}
		if s.dead == nil {
			return true, nil
		}
		dead, err := s.dead(h.entry.Offset)
		if err != nil {
			return false, err
		}
		if !dead {
			return true, nil
		}
		if s.remembers {
			h.run.deadPrefix.CompareAndSwap(h.index-1, h.index)
		}
	}
	return false, nil
}

func (h *head) next(sorted order) (err error) {
	r, previous := h.run, h.entry
	if r.entries != nil {
		h.entry = r.entries[h.index]
		h.index++
		return nil
	}
	first := h.step == 0
	if len(h.read) == 0 {
		h.step = min(2*h.step+2, checkedEntries)
		if h.read, err = r.file.Read(h.index*entryBytes, min(h.step, r.len()-h.index)*entryBytes); err != nil {
			return err
		}
	}
	h.entry = entryOf(h.read)
	h.read = h.read[entryBytes:]
	h.index++
	if o := h.entry.Offset; o < 0 || o == commitlog.EndOffset || !first && sorted.compare(previous, h.entry) >= 0 {
		return r.file.Malformed()
	}
	return nil
}
