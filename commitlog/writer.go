package commitlog

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/flight"
	"github.com/braidlog/braid/internal/base/vfs"
)

// ErrNoRoom is Append's answer when MakeRoom has to run first. Nothing was written.
var ErrNoRoom = errors.New("the log has no room ready for the batch")

// keptBufferBytes is the largest encoding buffer that is kept between appends.
const keptBufferBytes = 1 << 20

// Limits say when the log moves on to a new segment.
type Limits struct {
	SegmentBytes int64
	SegmentAge   time.Duration
}

// WriterConfig is what a Writer needs from its owner.
type WriterConfig struct {
	Limits Limits
	// Mapped makes appends copy into a mapping, which is fastest when syncs are rare. Otherwise
	// they use WriteAt, after which a sync writes back single blocks and not whole folios.
	Mapped bool
	// FirstBatchBytes is a batch that the last segment can take if it is empty, whatever the limit.
	FirstBatchBytes int64
	// RecoverLater leaves it to the first Sync or MakeRoom to make the log durable, so that it can be read sooner.
	RecoverLater bool
	// RoomLow is called, with the append lock held, when it is time to call AllocateAhead.
	RoomLow func()
	// Synced, if set, is called with the duration of each sync.
	Synced func(time.Duration)
}

// A Writer is the writing side of the log. It is safe for concurrent use.
//
// Its lock, mu, covers the copying of a batch and nothing slower. Syncs run in the syncing flight, and allocation and
// new files in the growing flight. Each flight runs on one goroutine at a time, and takes mu only to read the
// Writer's state and to publish its result.
type Writer struct {
	log     *Log
	mapped  bool
	roomLow func()
	synced  func(time.Duration)

	// durable <= written. Both stand between batches, and never between a seal and its successor.
	written atomic.Int64 // survives the death of the process
	durable atomic.Int64 // survives a power cut

	recovered   atomic.Bool // the log as the writer found it, and the cut of its tail, are durable
	durableFile durableFile
	cutBytes    int64

	syncing  flight.Flight
	growing  flight.Flight
	lastStep time.Time // when space was last mapped; owned by that flight

	mu          sync.Mutex
	limits      Limits
	past        Position // no batch may share a segment with a record before this
	lowSpace    bool     // allocate no more than each batch needs
	active      *openSegment
	unsynced    []*openSegment // oldest first, ending in active
	buf         []byte
	undoDue     bool  // part of a batch that found no space may lie past the end, so nothing may be written there
	undoSyncErr error // of an undo's own sync
	err         error // why the log takes no more writes
}

// An openSegment is a segment that is being written, or has bytes that are not yet durable.
type openSegment struct {
	base    Position
	file    vfs.File
	mapping vfs.Mapping // nil unless appends are mapped
	named   bool        // its name in the directory is durable; owned by the sync flight

	// Lengths from the start of the file, under the Writer's lock: allocated <= capacity.
	capacity  int64
	allocated int64
	lowWater  int64 // RoomLow is due when the writer passes this
	fullAt    int64 // where a batch last found the disk full, or zero

	// wasFull is set, under the Writer's lock, once a write or an allocation has found the disk full. Appends then
	// leave the mapping alone, since a write through it to the last free blocks of Btrfs can fault without end.
	wasFull bool

	first    Stamp // of the first batch, if hasFirst
	hasFirst bool
	format1  bool     // by its header
	next     Position // the successor's base once the segment is sealed, and zero before
}

func (s *openSegment) close() error {
	if s.mapping == nil {
		return s.file.Close()
	}
	return errors.Join(s.mapping.Unmap(), s.file.Close())
}

// Written returns the end of the log.
func (w *Writer) Written() Position { return Position(w.written.Load()) }

// Durable returns the position up to which the log survives a power cut.
func (w *Writer) Durable() Position { return Position(w.durable.Load()) }

// CutBytes returns the length of the torn tail that was cut when the writer started.
func (w *Writer) CutBytes() int64 { return w.cutBytes }

// SetLimits applies to the next append, except that the current segment cannot outgrow the size
// that it was begun with.
func (w *Writer) SetLimits(l Limits) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limits = l
}

