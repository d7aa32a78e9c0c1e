package commitlog

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	// Space is allocated in steps as large as what the segment has gained since it began, or since the disk was
	// last full, within these bounds.
	// Unmapped steps are smaller, because the next sync has to write their zeros.
	minStepBytes         = 64 << 10
	maxMappedStepBytes   = 4 << 20
	maxUnmappedStepBytes = 1 << 20

	// A writer that needs steps this often fills many huge pages between syncs, so it gets those.
	fastStep = 200 * time.Millisecond

	// reserveBytes stays allocated behind every batch, so that a full disk still has room for the seal.
	// It decides where segments end, on which a cluster's nodes must agree across releases, so it keeps
	// the frame that format 1 needed for a witness.
	reserveBytes = frameBytes + sealBytes

	// maxUnsyncedSegments bounds the descriptors held when segments fill faster than they sync.
	maxUnsyncedSegments = 16
)

// hasRoom reports whether the space that is allocated takes a batch of so many bytes. The caller holds mu.
func (w *Writer) hasRoom(bytes int64) bool { return w.used()+bytes+reserveBytes <= w.active.allocated }

// mustRoll reports whether a batch belongs in a new segment. The caller holds mu.
func (w *Writer) mustRoll(n RoomRequest) bool {
	s := w.active
	end := w.used() + n.bytes + reserveBytes
	if s.next != 0 || end > s.capacity || (s.hasFirst || s.format1) && s.base < w.past {
		return true
	}
	return s.hasFirst && (end > w.limits.SegmentBytes || time.Duration(n.at-s.first) >= w.limits.SegmentAge)
}

// MakeRoom rolls the segment or allocates space, as the batch needs. Another batch may use the
// room first. A failure to allocate is not final: a later call may succeed.
func (w *Writer) MakeRoom(ctx context.Context, n RoomRequest) error {
	if err := w.awaitRecovery(ctx); err != nil {
		return err
	}
	return w.growing.Do(ctx, func() error {
		if err := w.rollFor(n); err != nil {
			return err
		}
		return w.allocate(n.bytes, false)
	})
}

// AllocateAhead allocates the next step before appends have to wait for it.
func (w *Writer) AllocateAhead() error {
	if err := w.awaitRecovery(context.Background()); err != nil {
		return err
	}
	return w.growing.Do(context.Background(), func() error { return w.allocate(0, true) })
}

// UntilAged returns how long the active segment has left before it rolls by age, if it has begun.
func (w *Writer) UntilAged(now Stamp) (left time.Duration, begun bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	age := time.Duration(now - w.active.first)
	if age < 0 && w.limits.SegmentAge-age < 0 { // the clock stepped back, and the sum overflows
		return math.MaxInt64, w.active.hasFirst
	}
	return w.limits.SegmentAge - age, w.active.hasFirst
}

// RollPast makes the next batch start a new segment, if the active one has a record before a position.
func (w *Writer) RollPast(p Position) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.past = max(w.past, p)
}

// LeaveFormat1 makes the next batch start a new segment, unless the log is new. Records of later formats then lie
// only in segments whose headers a release of format 1 refuses. The decision rests on end, where the log's records
// end, and not only on the active segment's header, since headers may differ among a cluster's nodes.
func (w *Writer) LeaveFormat1(end Position) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if end > Origin {
		w.past = max(w.past, end)
	}
	if w.active.format1 {
		w.past = max(w.past, w.Written())
	}
}

// Roll makes sure that all records so far are in sealed segments, and that the seals are durable.
func (w *Writer) Roll(ctx context.Context, now Stamp) error {
	w.RollPast(w.Written())
	n := RoomRequest{at: now}
	for {
		w.mu.Lock()
		due := w.mustRoll(n)
		w.mu.Unlock()
		if !due {
			return w.Sync(ctx, w.Written())
		}
		if err := w.MakeRoom(ctx, n); err != nil {
			return err
		}
	}
}

// ActiveBase returns the position below which all segments are sealed.
func (w *Writer) ActiveBase() Position {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.active.base
}

// SetLowSpace stops or resumes allocating more than each batch needs.
func (w *Writer) SetLowSpace(low bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lowSpace = low
}

// rollFor seals the active segment and starts the next, if the batch calls for that. It syncs
// nothing, so appends wait only while a file is created. If that fails, the log stays sealed, and
// the next call goes on from there.
func (w *Writer) rollFor(n RoomRequest) error {
	w.mu.Lock()
	due := w.mustRoll(n)
	backlog := len(w.unsynced)
	err := w.err
	w.mu.Unlock()
	if err != nil {
		return err
	}
	if !due {
		return nil
	}
	if backlog >= maxUnsyncedSegments {
		if err := w.Sync(context.Background(), w.Written()); err != nil {
			return err
		}
	}
	base, segmentBytes, err := w.seal(n.at)
	if err != nil {
		return err
	}
	s, err := w.createSegment(base, max(segmentBytes, segmentHeaderBytes+n.bytes+reserveBytes))
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.active = s
	w.unsynced = append(w.unsynced, s)
	w.written.Store(int64(base + segmentHeaderBytes))
	return nil
}

