package archive

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// errOvertaken says that a file of a base has been removed or replaced before it could be sent. That happens only where
// a writer cannot keep the files open.
var errOvertaken = errors.New("the store's files have changed while a base was being sent")

// An upload is a base that is being sent.
type upload struct {
	*local
	name     baseName
	next     tail // where the chunks go on after it
	unbroken bool
	lastSeen sighting
	breaks   int // see progress

	manifest    *manifest // nil until the files have been described
	manifestPut bool
	present     map[piece]bool // nil until the bucket has been listed
}

// baseInterval is the least time between two bases that erasures ask for, and the most between two upkeeps.
func (w *Writer) baseInterval() time.Duration { return min(w.config.Keep/24, time.Hour) }

func (w *Writer) isBaseDue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.bases == 0 && (w.due == dueNow || w.due == dueForErasure && w.config.Store.Uptime() >= w.nextErasureAt)
}

// takeBase takes a snapshot for SendBase.
//
// On a system that removes no open file, a slow bucket would make Erase fail for as long as the snapshot was held. So
// there the files are described at once and closed, and each is opened again only between two requests.
func (w *Writer) takeBase(ctx context.Context) (*upload, error) {
	l, err := w.takeLocal(ctx)
	if err != nil {
		return nil, err
	}
	u := &upload{local: l, name: baseName{l.head(), w.config.Store.Random()}}
	u.next, err = l.tailAfter(l.head())
	if err != nil {
		l.close()
		return nil, err
	}
	if w.dir.FS.RemovesOpenFiles() {
		return u, nil
	}
	defer l.close()
	if u.manifest, err = l.describe(w.config); err != nil {
		return nil, err
	}
	return u, nil
}

// beginBase begins a base, and ends a chunk where that ends.
func (w *Writer) beginBase(ctx context.Context) error {
	u, err := w.takeBase(ctx)
	if err != nil {
		return err
	}
	err = errLost
	if after := w.tail.after; after.Position <= u.limits()[after.Timeline] {
		err = w.sendUpTo(ctx, u.head().Position)
	}
	switch {
	case errors.Is(err, errLost), err == nil && w.tail.after != u.head():
		w.tail = nil
		return w.beginBaseAfterGap(ctx, u)
	case err != nil:
		u.close()
		return err
	}
	u.unbroken = true
	w.mu.Lock()
	u.breaks = w.progress.breaks
	w.mu.Unlock()
	w.enqueue(u)
	return nil
}

// beginBaseAfterGap begins a base, and lets the chunks go on from there. The manifest comes first, so that nobody takes
// the gap for a missing chunk.
func (w *Writer) beginBaseAfterGap(ctx context.Context, u *upload) error {
	w.mu.Lock()
	w.progress.breakOff()
	u.breaks = w.progress.breaks
	w.mu.Unlock()
	u.lastSeen = w.lastSeen
	w.segments.release() // They may be of another history.
	err := w.segments.advance(u.next.base)
	if err == nil {
		err = w.putManifest(ctx, u)
	}
	if err != nil {
		u.close()
		return err
	}
	if u.manifest.Hold != nil {
		w.holdSince = u.manifest.Hold.LeaptTo
	}
	w.mu.Lock()
	w.progress.advance(mark{u.head(), u.manifest.StoredAt})
	w.mu.Unlock()
	w.enqueue(u)
	return w.moveTo(u.next)
}

// enqueue leaves a base for SendBase, in place of one that it has not taken up.
func (w *Writer) enqueue(u *upload) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.due == dueForErasure {
		w.nextErasureAt = w.config.Store.Uptime() + w.baseInterval()
	}
	w.due = notDue
	if w.queued != nil {
		w.queued.close()
		w.bases--
	}
	w.queued = u
	w.bases++
}

// takeQueued makes the queued base the one that is being sent, unless there is one. It reports whether there now is.
func (w *Writer) takeQueued() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sending == nil {
		w.sending = w.queued
		w.queued = nil
	}
	return w.sending != nil
}

