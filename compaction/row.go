package compaction

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A queue's row in one layer is its dead ranges, ascending, its census, the references to its marks, and its State:
//
//	| range ... | tally ... | ref ... | start u64 | dropped u64 | compacted u64 | refs u32 | tallies u32 |
//
//	range: | from u64 | to u64 |
//	ref:   | position u64 | size u32 | kind u32 | stored at i64 | offset u64 |
//
// Merging takes the union of the ranges, so a queue has at most one more than it has survivors.
const (
	rangeBytes   = 16
	markRefBytes = 32
	trailerBytes = 32
)

var le = binary.LittleEndian

// State is what marks have said of a queue as a whole. Each field only ever rises.
type State struct {
	Start     commitlog.Offset // all below this has been trimmed
	Dropped   commitlog.Offset // the queue was deleted when this was its next offset
	Compacted commitlog.Offset // below this, each key has one live message at most, besides tombstones
}

func (s *State) raise(to State) {
	*s = State{max(s.Start, to.Start), max(s.Dropped, to.Dropped), max(s.Compacted, to.Compacted)}
}

// droppedAt returns the state of a queue that was deleted with some next offset.
func droppedAt(next commitlog.Offset) State { return State{Start: next, Dropped: next} }

// A MarkRef says where one of a queue's marks lies in the log, and what kind it is.
type MarkRef struct {
	commitlog.Location
	Kind     commitlog.Kind
	StoredAt commitlog.Stamp
	Offset   commitlog.Offset
}

// Kills reports whether the mark is of a kind that kills messages.
func (n MarkRef) Kills() bool {
	return n.Kind == commitlog.KindDead || n.Kind == commitlog.KindTrim || n.Kind == commitlog.KindDrop
}

func (n MarkRef) appendTo(b []byte) []byte {
	b = le.AppendUint32(le.AppendUint32(le.AppendUint64(b, uint64(n.Position)), n.Size), uint32(n.Kind))
	return le.AppendUint64(le.AppendUint64(b, uint64(n.StoredAt)), uint64(n.Offset))
}

func readMarkRef(b []byte) MarkRef {
	return MarkRef{
		commitlog.Location{Position: commitlog.Position(le.Uint64(b)), Size: le.Uint32(b[8:])},
		commitlog.Kind(le.Uint32(b[12:])), commitlog.Stamp(le.Uint64(b[16:])), commitlog.Offset(le.Uint64(b[24:])),
	}
}

func (r Range) appendTo(b []byte) []byte {
	return le.AppendUint64(le.AppendUint64(b, uint64(r.From)), uint64(r.To))
}

func rangeOf(b []byte) Range {
	return Range{commitlog.Offset(le.Uint64(b)), commitlog.Offset(le.Uint64(b[8:]))}
}

// A tail is a row that is still growing in memory.
type tail struct {
	state State
	refs  []byte
	// lists are sorted lists of ranges, each less than half as long as the one before, so that a mark
	// costs about its own length however many came before. They are replaced, never changed.
	lists [][]byte
}

// add applies a mark to the row.
func (t *tail) add(r *commitlog.Record) {
	t.refs = MarkRef{r.Location, r.Kind, r.StoredAt, r.Offset}.appendTo(t.refs)
	switch r.Kind {
	case commitlog.KindTrim:
		t.state.raise(State{Start: r.Offset})
	case commitlog.KindDrop:
		t.state.raise(droppedAt(r.Offset))
	case commitlog.KindCompacted:
		t.state.raise(State{Compacted: r.Offset})
	case commitlog.KindDead, commitlog.KindDeadKey:
		t.addRanges(r.Body)
	}
}

// addRanges adds the ranges that a mark lists.
func (t *tail) addRanges(body []byte) {
	var added []byte
	for dead := range Listed(body) {
		added = dead.appendTo(added)
	}
	n := len(t.lists)
	for ; n > 0 && len(t.lists[n-1]) <= 2*len(added); n-- {
		added = unite(t.lists[n-1], added)
	}
	t.lists = append(slices.Clone(t.lists[:n]), added)
}

// ranges returns about how many ranges the row has.
func (t *tail) ranges() (n int) {
	for _, list := range t.lists {
		n += len(list) / rangeBytes
	}
	return n
}

// unite returns the union of sorted lists of ranges in memory.
func unite(lists ...[]byte) (united []byte) {
	var it Iterator
	for _, ranges := range lists {
		it.lists = append(it.lists, list{ranges: view.InMemory(ranges)})
	}
	// Nothing in memory is checked, so nothing can fail.
	_ = it.EachDead(func(r Range) bool {
		united = r.appendTo(united)
		return true
	})
	return united
}

// encodeTail writes a queue's row, as the next layer above the view's files.
func (v *View) encodeTail(w *view.Writer, name string, t *tail) error {
	ranges, census, err := v.settle(commitlog.QueueName(name), t.state, unite(t.lists...))
	if err != nil {
		return err
	}
	w.Put(ranges)
	w.Put(census)
	w.Put(t.refs)
	putTrailer(w, t.state, len(t.refs)/markRefBytes, len(census)/tallyBytes)
	return w.Err()
}

