package archive

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/clock"
)

const (
	// maxAncestors and maxCleaned bound those lists of a manifest.
	maxAncestors = 1024
	maxCleaned   = 1024
	// sampleBytes is how much of each end of a piece goes into its digest.
	sampleBytes = 4096
)

// An upload is a base that is being sent.
type upload struct {
	*local
	name     baseName
	unbroken bool
	lastSeen sighting
	breaks   int // see progress

	manifest *manifest      // nil until it has been put
	present  map[piece]bool // nil until the bucket has been listed
}

// baseInterval is the least time between two bases that erasures ask for, and the most between two upkeeps.
func (w *Writer) baseInterval() time.Duration { return min(w.config.Keep/24, time.Hour) }

func (w *Writer) isBaseDue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.bases == 0 && (w.due == dueNow || w.due == dueForErasure && w.config.Store.Uptime() >= w.nextErasureAt)
}

// beginBase takes a snapshot for SendBase, and ends a chunk where that ends.
func (w *Writer) beginBase(ctx context.Context) error {
	l, err := w.takeLocal(ctx)
	if err != nil {
		return err
	}
	err = errLost
	if after := w.tail.after; after.Position <= l.limits()[after.Timeline] {
		err = w.sendUpTo(ctx, l.head().Position)
	}
	switch {
	case errors.Is(err, errLost), err == nil && w.tail.after != l.head():
		w.tail = nil
		return w.beginBaseAfterGap(ctx, l)
	case err != nil:
		l.close()
		return err
	}
	w.enqueue(w.newUpload(l, true))
	return nil
}

// beginBaseAfterGap begins a base, and lets the chunks go on from there. The manifest comes first, so that nobody takes
// the gap for a missing chunk.
func (w *Writer) beginBaseAfterGap(ctx context.Context, l *local) error {
	w.mu.Lock()
	w.progress.breakOff()
	w.mu.Unlock()
	u := w.newUpload(l, false)
	u.lastSeen = w.lastSeen
	t, err := l.tailAfter(l.head())
	if err == nil {
		w.segments.release() // They may be of another history.
		err = w.segments.advance(t.base)
	}
	if err == nil {
		err = w.putManifest(ctx, u)
	}
	if err != nil {
		l.close()
		return err
	}
	if u.manifest.Hold != nil {
		w.holdSince = u.manifest.Hold.LeaptTo
	}
	w.mu.Lock()
	w.progress.advance(mark{l.head(), u.manifest.StoredAt})
	w.mu.Unlock()
	w.enqueue(u)
	return w.moveTo(t)
}