// endSending lets go of the base that was being sent, and says how soon another is needed for that.
func (w *Writer) endSending(again dueBase) {
	w.sending.close()
	w.sending = nil
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bases--
	w.due = max(w.due, again)
}

// GiveUpBases lets go of the files of the bases that have been begun. The next one reuses the pieces that have been
// sent. It is for the goroutine that calls SendBase.
func (w *Writer) GiveUpBases() {
	for w.takeQueued() {
		w.endSending(dueNow)
	}
}

// SendBase sends the bases that SendChunks has begun, if any.
func (w *Writer) SendBase(ctx context.Context) error {
	for w.takeQueued() {
		err := w.sendBase(ctx, w.sending)
		switch {
		case errors.Is(err, errOvertaken):
			w.endSending(dueNow)
		case err == nil, errors.Is(err, errs.Damaged): // The next upkeep has a damaged store tried again.
			w.endSending(notDue)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) sendBase(ctx context.Context, u *upload) error {
	if err := w.putManifest(ctx, u); err != nil {
		return err
	}
	// The listing follows the manifest, which keeps another writer's upkeep from deleting the pieces that it shows.
	if u.present == nil {
		c, err := w.readCatalog(ctx)
		if err != nil {
			return err
		}
		if err := w.deleteAll(ctx, c.short); err != nil {
			return err
		}
		u.present = map[piece]bool{}
		for p := range c.pieces {
			u.present[p] = true
		}
	}
	if err := w.sendFiles(ctx, u); err != nil {
		return err
	}
	if err := w.putJSON(ctx, u.name.key()+completeSuffix, struct{}{}); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.progress.breaks == u.breaks {
		w.progress.broken = false
		w.progress.restorable = w.progress.sent
	}
	return nil
}

// sendFiles starts with the newest file, which the cleaner will rewrite soonest. If it is overtaken it still sends the
// other files, which the next base then shares.
func (w *Writer) sendFiles(ctx context.Context, u *upload) (overtaken error) {
	var done int64
	for i, f := range slices.Backward(u.manifest.Files) {
		err := w.sendFile(ctx, u, u.Segments[i], f)
		switch {
		case errors.Is(err, errOvertaken), err != nil && u.isGone(u.Segments[i]):
			overtaken = errOvertaken
		case err != nil:
			return err
		}
		done += f.bytes()
		if report := w.config.Store.Progress; report != nil {
			report(done, u.logBytes())
		}
	}
	return overtaken
}

// sendFile checks every record of a file and sends its pieces, unless the bucket has them all.
func (w *Writer) sendFile(ctx context.Context, u *upload, s commitlog.SegmentInfo, f file) error {
	if !slices.ContainsFunc(f.Pieces, func(p piece) bool { return !u.present[p] }) {
		return nil
	}
	visit := func(*commitlog.Record) error { return ctx.Err() }
	if err := commitlog.WalkFile(u.Config.FS, u.pathOf(s.Segment), commitlog.Visitor{Record: visit}); err != nil {
		return err
	}
	var fileOffset int64
	for _, p := range f.Pieces {
		if !u.present[p] {
			if err := u.readPiece(s, fileOffset, p, w.upkeepReader.contents(int(p.Bytes))); err != nil {
				return err
			}
			if err := w.put(ctx, &w.upkeepReader.encoder, p.key(), p.Bytes); err != nil {
				return err
			}
			u.present[p] = true
		}
		fileOffset += p.Bytes
	}
	return nil
}

// putManifest puts the description of a base, unless that has been done.
func (w *Writer) putManifest(ctx context.Context, u *upload) (err error) {
	if u.manifestPut {
		return nil
	}
	if u.manifest == nil {
		if u.manifest, err = u.describe(w.config); err != nil {
			return err
		}
	}
	u.manifest.Unbroken = u.unbroken
	u.manifest.LastSeen = u.lastSeen
	if u.unbroken {
		u.manifest.Starts = nil // The chunks have them.
	}
	if err := w.putJSON(ctx, u.name.key(), u.manifest); err != nil {
		return err
	}
	u.manifestPut = true
	return nil
}
