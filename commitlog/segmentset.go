package commitlog

import (
	"log/slog"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/internal/base/errs"
)

// A segment is one file of the log, as readers see it. It costs no descriptor until it is read.
type segment struct {
	Segment
	serial   fileSerial
	capacity atomic.Int64             // the length that this process may grow it to, if any
	bytes    atomic.Int64             // the length of a rewritten one, once known
	contents atomic.Pointer[Contents] // of a sorted one, once known
	handle   atomic.Pointer[handle]   // nil while closed
	used     atomic.Bool              // read since the eviction clock last passed
	dropped  bool                     // no longer listed; under the set's lock
}

func newSegment(name Segment) *segment { return &segment{Segment: name, serial: newFileSerial()} }

// A segmentList is the current segments in order, in two forms. It is replaced, never changed.
type segmentList struct {
	names    []Segment
	segments []*segment
}

// A segmentSet lists the segments, and keeps at most limit of them open. Finding and pinning an
// open one takes no lock.
type segmentSet struct {
	directory *directory
	cache     Cache // may be nil
	limit     int
	logger    *slog.Logger
	list      atomic.Pointer[segmentList]

	directoryMu sync.RWMutex // shared by those who open a file, and comes before listMu
	listMu      sync.Mutex   // serializes changes of the list, and comes before mu

	mu     sync.Mutex
	open   []*segment // in the order that the eviction clock visits them
	closed bool
}

func (s *segmentSet) init(d *directory, cache Cache, limit int, logger *slog.Logger) {
	s.directory = d
	s.cache = cache
	s.limit = max(limit, 1)
	s.logger = logger
	s.list.Store(new(segmentList))
}

// publish makes names the list, and closes the segments that it drops. The caller holds listMu.
func (s *segmentSet) publish(names []Segment) {
	old := s.list.Load()
	next := &segmentList{names, make([]*segment, len(names))}
	for i, name := range names {
		if j := indexOfName(old.names, name); j >= 0 {
			next.segments[i] = old.segments[j]
		} else {
			next.segments[i] = newSegment(name)
		}
	}
	s.list.Store(next)
	for _, seg := range old.segments {
		if indexOfName(names, seg.Segment) < 0 {
			s.drop(seg)
		}
	}
}

// drop gives up the set's reference to a segment that is no longer listed. Readers that have pinned it keep it open.
func (s *segmentSet) drop(seg *segment) {
	s.mu.Lock()
	seg.dropped = true
	h := seg.handle.Swap(nil)
	s.open = slices.DeleteFunc(s.open, func(other *segment) bool { return other == seg })
	s.mu.Unlock()
	if h != nil {
		s.unpin(h)
	}
}

func (s *segmentSet) relist() error {
	s.listMu.Lock()
	defer s.listMu.Unlock()
	found, err := list(s.directory.fs, s.directory.dir)
	if err != nil {
		return err
	}
	s.publish(found.current)
	return nil
}

// replaceAll calls install while no file can be opened, and then lists the directory afresh. It reuses no entry,
// because after install the same name may stand for another file.
func (s *segmentSet) replaceAll(install func() error) error {
	s.directoryMu.Lock()
	defer s.directoryMu.Unlock()
	s.listMu.Lock()
	defer s.listMu.Unlock()
	s.closeOpen() // some systems move no directory that has an open file
	if err := install(); err != nil {
		return err
	}
	found, err := list(s.directory.fs, s.directory.dir)
	if err != nil {
		return err
	}
	next := &segmentList{names: found.current}
	for _, name := range found.current {
		next.segments = append(next.segments, newSegment(name))
	}
	for _, seg := range s.list.Swap(next).segments {
		s.drop(seg)
	}
	return nil
}

// add lists a plain segment, unless it is known or has been cleaned, and returns its entry.
func (s *segmentSet) add(base Position) *segment {
	s.listMu.Lock()
	defer s.listMu.Unlock()
	l, name := s.list.Load(), Segment{Base: base}
	i := indexOf(l.names, base)
	switch {
	case i >= 0 && (l.names[i] == name || l.names[i].End > base):
		return l.segments[i]
	case i == len(l.names)-1: // readers of the old list do not look past its end
		s.list.Store(&segmentList{append(l.names, name), append(l.segments, newSegment(name))})
	default:
		s.publish(slices.Insert(slices.Clone(l.names), i+1, name))
	}
	return s.list.Load().segments[i+1]
}