func (w *Writer) newUpload(l *local, unbroken bool) *upload {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := baseName{l.head(), w.config.Store.Random()}
	return &upload{local: l, name: name, unbroken: unbroken, breaks: w.progress.breaks}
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
		if err == nil || errors.Is(err, errs.Damaged) { // The next upkeep has a damaged store tried again.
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
	var done int64
	for i, f := range u.manifest.Files {
		if err := w.sendFile(ctx, u, u.Segments[i], f); err != nil {
			return err
		}
		done += f.bytes()
		if report := w.config.Store.Progress; report != nil {
			report(done, u.logBytes())
		}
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

// sendFile checks every record of a file and sends its pieces, unless the bucket has them all.
func (w *Writer) sendFile(ctx context.Context, u *upload, s commitlog.SegmentInfo, f file) error {
	if !slices.ContainsFunc(f.Pieces, func(p piece) bool { return !u.present[p] }) {
		return nil
	}
	visit := func(*commitlog.Record) error { return ctx.Err() }
	if err := commitlog.WalkFile(u.Config.FS, u.pathOf(s.Segment), commitlog.Visitor{Record: visit}); err != nil {
		return err
	}
	return u.withImage(s, func(image *commitlog.Image) error {
		var fileOffset int64
		for _, p := range f.Pieces {
			if !u.present[p] {
				if _, err := image.Read(w.upkeepReader.contents(int(p.Bytes)), fileOffset); err != nil {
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
	})
}

func (l *local) withImage(s commitlog.SegmentInfo, use func(*commitlog.Image) error) error {
	image, err := l.parts.Log.Image(s, s.Next < l.End)
	if err != nil {
		return err
	}
	return errors.Join(use(image), image.Close())
}

func (l *local) logBytes() (bytes int64) {
	for _, s := range l.Segments {
		bytes += s.Bytes
	}
	return bytes
}

// putManifest describes a base and puts the description, unless that has been done.
func (w *Writer) putManifest(ctx context.Context, u *upload) (err error) {
	if u.manifest != nil {
		return nil
	}
	m := &manifest{
		End: u.End, TakenAt: commitlog.StampOf(w.config.Store.Now()),
		Unbroken: u.unbroken, LastSeen: u.lastSeen, Keep: w.config.Keep, LastRepair: u.lastRepair,
	}
	for i := len(u.lineage) - 2; i >= 0 && len(m.Ancestors) < maxAncestors; i-- {
		m.Ancestors = append(m.Ancestors, u.lineage[i])
	}
	if !u.unbroken {
		if m.Starts, err = u.startTimes(len(m.Ancestors)); err != nil {
			return err
		}
	}
	if err := u.describe(m, w.config.PieceBytes); err != nil {
		return err
	}
	if err := w.putJSON(ctx, u.name.key(), m); err != nil {
		return err
	}
	u.manifest = m
	return nil
}

// describe fills in what a manifest says of the store's files.
func (l *local) describe(m *manifest, pieceBytes int64) (err error) {
	if err := l.parts.Log.CheckLengths(l.Segments); err != nil {
		return err
	}
	if m.StoredAt, err = l.parts.Log.LastStoredAt(l.End); err != nil {
		return err
	}
	state, err := clock.Load(l.Config.FS, l.parts.Dir.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errs.Damaged) {
		return err
	}
	if err == nil && state.MayHold(m.StoredAt) {
		m.Hold = &state
	}
	if m.Cleaned, err = l.cleanedTimes(); err != nil {
		return err
	}
	for _, s := range l.Segments {
		f := file{Name: s.String()}
		err := l.withImage(s, func(image *commitlog.Image) error {
			for fileOffset := int64(0); fileOffset < s.Bytes; fileOffset += pieceBytes {
				p, err := l.pieceOf(image, fileOffset, min(pieceBytes, s.Bytes-fileOffset))
				if err != nil {
					return err
				}
				f.Pieces = append(f.Pieces, p)
			}
			return nil
		})
		if err != nil {
			return err
		}
		m.Files = append(m.Files, f)
	}
	return nil
}

// pieceOf names a stretch of a file without reading it all.
//
// The timeline and the file's name say which records it has. A rewritten file's footer tells it from the same name's on
// another node. Nodes' plain segments differ in the records' lags, and may be mixed as long as no frame is made of two
// nodes' bytes, which the piece's own ends rule out.
func (l *local) pieceOf(image *commitlog.Image, fileOffset, size int64) (piece, error) {
	sample := min(size, sampleBytes)
	offsets := []int64{fileOffset, fileOffset + size - sample}
	written := image.Base + commitlog.Position(fileOffset+size)
	if image.Rewritten() {
		offsets = append(offsets, image.Bytes-sample)
		written = image.AsOf
	}
	digest := hmac.New(sha256.New, l.parts.ID[:])
	digest.Write(fmt.Appendf(nil, "%s %s %d %d\n", l.timelineAt(written), image.Segment, fileOffset, size))
	buf := make([]byte, sample)
	for _, at := range offsets {
		if _, err := image.Read(buf, at); err != nil {
			return piece{}, err
		}
		digest.Write(buf)
	}
	return piece{hex.EncodeToString(digest.Sum(nil)[:digestBytes]), size}, nil
}

// cleanedTimes returns the times at which a message that cleaning has removed may have been alive.
func (l *local) cleanedTimes() (joined []interval, _ error) {
	var all []interval
	for _, s := range l.Segments {
		if !s.Rewritten() {
			continue
		}
		c, err := l.parts.Log.Cleaning(s.Segment)
		if err != nil {
			return nil, err
		}
		for _, life := range c.Lifetimes {
			all = append(all, interval{life.From.At, life.To.At})
		}
	}
	slices.SortFunc(all, func(a, b interval) int { return cmp.Compare(a.From, b.From) })
	for _, next := range all {
		if last := len(joined) - 1; last >= 0 && next.From <= joined[last].To {
			joined[last].To = max(joined[last].To, next.To)
		} else if next.From < next.To {
			joined = append(joined, next)
		}
	}
	if excess := len(joined) - maxCleaned; excess > 0 { // The oldest are joined, which errs towards refusing.
		joined[excess].From = joined[0].From
		joined = joined[excess:]
	}
	return joined, nil
}