// Err returns why the log takes no more writes, or nil.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Fail stops all further writes and syncs, and returns the error that they will get.
func (w *Writer) Fail(cause error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.fail(cause)
}

// fail records the first cause for which the log stops, and returns the resulting error. The caller holds mu.
func (w *Writer) fail(cause error) error {
	if w.err == nil {
		w.err = fmt.Errorf("%w: %w", errs.WriteFailed, cause)
	}
	return w.err
}

// A RoomRequest is what a batch asks of the log.
type RoomRequest struct {
	bytes int64
	at    Stamp
}

// A group is batches that one call writes.
type group struct {
	records []Record // whose Size is set
	ends    []int    // of each batch among the records, ascending
	bytes   int64
}

// Append writes records, which share one StoredAt, as an atomic batch, and sets their locations.
// If it fails with ErrNoRoom, the caller passes the RoomRequest to MakeRoom and tries again.
func (w *Writer) Append(records []Record) (RoomRequest, error) {
	_, need, err := w.AppendGroup(records, []int{len(records)})
	return need, err
}

// AppendGroup is Append for several batches, with one write. Each batch ends at one of the indexes in ends, which
// ascend to the last record. It returns how many records it has appended, which are whole batches. If those are not
// all, the error and the RoomRequest are those of the next batch. An error that matches errs.OutcomeUnknown holds for
// all the rest.
func (w *Writer) AppendGroup(records []Record, ends []int) (appended int, need RoomRequest, err error) {
	for i := range records {
		size := records[i].EncodedBytes()
		if size > maxRecordBytes {
			return 0, need, fmt.Errorf("%w: a record of %d bytes", errs.TooLarge, size)
		}
		records[i].Size = uint32(size)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.readyToWrite(); err != nil {
		return 0, need, err
	}
	g := w.fitting(records, ends)
	if g.bytes > 0 {
		appended, err = w.write(&g)
	}
	if appended > 0 {
		w.advance(&records[appended-1])
	}
	if appended == len(records) {
		return appended, need, nil
	}
	next, _ := slices.BinarySearch(ends, appended+1)
	need = RoomRequest{bytes: sizeOf(records[appended:ends[next]]), at: records[0].StoredAt}
	if err == nil {
		return appended, need, ErrNoRoom
	}
	if s := w.active; w.err == nil && s.fullAt != w.used() {
		// What was allocated ahead may have filled the disk, and is free again. A smaller step may fit.
		s.fullAt = w.used()
		return appended, need, ErrNoRoom
	}
	return appended, need, err
}

func sizeOf(records []Record) (bytes int64) {
	for i := range records {
		bytes += int64(records[i].Size)
	}
	return bytes
}

// fitting returns the first of some batches, as many as the active segment has room for. The caller holds mu.
func (w *Writer) fitting(records []Record, ends []int) (g group) {
	for i, end := range ends {
		need := RoomRequest{bytes: g.bytes + sizeOf(records[len(g.records):end]), at: records[0].StoredAt}
		if w.mustRoll(need) || !w.hasRoom(need.bytes) {
			break
		}
		g.records = records[:end]
		g.ends = ends[:i+1]
		g.bytes = need.bytes
	}
	return g
}

// advance moves the end of the log past a record that has been written. The caller holds mu.
func (w *Writer) advance(last *Record) {
	s := w.active
	w.written.Store(int64(last.End()))
	if !s.hasFirst {
		s.first = last.StoredAt
		s.hasFirst = true
	}
	if w.used() > s.lowWater {
		s.lowWater = s.capacity
		w.roomLow()
	}
}

// used returns the length of the active segment's contents.
func (w *Writer) used() int64 { return int64(w.Written() - w.active.base) }

// write puts a group at the end of the log, and returns how many of its records are there. The caller holds mu, and
// moves the end.
//
// A failure other than a full disk is final. The bytes may have landed in part or in whole, and a later batch
// written over them could be completed, after a crash, by what was left of this one.
func (w *Writer) write(g *group) (written int, err error) {
	durable := w.Durable() // The records say this, and every encoding of them has to give the same bytes.
	if w.active.mapping != nil && !w.active.wasFull {
		err = w.writeMapped(g, durable)
	} else {
		err = w.writeAt(g, durable)
	}
	if err == nil {
		return len(g.records), nil
	}
	if errors.Is(err, errs.NoSpace) {
		w.active.wasFull = true
		whole, torn := w.landed(g, durable)
		if whole > 0 { // Another process may have read those batches, so they stay.
			w.advance(&g.records[whole-1])
		}
		undoErr := w.undoWrite()
		if undoErr == nil || torn && isOutOfSpace(undoErr) {
			return whole, err
		}
		written = whole
		err = fmt.Errorf("%w; and undoing it failed: %w", err, undoErr)
	}
	cause := fmt.Errorf("append to %s: %w", w.log.path(Segment{Base: w.active.base}), err)
	return written, fmt.Errorf("%w: %w", errs.OutcomeUnknown, w.fail(cause))
}

// encode gives a group's records their positions at the end of the log, and writes their bytes to the start of dst.
func (w *Writer) encode(dst []byte, g *group, durable Position) {
	start := w.Written()
	p := start
	i := 0
	for _, end := range g.ends {
		for ; i < end; i++ {
			r := &g.records[i]
			r.Position = p
			r.encode(dst[p-start:], w.log.salt, durable, i == end-1)
			p = r.End()
		}
	}
}

// writeMapped encodes records straight into the active segment's mapping. The caller holds mu.
func (w *Writer) writeMapped(g *group, durable Position) error {
	s := w.active
	fault := vfs.Guard(func() error {
		mapped := s.mapping.Bytes()[w.used():]
		w.encode(mapped, g, durable)
		// The next unlock waits until these stores own their cache lines, so fetch the following lines now.
		cpu.Prefetch(mapped[g.bytes:])
		return nil
	})
	if fault == nil {
		return nil
	}
	// Unless someone has shortened the file, the disk may just be full. A memory fault does not give its cause,
	// so repeat the write as a system call, which does.
	if size, err := s.file.Size(); err != nil || size < s.allocated {
		return fault
	}
	return w.writeAt(g, durable)
}

// writeAt encodes records into a buffer, and writes that with one system call unless they are too many for it. The
// caller holds mu.
func (w *Writer) writeAt(g *group, durable Position) error {
	if g.bytes > keptBufferBytes {
		return w.writeInParts(g, durable)
	}
	w.buf = slices.Grow(w.buf[:0], int(g.bytes))[:g.bytes]
	w.encode(w.buf, g, durable)
	_, err := w.active.file.WriteAt(w.buf, w.used())
	return err
}

// writeInParts writes a large group a few records at a time, so that no buffer has to hold it all. The caller holds mu.
func (w *Writer) writeInParts(g *group, durable Position) error {
	buf := make([]byte, 0, 2*keptBufferBytes)
	p := w.Written()
	for i := range g.records {
		r := &g.records[i]
		r.Position = p
		p = r.End()
		_, last := slices.BinarySearch(g.ends, i+1)
		start := len(buf)
		buf = slices.Grow(buf, int(r.Size))[:start+int(r.Size)]
		r.encode(buf[start:], w.log.salt, durable, last)
		if len(buf) < keptBufferBytes && i+1 < len(g.records) {
			continue
		}
		if _, err := w.active.file.WriteAt(buf, int64(p-w.active.base)-int64(len(buf))); err != nil {
			return err
		}
		buf = buf[:0]
	}
	return nil
}

// Close releases the files, and gives back the space allocated ahead. It does not sync.
func (w *Writer) Close() error {
	w.mu.Lock()
	healthy := w.err == nil
	w.err = errs.Closed
	w.mu.Unlock()
	w.growing.Wait()
	w.syncing.Wait()

	var err error
	if healthy && w.active.next == 0 {
		err = w.trim(w.active, w.used())
	}
	for _, s := range w.unsynced {
		err = errors.Join(err, s.close())
	}
	return errors.Join(err, w.durableFile.close())
}
