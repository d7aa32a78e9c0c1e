package commitlog

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/braidlog/braid/internal/base/vfs"
)

// Sync returns once the log is durable up to a position. Callers share syncs: that is group commit.
// A failed sync fails everyone who waits on it, and every later write.
func (w *Writer) Sync(ctx context.Context, upTo Position) error { return w.sync(ctx, upTo, w.syncOnce) }

// SyncWithOthers is Sync for one of several writers that tend to come back at once. It lets the others join first.
func (w *Writer) SyncWithOthers(ctx context.Context, upTo Position) error {
	return w.sync(ctx, upTo, func() error {
		w.syncing.Gather()
		return w.syncOnce()
	})
}

func (w *Writer) sync(ctx context.Context, upTo Position, step func() error) error {
	if err := w.awaitRecovery(ctx); err != nil {
		return err
	}
	for w.Durable() < upTo {
		if err := w.syncing.Do(ctx, step); err != nil && w.Durable() < upTo {
			return err
		}
	}
	return nil
}

// AwaitSync returns once the sync that is under way, if any, has ended.
func (w *Writer) AwaitSync() { w.syncing.Wait() }

// syncOnce syncs all that has been written, stores the durable mark, and only then advances the durable position,
// which lets callers be acknowledged. It runs in the syncing flight, and does not hold mu during I/O.
func (w *Writer) syncOnce() error {
	w.mu.Lock()
	target := w.Written()
	segments := w.unsynced
	err := w.err
	w.mu.Unlock()
	if err != nil {
		return err
	}
	if target == w.Durable() && w.recovered.Load() { // the caller has just missed the last run, which covered its batch
		return nil
	}
	began := time.Now()
	err = w.syncSegments(segments)
	if vfs.NoDescriptors(err) {
		return err // The directory could not be opened, so no sync has failed, and the next can take its place.
	}
	if err != nil {
		return w.Fail(err)
	}
	if err := w.checkUndoSyncs(); err != nil {
		return w.Fail(err)
	}
	if w.synced != nil {
		w.synced(time.Since(began))
	}
	if _, err := w.durableFile.store(target); err != nil {
		return w.Fail(err)
	}
	w.durable.Store(int64(target))

	finished := segments[:len(segments)-1]
	if len(finished) == 0 {
		return nil
	}
	w.mu.Lock()
	w.unsynced = slices.Clone(w.unsynced[len(finished):])
	w.mu.Unlock()
	for _, s := range finished {
		if err := s.close(); err != nil {
			return w.Fail(err)
		}
	}
	return nil
}

// syncSegments makes segments and their names durable, and then writes the trailers of all but the last.
func (w *Writer) syncSegments(segments []*openSegment) error {
	for _, s := range segments {
		if s.mapping != nil {
			if err := s.mapping.Flush(); err != nil {
				return err
			}
		}
		if err := s.file.Sync(); err != nil {
			return err
		}
	}
	if last := segments[len(segments)-1]; !last.named {
		if err := w.log.fs.SyncDir(w.log.dir); err != nil {
			return err
		}
		last.named = true
	}
	for _, s := range segments[:len(segments)-1] {
		if err := w.writeTrailer(s); err != nil {
			return err
		}
	}
	return nil
}

// writeTrailer records in a sealed segment that its successor is durable, and cuts the file to its length.
func (w *Writer) writeTrailer(s *openSegment) error {
	length := int64(s.next - s.base)
	if _, err := s.file.WriteAt(w.log.salt.trailer(s.next), length-trailerBytes); err != nil {
		return err
	}
	if err := w.trim(s, length); err != nil {
		return err
	}
	return s.file.Sync()
}

// SyncDurableMark syncs the file of the durable mark. Until it is called, a power cut can set the mark back, and
// corruption of recently synced bytes could then pass for a torn tail. Appends and syncs go on meanwhile.
func (w *Writer) SyncDurableMark() error {
	if err := w.Err(); err != nil {
		return err
	}
	err := w.durableFile.sync(w.Durable())
	if errors.Is(err, vfs.ErrSync) {
		return w.Fail(err)
	}
	return err
}

// CheckLinked stops the writer if someone has removed the segment that it is writing, since all
// that it acknowledged from then on would vanish with the descriptor.
func (w *Writer) CheckLinked() error {
	active := Segment{Base: w.ActiveBase()}
	_, err := vfs.FileSize(w.log.fs, w.log.path(active))
	if errors.Is(err, fs.ErrNotExist) && w.ActiveBase() == active.Base {
		return w.Fail(w.log.damageAt(active, 0, missingSegment))
	}
	return nil
}
