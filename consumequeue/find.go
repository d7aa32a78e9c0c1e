package consumequeue

import (
	"errors"
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Unbounded is a position that every record lies below.
const Unbounded commitlog.Position = math.MaxInt64

// checkedEntries is the most entries that are checked in one step of a search.
const checkedEntries = 256

// An Entry locates one message.
type Entry struct {
	commitlog.Location
	Offset commitlog.Offset
	// KeyIsDedupeKey is the record's flag of that name.
	KeyIsDedupeKey bool
}

// A Query selects entries of one queue.
type Query struct {
	Queue    commitlog.QueueName
	From, To commitlog.Offset   // From <= offset < To
	Below    commitlog.Position // records from here on are not yet visible
	Backward bool               // start at To and descend
	ByTag    bool               // skip most entries of other tags; some share the Tag's hash
	Tag      string
	MoreTags []string // that pass as well

	// Find sets these.
	tagHash    tagHash
	moreHashes []tagHash
}

func (q *Query) passesTag(tag tagHash) bool {
	return tag == q.tagHash || slices.Contains(q.moreHashes, tag)
}

// Find appends the first matching entries to dst, in the query's order, until dst is full.
func (v *View) Find(q *Query, dst []Entry) ([]Entry, error) {
	q.tagHash = v.hashTag(q.Tag)
	q.moreHashes = nil
	for _, tag := range q.MoreTags {
		q.moreHashes = append(q.moreHashes, v.hashTag(tag))
	}
	err := v.stack.Read(func(l *layers) (err error) {
		older := make([]extent, 0, 4)
		e := extents{layers: l, queue: q.Queue, key: v.hash.Key(string(q.Queue))}
		for e.advance() {
			// A forward query starts in the oldest extent that it reaches.
			if q.Backward || e.reaches(q.From) {
				if dst, err = e.find(q, dst); err != nil {
					return err
				}
			} else if e.first < q.To && e.count > 0 {
				older = append(older, e.extent)
			}
			if e.reaches(q.From) || len(dst) == cap(dst) {
				break
			}
		}
		if e.err != nil {
			return e.err
		}
		for _, e := range slices.Backward(older) {
			if len(dst) == cap(dst) {
				break
			}
			if dst, err = e.find(q, dst); err != nil {
				return err
			}
		}
		return nil
	})
	return dst, err
}

// errHidden stops a search at entries that are not yet visible.
var errHidden = errors.New("hidden entries")

// find takes all entries to be visible, as they nearly always are, until it meets one that is not.
func (e *extent) find(q *Query, dst []Entry) ([]Entry, error) {
	low, high, err := e.indexRange(q)
	if err != nil {
		return dst, err
	}
	found, err := e.findAmong(q, low, high, dst)
	if !errors.Is(err, errHidden) {
		return found, err
	}
	visible, err := e.countBelow(q.Below)
	if err != nil {
		return found, err
	}
	found, err = e.findAmong(q, low, min(high, visible), dst)
	if errors.Is(err, errHidden) { // the positions do not ascend
		return dst, e.entries.Malformed()
	}
	return found, err
}

func (e *extent) findAmong(q *Query, low, high int64, dst []Entry) (_ []Entry, err error) {
	for low < high && len(dst) < cap(dst) {
		step := int64(checkedEntries)
		if !q.ByTag {
			step = min(step, int64(cap(dst)-len(dst)))
		}
		var r run
		var start, end int64
		if q.Backward {
			r, err = e.runAt(high - 1)
			start = max(low, r.start, high-step)
			end = high
			high = start
		} else {
			r, err = e.runAt(low)
			start = low
			end = min(high, r.end, low+step)
			low = end
		}
		if err != nil {
			return dst, err
		}
		if dst, err = e.collect(q, r, start, end, dst); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

// indexRange returns the entries low..high-1 that are within the query's offsets.
func (e *extent) indexRange(q *Query) (low, high int64, err error) {
	if low, err = e.indexFrom(q.From); err != nil {
		return 0, 0, err
	}
	high, err = e.indexFrom(q.To)
	if err != nil {
		return 0, 0, err
	}
	if low >= high {
		return 0, 0, nil
	}
	return low, high, nil
}

// collect appends the matching entries among start..end-1, which all lie in one run.
func (e *extent) collect(q *Query, r run, start, end int64, dst []Entry) ([]Entry, error) {
	w, err := e.read(start, end)
	if err != nil {
		return dst, err
	}
	if r.offsetAt(start) < q.From || r.offsetAt(end-1) >= q.To || r.offsetAt(end-1) < r.first {
		return dst, e.entries.Malformed()
	}
	if w.position(end-1) >= q.Below {
		return dst, errHidden
	}
	if q.Backward {
		return w.collect(q, end-1, end-start, -1, r.offsetAt(end-1), dst), nil
	}
	return w.collect(q, start, end-start, 1, r.offsetAt(start), dst), nil
}

// collect appends the matching ones of n entries, from one with a given offset on, by steps of 1 or -1. It is the inner
// loop of every read, so it works out the fields' masks once, and takes an entry that is narrow enough in one load.
func (w *window) collect(q *Query, index, n, step int64, offset commitlog.Offset, dst []Entry) []Entry {
	const narrowBits = 64 - 7
	at, stride := w.origin+index*w.stride, step*w.stride
	positionBits, positionMask := w.positionBits%64, uint64(1)<<w.positionBits-1
	restMask, sizeMask := uint64(1)<<w.restBits()-1, uint32(1)<<w.sizeBits-1
	count, room := len(dst), dst[:cap(dst)]
	for ; n > 0 && count < len(room); n-- {
		first := le.Uint64(w.bytes[at>>3:at>>3+8]) >> (at & 7)
		position, rest := first&positionMask, first>>positionBits&restMask
		if w.stride > narrowBits {
			position = view.Bits(w.bytes, uint(at), uint(w.positionBits))
			rest = view.Bits(w.bytes, uint(at)+uint(w.positionBits), w.restBits())
		}
		if !q.ByTag || q.passesTag(w.tagOf(rest)) {
			found := &room[count]
			found.Position = w.base + commitlog.Position(position)
			found.Size = uint32(rest>>1) & sizeMask
			found.Offset = offset
			found.KeyIsDedupeKey = flagOf(rest)
			count++
		}
		at += stride
		offset += commitlog.Offset(step)
	}
	return room[:count]
}

// Each visits the entries that match a forward query until visit returns false. It works in buf.
func (v *View) Each(q Query, buf []Entry, visit func(Entry) (more bool)) error {
	for {
		page, err := v.Find(&q, buf[:0])
		if err != nil {
			return err
		}
		for _, e := range page {
			if !visit(e) {
				return nil
			}
		}
		if len(page) < cap(buf) {
			return nil
		}
		q.From = page[len(page)-1].Offset + 1
	}
}