// seal ends the active segment, and returns the base and the size limit of the next.
func (w *Writer) seal(now Stamp) (next Position, segmentBytes int64, err error) {
	w.mu.Lock()
	err = w.readyToWrite()
	short := w.active.next == 0 && w.used()+sealBytes > w.active.allocated
	w.mu.Unlock()
	if err != nil {
		return 0, 0, err
	}
	if short { // only just after recovery or an undone write, which give up the reserve
		if err := w.allocate(0, false); err != nil {
			return 0, 0, err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.readyToWrite(); err != nil {
		return 0, 0, err
	}
	if w.active.next == 0 {
		seal := Record{Kind: kindSeal, StoredAt: now, Location: Location{Size: frameBytes}}
		if _, err := w.write(&group{records: []Record{seal}, ends: []int{1}, bytes: frameBytes}); err != nil {
			if w.err != nil {
				err = w.err // not OutcomeUnknown, because the caller's batch is certainly not stored
			}
			return 0, 0, err
		}
		w.active.next = w.Written() + sealBytes
	}
	return w.active.next, w.limits.SegmentBytes, nil
}

// createSegment creates the file of a new segment with its header. It syncs neither the file nor its name.
func (w *Writer) createSegment(base Position, capacity int64) (*openSegment, error) {
	file, err := w.log.fs.Create(w.log.path(Segment{Base: base}))
	if err != nil {
		return nil, err
	}
	s := &openSegment{base: base, file: file, allocated: segmentHeaderBytes}
	if _, err := file.WriteAt(segmentHeader{w.log.id, base}.encode(), 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if err := w.activate(s, capacity); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

// activate maps a segment if appends are mapped, and lists it for readers with the length that it may grow to.
func (w *Writer) activate(s *openSegment, capacity int64) (err error) {
	s.capacity = capacity
	if w.mapped {
		// Without a mapping, appends use WriteAt.
		s.mapping, err = s.file.Map(capacity, vfs.ReadWrite)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	w.log.segments.add(s.base).capacity.Store(capacity)
	return nil
}

// allocate makes room for a batch of so many bytes, and a step beyond. Unless ahead is set, it
// does nothing if the batch fits already. It runs inside the growing flight.
func (w *Writer) allocate(bytes int64, ahead bool) error {
	w.mu.Lock()
	s := w.active
	used := w.used()
	err := w.err
	step := min(max(used-s.fullAt, minStepBytes), w.maxStep())
	enough := s.next != 0 || w.hasRoom(bytes) && (!ahead || w.hasRoom(step))
	from := s.allocated
	least := min(used+bytes+reserveBytes, s.capacity)
	unit := int64(minStepBytes)
	if step == maxMappedStepBytes {
		unit = vfs.HugePageBytes
	}
	to := max(least, min(roundUp(max(least, from)+step, unit), s.capacity, w.limits.SegmentBytes))
	if w.lowSpace {
		to = least
	}
	w.mu.Unlock()
	if err != nil {
		return err
	}
	if enough || to <= from {
		return nil
	}
	err = w.extend(s, from, to)
	if errors.Is(err, errs.NoSpace) && from < least && least < to {
		to = least // the last of the disk is still worth having
		err = w.extend(s, from, to)
	}
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.allocated == from { // or else undoWrite has shortened the file meanwhile
		s.allocated = to
		s.lowWater = to - step
	}
	return nil
}

func (w *Writer) maxStep() int64 {
	if w.mapped {
		return maxMappedStepBytes
	}
	return maxUnmappedStepBytes
}

// extend allocates a range, or none of it: what is left of a full disk may be needed for cleaning.
func (w *Writer) extend(s *openSegment, from, to int64) error {
	err := w.prepare(s, from, to)
	if !errors.Is(err, errs.NoSpace) {
		return err
	}
	w.mu.Lock()
	s.wasFull = true
	w.mu.Unlock()
	return errors.Join(err, w.trim(s, from))
}

// trim gives back the space allocated past a length. Some systems refuse while the file is mapped, so it then closes
// this process's idle mappings and tries again. If another mapping remains, so do the zeros, which costs only their
// space.
func (w *Writer) trim(s *openSegment, length int64) error {
	err := s.file.Trim(length)
	if errors.Is(err, vfs.ErrInUse) {
		w.log.segments.closeOpen()
		err = s.file.Trim(length)
	}
	return vfs.UnlessInUse(err)
}

// prepare allocates a range of a segment in the way that makes the coming appends and syncs cheapest.
func (w *Writer) prepare(s *openSegment, from, to int64) error {
	if s.mapping == nil {
		// A sync into blocks that are allocated but unwritten has to commit the journal as well.
		return vfs.WriteZeros(s.file, from, to-from)
	}
	if err := s.file.Allocate(from, to-from); err != nil {
		return err
	}
	if time.Since(w.lastStep) < fastStep && to-from >= vfs.HugePageBytes {
		s.mapping.PreferHuge(from, to-from)
	}
	w.lastStep = time.Now()
	s.mapping.Populate(from, to-from)
	// The writer has left these pages behind, so the disk can take them while it fills the next.
	if behind := from - 2*maxMappedStepBytes; behind > 0 {
		s.file.StartSync(0, behind)
	}
	return nil
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
