package commitlog

import (
	"bytes"
	"errors"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// Space is allocated ahead, so only on a copy-on-write file system can the write of a batch find the disk full. What
// it has left past the end of the log has to be gone, durably, before another batch is written there. Removing it
// may take space too. If there is none, the removal waits for the next write: a crash meanwhile finds a torn tail.

// undoWrite durably removes the bytes that a write left past the end of the log before the disk ran full, and gives
// back the space that is allocated ahead. The caller holds mu.
func (w *Writer) undoWrite() error {
	s := w.active
	scan := scanner{file: s.file, base: s.base}
	end, err := scan.writtenTo(w.Written())
	if err != nil {
		return err
	}
	if end > w.Written() {
		w.undoDue = true
	}
	// Whole blocks go first, which frees space. Cutting inside a block takes some, so its rest is zeroed instead.
	blockEnd := roundUp(w.used(), vfs.PageBytes)
	if blockEnd < s.allocated {
		if err := s.file.Truncate(blockEnd); err != nil {
			return err
		}
		s.allocated = blockEnd
	}
	if !w.undoDue {
		return nil
	}
	if err := vfs.WriteZeros(s.file, w.used(), min(blockEnd, int64(end-s.base))-w.used()); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		w.undoSyncErr = err
		return err
	}
	w.undoDue = false
	return nil
}

// landed looks at what the failed write of a group has left in the file. It returns how many records are in whole
// batches before the one that has failed. It also reports whether that one is certainly incomplete, so that its undo
// may wait. It is not if it lacks only zeros, which the file has already or may grow by. The caller holds mu.
func (w *Writer) landed(g *group, durable Position) (whole int, torn bool) {
	want := make([]byte, g.bytes)
	w.encode(want, g, durable)
	found, err := vfs.ReadUpTo(w.active.file, make([]byte, g.bytes), w.used())
	if err != nil {
		return 0, false
	}
	for _, end := range g.ends {
		size := sizeOf(g.records[whole:end])
		if end == len(g.records) || !bytes.HasPrefix(found, want[:size]) {
			found = found[:min(int64(len(found)), size)]
			want = want[:size]
			break
		}
		whole = end
		found = found[size:]
		want = want[size:]
	}
	return whole, !bytes.Equal(bytes.TrimRight(found, "\x00"), bytes.TrimRight(want, "\x00"))
}

// checkUndoSyncs fails if an undo's sync has failed. Linux reports lost pages to only one sync of an open file, so
// another that ran beside it proves nothing by its success.
func (w *Writer) checkUndoSyncs() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.undoSyncErr
}

// readyToWrite returns why nothing can be written at the end of the log, after it has tried an undo that is due. The
// caller holds mu.
func (w *Writer) readyToWrite() error {
	if w.err != nil || !w.undoDue {
		return w.err
	}
	err := w.undoWrite()
	if err == nil || isOutOfSpace(err) {
		return err
	}
	return w.fail(err)
}

// isOutOfSpace reports whether a call has failed for lack of space, and may be repeated. A sync never may.
func isOutOfSpace(err error) bool {
	return errors.Is(err, errs.NoSpace) && !errors.Is(err, vfs.ErrSync)
}
