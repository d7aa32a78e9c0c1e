package consumequeue

import (
	"errors"
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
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

	tagHash tagHash // set by Find
}

// Find appends the first matching entries to dst, in the query's order, until dst is full.
func (v *View) Find(q *Query, dst []Entry) ([]Entry, error) {
	q.tagHash = v.hashTag(q.Tag)
	err := v.stack.Read(func(l *layers) (err error) {
		older := make([]extent, 0, 4)
		e := extents{layers: l, queue: q.Queue, hash: v.hash}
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
		return dst, e.jumps.Malformed()
	}
	if w.position(end-1) >= q.Below {
		return dst, errHidden
	}
	i, stride := start, int64(1)
	if q.Backward {
		i = end - 1
		stride = -1
	}
	for ; i >= start && i < end && len(dst) < cap(dst); i += stride {
		rest := w.rest(i)
		if q.ByTag && w.tagOf(rest) != q.tagHash {
			continue
		}
		dst = dst[:len(dst)+1]
		found := &dst[len(dst)-1]
		found.Position = w.position(i)
		found.Size = w.sizeOf(rest)
		found.Offset = r.offsetAt(i)
		found.KeyIsDedupeKey = flagOf(rest)
	}
	return dst, nil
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
