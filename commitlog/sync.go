package commitlog

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"time"

	"github.com/braidlog/braid/internal/base/vfs"
)

// Sync returns once the log is durable up to a position. Callers share syncs: that is group commit.
// A failed sync fails everyone who waits on it, and every later write.
func (w *Writer) Sync(ctx context.Context, upTo Position) error {
	for w.Durable() < upTo {
		if err := w.syncing.Do(ctx, w.syncOnce); err != nil && w.Durable() < upTo {
			return err
		}
	}
	return nil
}

func (w *Writer) syncOnce() error {
	w.gather()
	w.mu.Lock()
	target, segments, err := w.Written(), w.unsynced, w.err
	w.mu.Unlock()
	if err != nil || target == w.Durable() { // as it is for a caller who just missed the last run
		return err
	}
	began := time.Now()
	err = w.syncSegments(segments)
	if vfs.NoDescriptors(err) {
		return err // The directory could not be opened, so no sync has failed, and the next can take its place.
	}
	if err != nil {
		return w.Fail(err)
	}
	if w.synced != nil {
		w.synced(time.Since(began))
	}
	if _, err := w.durableFile.store(target); err != nil {
		return w.Fail(err)
	}
	w.lastGroup = w.syncing.Callers()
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

// gather lets the writers that the last sync released append again before the next one starts.
// Otherwise the first of them would sync alone, and groups would take turns at one and all the rest.
func (w *Writer) gather() {
	const patience = 3 // yields without a newcomer
	for idle, joined := 0, 1; joined < w.lastGroup && idle < patience; idle++ {
		runtime.Gosched()
		if n := w.syncing.Callers(); n > joined {
			idle, joined = -1, n
		}
	}
}

// syncSegments makes segments durable with their names, and then marks all but the last.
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
		if err := w.mark(s); err != nil {
			return err
		}
	}
	return nil
}

// mark records in a sealed segment that its successor is durable, and cuts the file to its length.
func (w *Writer) mark(s *openSegment) error {
	length := int64(s.next - s.base)
	if _, err := s.file.WriteAt(w.log.salt.mark(s.next), length-markBytes); err != nil {
		return err
	}
	if err := w.trim(s, length); err != nil {
		return err
	}
	return s.file.Sync()
}

// SyncDurableMark makes the durable mark survive a power cut as it is now. Until then, damage to what was
// synced since its last call could pass for a torn tail after one. Appends and syncs go on meanwhile.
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
