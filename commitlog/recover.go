package commitlog

import (
	"context"
	"errors"
	"slices"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// TornTailWarning is what a writer logs when it cuts a torn tail, as it may have to after any crash.
const TornTailWarning = "cutting a torn tail, which no sync had covered, off the log"

// StartWriting cuts the torn tail that a replay found, makes the rest of the log durable unless that is to be left
// for later, and returns its one Writer. The caller holds the store's lock. A crash at any step leaves a log that
// replays to the same end, or to an earlier one that is no less durable.
func (l *Log) StartWriting(t Tail, c WriterConfig) (*Writer, error) {
	cut, err := l.tornBytes(t)
	if err != nil {
		return nil, err
	}
	segments := l.names()
	if err := l.removeAll(segments[indexOf(segments, t.base)+1:]); err != nil {
		return nil, err
	}
	w := &Writer{log: l, mapped: c.Mapped, roomLow: c.RoomLow, synced: c.Synced, limits: c.Limits, cutBytes: cut}
	w.durableFile.log = l
	w.written.Store(int64(t.End))
	w.durable.Store(int64(t.durable))
	if cut > 0 {
		l.segments.logger.Warn(TornTailWarning,
			"file", l.path(Segment{Base: t.base}), "position", t.End, "bytes", cut)
	}
	if err := w.recover(t, c); err != nil {
		for _, s := range w.unsynced {
			err = errors.Join(err, s.close())
		}
		return nil, errors.Join(err, w.durableFile.close())
	}
	return w, nil
}

// tornBytes returns how much has been written past the end of the log's whole batches, in this segment and in
// later ones. The zeros that are allocated ahead do not count.
func (l *Log) tornBytes(t Tail) (bytes int64, _ error) {
	segments := l.names()
	from := t.End
	if t.sealed {
		from += sealBytes
	}
	for _, s := range segments[indexOf(segments, t.base):] {
		file, err := l.fs.Open(l.path(s), vfs.ReadOnly)
		if err != nil {
			return 0, err
		}
		scan := scanner{file: file, base: s.Base}
		start := max(from, s.Base)
		end, err := scan.writtenTo(start)
		err = errors.Join(err, file.Close())
		if err != nil {
			return 0, err
		}
		bytes += int64(end - start)
	}
	return bytes, nil
}

// recover truncates the last segment at the tail's end. Unless the rest is left for later, it finishes the recovery and
// allocates room for the first append. Nothing else uses the Writer yet.
func (w *Writer) recover(t Tail, c WriterConfig) error {
	if err := w.reopenUnsynced(t); err != nil {
		return err
	}
	s := w.active
	s.allocated = w.used()
	if t.sealed {
		s.next = t.End + sealBytes
		s.allocated += sealBytes
	}
	// The torn tail goes for good before anything is written in its place. An intact record in it
	// would otherwise come back as soon as a new one happened to end where it starts.
	if err := s.cutTo(s.allocated); err != nil {
		return err
	}
	if err := w.inspectActive(); err != nil {
		return err
	}
	firstBatchBytes := c.FirstBatchBytes
	if s.hasFirst {
		firstBatchBytes = 0
	}
	if err := w.activate(s, max(w.limits.SegmentBytes, s.allocated+firstBatchBytes+reserveBytes)); err != nil {
		return err
	}
	if c.RecoverLater {
		return nil
	}
	if err := w.finishRecovery(); err != nil {
		return err
	}
	if err := w.allocate(0, false); !errors.Is(err, errs.NoSpace) {
		return err
	}
	return nil // reads work on a full disk, and the first append will try again
}

// awaitRecovery returns once the recovery is finished. Until then the active segment has no room, so every append
// comes here first, by way of MakeRoom.
func (w *Writer) awaitRecovery(ctx context.Context) error {
	if w.recovered.Load() {
		return nil
	}
	return w.syncing.Do(ctx, w.finishRecovery)
}

// finishRecovery writes again whatever is not known to be durable, and syncs that, the cut and the durable mark. It
// runs in the syncing flight, in which nothing else runs until it has succeeded. After a full disk it may be repeated.
func (w *Writer) finishRecovery() error {
	if w.recovered.Load() {
		return nil
	}
	if err := w.Err(); err != nil {
		return err
	}
	for _, s := range w.unsynced {
		err := w.rewrite(s, w.Durable())
		if errors.Is(err, errs.NoSpace) {
			return err
		}
		if err != nil {
			return w.Fail(err)
		}
	}
	if err := w.syncOnce(); err != nil {
		return err
	}
	if err := w.SyncDurableMark(); err != nil {
		return err
	}
	w.recovered.Store(true)
	return nil
}

// cutTo gives the segment's file a length. It leaves alone one that has it, since a file system that copies on
// write needs room even for that.
func (s *openSegment) cutTo(length int64) error {
	size, err := s.file.Size()
	if err != nil {
		return err
	}
	if size == length {
		return nil
	}
	return s.file.Truncate(length)
}

// removeAll removes segments that lie past the end of the log.
func (l *Log) removeAll(segments []Segment) error {
	if len(segments) == 0 {
		return nil
	}
	for _, s := range slices.Backward(segments) {
		if err := l.fs.Remove(l.path(s)); err != nil {
			return err
		}
	}
	return errors.Join(l.fs.SyncDir(l.dir), l.Relist())
}

// reopenUnsynced opens every segment that may hold bytes which have not reached the disk.
func (w *Writer) reopenUnsynced(t Tail) error {
	segments := w.log.names()
	for _, seg := range segments[indexOf(segments, t.durable):] {
		file, err := w.log.open(seg, vfs.ReadWrite)
		if err != nil {
			return err
		}
		if w.active != nil {
			w.active.next = seg.Base
		}
		w.active = &openSegment{base: seg.Base, file: file}
		w.unsynced = append(w.unsynced, w.active)
	}
	return nil
}

// rewrite writes a segment's bytes from a position on over themselves. After a failed sync the
// kernel keeps pages that it never wrote and calls them clean, so a sync alone would skip them.
func (w *Writer) rewrite(s *openSegment, from Position) error {
	end := w.Written()
	if s.next != 0 {
		end = s.next
	}
	scan := scanner{file: s.file, base: s.base}
	for p := max(from, s.base); p < end; {
		b, err := scan.bytes(p, 1)
		if err != nil {
			return err
		}
		if len(b) == 0 { // only the trailer that follows a seal can lie past the file's end
			return nil
		}
		b = b[:min(Position(len(b)), end-p)]
		if _, err := s.file.WriteAt(b, int64(p-s.base)); err != nil {
			return err
		}
		p += Position(len(b))
	}
	return nil
}

// inspectActive learns the active segment's format and age.
func (w *Writer) inspectActive() (err error) {
	s := w.active
	end := w.Written()
	s.format1, err = inFormat1(s.file)
	if err != nil {
		return err
	}
	scan := scanner{file: s.file, base: s.base, salt: w.log.salt}
	for p := s.base + segmentHeaderBytes; p < end && !s.hasFirst; p += frameBytes {
		f, err := scan.record(p)
		if err != nil {
			return err
		}
		if f == nil { // the first record is damaged, so the age stays at its greatest and the segment rolls
			s.hasFirst = true
			return nil
		}
		s.first = f.storedAt()
		s.hasFirst = f.kind() != kindWitness
	}
	return nil
}
