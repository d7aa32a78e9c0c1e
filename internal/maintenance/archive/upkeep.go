package archive

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	// smallChunkBytes is the size from which a chunk is never sent again.
	smallChunkBytes = 256 << 10
	// A merge takes at least minMergeChunks, and is at least mergeGrowth times the first of them. So a byte is sent
	// again only a few times.
	minMergeChunks = 8
	mergeGrowth    = 4
	// grace is how long an object stays once it looks needless for another reason than its age. A restore may be about
	// to fetch a chunk that has been merged, and a listing may show a piece without its manifest.
	grace = 10 * time.Minute
)

// Upkeep deletes the objects that no moment within Keep needs, merges small chunks, and decides whether a base is due.
// That mends a backup from which someone has removed objects, too.
func (w *Writer) Upkeep(ctx context.Context) error {
	w.mu.Lock()
	before, settled := w.progress, w.bases == 0
	w.mu.Unlock()
	if before.sent.Position == 0 { // The Writer has not joined, so the bucket may be another store's.
		return nil
	}
	c, err := w.readCatalog(ctx)
	if err != nil {
		return err
	}
	logBytes, err := w.logBytes()
	if err != nil {
		return err
	}
	own := c.historyTo(before.sent.point)
	w.mu.Lock()
	if settled && w.bases == 0 && w.progress.breaks == before.breaks {
		w.assess(own, logBytes)
	}
	w.mu.Unlock()
	if err := w.deleteAll(ctx, c.needless(own, w.config.Keep)); err != nil {
		return err
	}
	for _, chunks := range own.merges(c, w.config.ChunkBytes) {
		if err := w.merge(ctx, chunks); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) logBytes() (int64, error) {
	c := commitlog.Config{FS: w.dir.FS, Dir: w.dir.Log(), ID: w.id, Logger: w.config.Store.Logger}
	log, err := commitlog.Open(c)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	return log.FileBytes(), nil
}

// deleteAll deletes objects in their order.
func (w *Writer) deleteAll(ctx context.Context, objects []Object) error {
	for _, o := range objects {
		if err := w.config.Bucket.Delete(ctx, o.Key); err != nil {
			return err
		}
	}
	return nil
}

// A retention gathers the objects that some histories need.
type retention struct {
	*catalog
	keep   time.Duration
	needed map[string]bool // by key; a base goes by its manifest's
}

func (r *retention) isOld(putAt time.Time) bool { return r.now.Sub(putAt) >= r.keep }

// add marks what a history's moments within keep need. That is all from the last base on that has been complete for so
// long.
func (r *retention) add(h *history) {
	var first *listedBase
	for _, run := range h.runs() {
		if r.isOld(run.base.putAt()) {
			first = run.base
		}
	}
	reached := first == nil
	for _, b := range h.bases {
		reached = reached || b == first
		// An old base that was never completed serves only to show a gap.
		abandoned := b.mark == nil && b.manifest != nil && b.Unbroken && r.isOld(b.putAt())
		if reached && !abandoned {
			r.needed[b.key()] = true
		}
	}
	for _, c := range h.chunks {
		if first == nil || c.from.Position >= first.Position {
			r.needed[c.Key] = true
		}
	}
}

// needless returns the objects to delete, in an order after each step of which the bucket is whole.
//
// The newest history stays, and so does the writer's own. Any other stays for keep after it was left, which is when
// the newest was first written to after it.
func (c *catalog) needless(own *history, keep time.Duration) []Object {
	r := retention{catalog: c, keep: keep, needed: map[string]bool{}}
	r.add(own)
	live := []*history{own}
	all := c.histories()
	for i, h := range all {
		if i == 0 || !r.isOld(all[0].branchFrom(h).firstPutFrom(h.lastPut())) {
			r.add(h)
			live = append(live, h)
		}
	}
	for _, b := range c.bases {
		r.needed[b.key()] = r.needed[b.key()] || !r.isOld(b.putAt())
	}
	return slices.Concat(r.expired(live), c.merged(r.needed), r.unusedPieces(), c.short)
}

// expired returns the chunks and the bases that are not needed. Those of the histories that have been left go from
// their ends, and the others from their starts, so that no remnant looks like a history with a hole.
func (r *retention) expired(live []*history) (objects []Object) {
	type entry struct {
		order   commitlog.Position
		objects []Object
	}
	var entries []entry
	add := func(in point, order commitlog.Position, objects ...Object) {
		if !slices.ContainsFunc(live, func(h *history) bool { return h.has(in) }) {
			order = -order
		}
		entries = append(entries, entry{order, objects})
	}
	for _, b := range r.bases {
		if !r.needed[b.key()] {
			add(b.point, b.Position, b.objects()...)
		}
	}
	for _, c := range r.chunks {
		if !r.needed[c.Key] {
			add(point{c.to.Timeline, c.start + 1}, c.start+1, c.Object)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.order, b.order) })
	for _, e := range entries {
		objects = append(objects, e.objects...)
	}
	return objects
}