// settle returns the ranges and the census that a row is written with, given its own state and ranges.
func (v *View) settle(queue commitlog.QueueName, s State, own []byte) (ranges, census []byte, err error) {
	if len(own) == 0 {
		return nil, nil, nil
	}
	err = v.stack.Read(func(l *layers) (err error) {
		it := Iterator{State: s, lists: []list{{ranges: view.InMemory(own)}}}
		if err := v.includeFiles(&it, l, queue); err != nil {
			return err
		}
		ranges, err = it.widen(own)
		if err != nil || queue < commitlog.FirstUserName || !it.needsCensus() {
			return err
		}
		census, err = it.takeCensus(func(r Range) (int64, error) { return v.entries(queue, r) })
		return err
	})
	if errors.Is(err, view.ErrDamaged) { // That must not stop checkpoints. The next query or merge to meet it rebuilds.
		return own, emptyCensus(), nil
	}
	return ranges, census, err
}

// widen widens some of the iterator's ranges over the others that they touch, so that a search crosses any run of dead
// offsets in one step.
func (it *Iterator) widen(ranges []byte) (wide []byte, _ error) {
	for end := it.Start; len(ranges) > 0; ranges = ranges[rangeBytes:] {
		r := rangeOf(ranges)
		if r.To <= end {
			continue
		}
		from, err := it.LiveBefore(r.From)
		if err != nil {
			return nil, err
		}
		end, err = it.NextLive(r.To)
		if err != nil {
			return nil, err
		}
		wide = Range{max(from, it.Start), end}.appendTo(wide)
	}
	return wide, nil
}

func putTrailer(w *view.Writer, s State, refs, tallies int) {
	w.PutUint64(uint64(s.Start))
	w.PutUint64(uint64(s.Dropped))
	w.PutUint64(uint64(s.Compacted))
	w.PutUint32(uint32(refs))
	w.PutUint32(uint32(tallies))
}

// includeRow adds a file's row, which is older than all that the iterator has.
func (it *Iterator) includeRow(value view.Section) error {
	rest, b, err := value.CutTail(trailerBytes)
	if err != nil {
		return err
	}
	refsLen, censusLen := int64(le.Uint32(b[24:]))*markRefBytes, int64(le.Uint32(b[28:]))*tallyBytes
	ranges, err := rest.Slice(0, rest.Len()-censusLen-refsLen)
	if err != nil {
		return err
	}
	census, err := rest.Slice(ranges.Len(), censusLen)
	if err != nil {
		return err
	}
	refs, err := rest.Slice(rest.Len()-refsLen, refsLen)
	if err != nil {
		return err
	}
	state := State{
		Start:     commitlog.Offset(le.Uint64(b)),
		Dropped:   commitlog.Offset(le.Uint64(b[8:])),
		Compacted: commitlog.Offset(le.Uint64(b[16:])),
	}
	it.include(state, refs)
	if it.tallies() == 0 {
		it.census = census
		it.uncounted = len(it.lists)
	}
	if ranges.Len() > 0 {
		it.lists = append(it.lists, list{ranges: ranges})
	}
	return nil
}

// mergeRows writes one row for a queue's rows, given oldest first. It writes none if the log has lost
// all of their marks, and the row is a dead key's, or the queue's retirement says as much as those did.
func (v *View) mergeRows(
	w *view.Writer, queue commitlog.QueueName, values []view.Section, removed *commitlog.RemovedSet,
) error {
	var it Iterator
	for _, value := range slices.Backward(values) {
		if err := it.includeRow(value); err != nil {
			return err
		}
	}
	refs, err := it.allRefs()
	if err != nil {
		return err
	}
	refs = slices.DeleteFunc(refs, func(n MarkRef) bool { return !removed.Kept(n.Position) })
	if len(refs) == 0 && isDeadKeyRow(queue) && queue != deadKeyRows {
		return nil
	}
	if len(refs) == 0 {
		if covered, err := v.retirementCovers(queue, &it); covered || err != nil {
			return err
		}
	}
	buf := make([]byte, 0, markRefBytes)
	err = it.EachDead(func(r Range) bool {
		w.Put(r.appendTo(buf))
		return true
	})
	if err != nil {
		return err
	}
	w.PutSection(it.census)
	for _, n := range refs {
		w.Put(n.appendTo(buf))
	}
	putTrailer(w, it.State, len(refs), int(it.tallies()))
	return nil
}

// retirementCovers reports whether an iterator knows of nothing past the offset at which its queue was retired.
func (v *View) retirementCovers(queue commitlog.QueueName, it *Iterator) (bool, error) {
	retired, err := v.retired.NextForGood(queue)
	if err != nil {
		return false, err
	}
	if retired == 0 || retired < max(it.Start, it.Compacted) {
		return false, nil
	}
	rest, err := it.At(retired)
	return !rest.Dead && rest.To == commitlog.EndOffset, err
}

func dumpRow(value view.Section, emit view.Emit) error {
	var it Iterator
	if err := it.includeRow(value); err != nil {
		return err
	}
	emit(slog.Int64("start_offset", int64(it.Start)),
		slog.Int64("dropped_at", int64(it.Dropped)), slog.Int64("compacted_to", int64(it.Compacted)))
	err := it.EachDead(func(r Range) bool {
		return emit(slog.Int64("dead_from", int64(r.From)), slog.Int64("dead_through", int64(r.To-1)))
	})
	if err != nil {
		return err
	}
	for index := range it.tallies() {
		t, err := it.tallyAt(index)
		if err != nil {
			return err
		}
		emit(slog.Int64("tally_at", int64(t.offset)), slog.Int64("live", t.live))
	}
	refs, err := it.allRefs()
	for _, n := range refs {
		emit(slog.String("mark", n.Kind.String()), slog.Int64("position", int64(n.Position)),
			slog.Time("stored_at", n.StoredAt.Time().Std()))
	}
	return err
}