// replace lists some rewritten files in place of the segments in their range. One part of a listed segment replaces
// only its predecessor.
func (s *segmentSet) replace(files ...Segment) {
	s.listMu.Lock()
	defer s.listMu.Unlock()
	l := s.list.Load()
	first, past := indexFrom(l.names, files[0].Base), indexFrom(l.names, files[0].End)
	if first < past && l.names[first].sameSegment(files[0]) {
		siblings := l.names[first:past]
		past = first + sort.Search(len(siblings), func(i int) bool { return siblings[i].Part > files[0].Part })
		first += sort.Search(len(siblings), func(i int) bool { return siblings[i].Part >= files[0].Part })
	}
	entries := make([]*segment, len(files))
	for i, name := range files {
		entries[i] = newSegment(name)
	}
	s.list.Store(&segmentList{
		slices.Concat(l.names[:first], files, l.names[past:]),
		slices.Concat(l.segments[:first], entries, l.segments[past:]),
	})
	for _, seg := range l.segments[first:past] {
		s.drop(seg)
	}
}

// contents returns what a part holds. It reads the footer once.
func (s *segmentSet) contents(seg *segment) (*Contents, error) {
	if c := seg.contents.Load(); c != nil {
		return c, nil
	}
	h, err := s.pin(seg)
	if err != nil {
		return nil, err
	}
	defer s.unpin(h)
	c := new(h.part.Contents)
	seg.contents.Store(c)
	return c, nil
}

// pin returns the segment's handle, which stays valid until unpin.
func (s *segmentSet) pin(seg *segment) (*handle, error) {
	if !seg.used.Load() {
		seg.used.Store(true)
	}
	if h := seg.handle.Load(); h != nil && h.refs.Acquire() {
		return h, nil
	}
	// Opening waits for the disk, so it happens outside the lock, and two readers may race to it.
	s.directoryMu.RLock()
	fresh, err := s.directory.openHandle(seg.Segment, seg.capacity.Load())
	s.directoryMu.RUnlock()
	if err != nil {
		return nil, err
	}
	if fresh.part != nil {
		fresh.part.cache = s.cache
		fresh.part.serial = seg.serial
	}
	h, evicted, err := s.install(seg, fresh)
	if evicted != nil {
		s.unpin(evicted)
	}
	return h, err
}

// install makes a freshly opened handle the segment's, unless another reader was first. It returns the handle to use,
// pinned, and perhaps one that it has evicted, which the caller unpins outside the lock.
func (s *segmentSet) install(seg *segment, fresh *handle) (h, evicted *handle, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h = seg.handle.Load()
	switch {
	case s.closed:
		return nil, fresh, errs.Closed
	case seg.dropped:
		return fresh, nil, nil
	case h != nil:
		h.refs.Acquire()
		return h, fresh, nil
	case len(s.open) >= s.limit:
		evicted = s.evict()
	}
	fresh.refs.Acquire()
	seg.handle.Store(fresh)
	s.open = append(s.open, seg)
	return fresh, evicted, nil
}

// evict removes and returns the handle of the first segment that has not been read since the eviction clock last
// passed it. The caller holds mu.
func (s *segmentSet) evict() *handle {
	for turns := len(s.open); turns > 0 && s.open[0].used.Swap(false); turns-- {
		s.open = append(s.open[1:], s.open[0])
	}
	victim := s.open[0]
	s.open = s.open[1:]
	return victim.handle.Swap(nil)
}

func (s *segmentSet) unpin(h *handle) {
	if !h.refs.Release() {
		return
	}
	// Nothing was written through the handle, and the reader that happens to be last has its answer.
	if err := h.close(); err != nil {
		s.logger.Warn("cannot close a segment", "file", s.directory.path(h.Segment), "error", err)
	}
}

func (s *segmentSet) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.closeOpen()
}

// closeOpen gives up the set's own reference to each handle.
func (s *segmentSet) closeOpen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range s.open {
		s.unpin(seg.handle.Swap(nil))
	}
	s.open = nil
}