// merged returns those of the needed chunks that one other chunk contains, with no base between their starts.
func (c *catalog) merged(needed map[string]bool) (objects []Object) {
	furthest := map[timelineName]*listedChunk{}
	for _, ch := range c.chunks {
		if !needed[ch.Key] {
			continue
		}
		other := furthest[ch.to.Timeline]
		if other != nil && other.to.Position >= ch.to.Position && !c.hasBaseIn(other.from.Position, ch.from.Position) {
			objects = append(objects, ch.Object)
		} else if c.now.Sub(ch.PutAt) >= grace {
			furthest[ch.to.Timeline] = ch
		}
	}
	return objects
}

// hasBaseIn reports whether a base stands past one position and at or before another.
func (c *catalog) hasBaseIn(after, upTo commitlog.Position) bool {
	i, _ := slices.BinarySearchFunc(c.bases, after+1, func(b *listedBase, p commitlog.Position) int {
		return cmp.Compare(b.Position, p)
	})
	return i < len(c.bases) && c.bases[i].Position <= upTo
}

// unusedPieces returns the pieces of no base that stays, and those of the bases that will never be completed.
func (r *retention) unusedPieces() (objects []Object) {
	used := map[piece]bool{}
	for _, b := range r.bases {
		switch {
		case !r.needed[b.key()], b.mark == nil && r.isOld(b.putAt()):
		case b.manifest == nil: // It may use any of them, and someone may yet put the manifest right.
			return nil
		default:
			for p := range b.pieces() {
				used[p] = true
			}
		}
	}
	for p, o := range r.pieces {
		if !used[p] && r.now.Sub(o.PutAt) >= min(grace, r.keep) {
			objects = append(objects, o)
		}
	}
	slices.SortFunc(objects, func(a, b Object) int { return cmp.Compare(a.Key, b.Key) })
	return objects
}

// merges returns the neighbouring small chunks that are worth replacing by one of at most so many bytes. No such chunk
// spans a timeline's start, a seal or a base.
func (h *history) merges(c *catalog, maxBytes int64) (merges [][]*listedChunk) {
	var group []*listedChunk
	flush := func() {
		for ; len(group) >= minMergeChunks; group = group[1:] {
			if int64(group[len(group)-1].to.Position-group[0].start) >= mergeGrowth*group[0].bytes() {
				merges = append(merges, group)
				break
			}
		}
		group = nil
	}
	runs := h.runs()
	for i, r := range runs {
		for _, ch := range r.chunks {
			if i+1 < len(runs) && ch.from.Position >= runs[i+1].base.Position {
				break
			}
			small := ch.bytes() < smallChunkBytes && h.has(ch.to)
			if len(group) > 0 && (!small || !canJoin(c, group[0], ch, maxBytes)) {
				flush()
			}
			if small {
				group = append(group, ch)
			}
		}
		flush()
	}
	return merges
}

func canJoin(c *catalog, first, next *listedChunk, maxBytes int64) bool {
	return next.to.Timeline == first.to.Timeline && next.start == next.from.Position &&
		int64(next.to.Position-first.start) <= maxBytes && !c.hasBaseIn(first.from.Position, next.from.Position)
}

// merge puts one chunk that contains some others, unless their segment has been rewritten.
func (w *Writer) merge(ctx context.Context, chunks []*listedChunk) error {
	want := chunks[0].chunk
	for _, c := range chunks[1:] {
		want.to = c.to
		want.earliest = min(want.earliest, c.earliest)
		want.latest = max(want.latest, c.latest)
		want.endsErasure = want.endsErasure || c.endsErasure
	}
	bases, err := plainSegments(w.dir.FS, w.dir.Log())
	if err != nil {
		return err
	}
	i, _ := slices.BinarySearch(bases, want.start)
	if i == 0 {
		return nil
	}
	t := tail{after: want.from, base: bases[i-1], next: want.start}
	var got chunk
	err = w.segments.read(t.base, func(file vfs.File, _ bool) (err error) {
		got, _, _, err = w.upkeepReader.read(file, t, want.to.Position)
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errLost) {
		return err
	}
	if got != want { // The times would differ in another history.
		return nil
	}
	return w.put(ctx, &w.upkeepReader.encoder, got.key(), got.bytes())
}
