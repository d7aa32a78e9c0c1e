package commitlog

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/refs"
	"github.com/braidlog/braid/internal/vfs"
)

// A segment is one file of the log, as readers see it. It costs no descriptor until it is read.
type segment struct {
	base     Position
	capacity atomic.Int64           // the length that this process may grow it to, if any
	handle   atomic.Pointer[handle] // nil while closed
	used     atomic.Bool            // read since the eviction clock last passed
}

// A handle is an open segment. Its mapping is read-only, even in the writer's process, so a stray
// write to lent bytes cannot reach the log.
type handle struct {
	refs    refs.Count
	base    Position
	file    vfs.File
	mapping vfs.Mapping
	data    []byte
	warm    residency
}

// A segmentSet lists the segments, and keeps at most limit of them open. Finding and pinning an
// open one takes no lock.
type segmentSet struct {
	folder *folder
	limit  int
	logger *slog.Logger
	list   atomic.Pointer[[]*segment] // by base; replaced, never changed

	mu     sync.Mutex
	open   []*segment // in the order that the eviction clock visits them
	closed bool
}

func (s *segmentSet) init(d *folder, limit int, logger *slog.Logger) {
	s.folder, s.limit, s.logger = d, max(limit, 1), logger
	s.list.Store(new([]*segment))
}

func (s *segmentSet) all() []*segment { return *s.list.Load() }

func searchSegments(list []*segment, p Position) (int, bool) {
	return slices.BinarySearchFunc(list, p, func(s *segment, p Position) int { return cmp.Compare(s.base, p) })
}

// from returns the segment that p falls in and all later ones.
func (s *segmentSet) from(p Position) ([]*segment, error) {
	list := s.all()
	i, exact := searchSegments(list, p)
	if !exact {
		i--
	}
	if i < 0 {
		return nil, s.folder.damage(0, 0, "the segment is missing")
	}
	return list[i:], nil
}

// add lists those of the segments at bases that are new.
func (s *segmentSet) add(bases ...Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := s.all()
	for _, base := range bases {
		switch i, known := searchSegments(list, base); {
		case known:
		case i == len(list): // readers of the old list do not look past its end
			list = append(list, &segment{base: base})
		default:
			list = slices.Insert(slices.Clone(list), i, &segment{base: base})
		}
	}
	s.list.Store(&list)
}

// expectGrowth makes later mappings of the segment at base long enough for all that it may hold.
func (s *segmentSet) expectGrowth(base Position, capacity int64) {
	s.add(base)
	list := s.all()
	i, _ := searchSegments(list, base)
	list[i].capacity.Store(capacity)
}

// forgetAfter drops the segments past base from the list. None of them has been read.
func (s *segmentSet) forgetAfter(base Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, _ := searchSegments(s.all(), base+1)
	list := slices.Clone(s.all()[:i])
	s.list.Store(&list)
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
	fresh, err := s.openHandle(seg)
	if err != nil {
		return nil, err
	}
	h, spare, err := s.install(seg, fresh)
	if spare != nil {
		s.unpin(spare)
	}
	return h, err
}

// install returns the handle to use, pinned, and one that the set has no more use for.
func (s *segmentSet) install(seg *segment, fresh *handle) (h, spare *handle, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, fresh, errs.Closed
	}
	if h = seg.handle.Load(); h != nil {
		h.refs.Acquire()
		return h, fresh, nil
	}
	if len(s.open) >= s.limit {
		spare = s.evict()
	}
	fresh.refs.Acquire()
	seg.handle.Store(fresh)
	s.open = append(s.open, seg)
	return fresh, spare, nil
}

// evict closes the place of the first segment that has not been read since its last turn.
func (s *segmentSet) evict() *handle {
	for turns := len(s.open); turns > 0 && s.open[0].used.Swap(false); turns-- {
		s.open = append(s.open[1:], s.open[0])
	}
	victim := s.open[0]
	s.open = s.open[1:]
	return victim.handle.Swap(nil)
}

func (s *segmentSet) openHandle(seg *segment) (*handle, error) {
	file, err := s.folder.open(seg.base, vfs.ReadOnly)
	if err != nil {
		return nil, err
	}
	h := &handle{base: seg.base, file: file}
	size, err := file.Size()
	if err == nil {
		h.mapping, err = file.Map(max(size, seg.capacity.Load()), vfs.ReadOnly)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	h.data = h.mapping.Bytes()
	h.warm.init(h.mapping)
	h.refs.Start()
	return h, nil
}

func (s *segmentSet) unpin(h *handle) {
	if !h.refs.Release() {
		return
	}
	// Nothing was written through the handle, and the reader that happens to be last has its answer.
	if err := errors.Join(h.mapping.Unmap(), h.file.Close()); err != nil {
		s.logger.Warn("cannot close a segment", "file", s.folder.path(h.base), "error", err)
	}
}

func (s *segmentSet) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range s.open {
		s.unpin(seg.handle.Swap(nil))
	}
	s.open, s.closed = nil, true
}
