package compaction

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
)

// keyOverheadBytes is what a Pass spends on a key besides its bytes: a slot of the map, which is
// half empty just after it has grown, and a survivor.
const keyOverheadBytes = 96

// A Pass compacts a run of one queue's messages: as many as have keys that fit its budget of memory. It holds the real
// keys, so two that share a hash can never be taken for one.
type Pass struct {
	// Span is the offsets that the pass has been given, and First the position of the first.
	Span  Range
	First commitlog.Position
	// Superseded is the bytes of the messages that the pass has found to be dead.
	Superseded int64

	room      int64
	byKey     map[string]int
	survivors []survivor
	earlier   []commitlog.Offset
	// tombstones has the last tombstone of each key whose survivor is a value.
	tombstones map[string]survivor
	kept       []survivor
}

// A survivor is a message that nothing in the pass has superseded so far.
type survivor struct {
	offset    commitlog.Offset
	size      uint32
	keyed     bool
	tombstone bool
}

func survivorOf(r *commitlog.Record) survivor {
	return survivor{offset: r.Offset, size: r.Size, keyed: r.Key != nil, tombstone: r.Key != nil && r.Body == nil}
}

// NewPass starts a pass at an offset.
func NewPass(from commitlog.Offset, budgetBytes int64) *Pass {
	return &Pass{Span: Range{from, from}, room: budgetBytes, byKey: map[string]int{}, tombstones: map[string]survivor{}}
}

// Add takes the queue's next live message, unless it is one more survivor and there is no room for that.
// There is always room for one.
func (p *Pass) Add(r *commitlog.Record) (taken bool) {
	s := survivorOf(r)
	cost := int64(len(r.Key)) + keyOverheadBytes
	switch i, known := p.byKey[string(r.Key)]; {
	case known && r.Key != nil:
		p.Superseded += int64(p.survivors[i].size)
		if s.tombstone {
			delete(p.tombstones, string(r.Key))
		} else if p.survivors[i].tombstone {
			p.tombstones[string(r.Key)] = p.survivors[i]
			p.room -= cost
		}
		p.survivors[i] = s
	case cost > p.room && len(p.survivors) > 0:
		return false
	case r.Key == nil: // It is from before the topic was compacted, and nothing can supersede it.
		p.room -= cost
		p.survivors = append(p.survivors, s)
	default:
		p.room -= cost
		p.byKey[string(r.Key)] = len(p.survivors)
		p.survivors = append(p.survivors, s)
	}
	p.Span.To = r.Offset + 1
	if p.First == 0 {
		p.First = r.Position
	}
	return true
}

// Keys yields each key once, so that the caller can look for its last version before the pass.
func (p *Pass) Keys() iter.Seq[string] {
	return func(yield func(string) bool) {
		keys := make([]string, len(p.survivors))
		for key, i := range p.byKey {
			keys[i] = key
		}
		for i, key := range keys {
			if p.survivors[i].keyed && !yield(key) {
				return
			}
		}
	}
}

// Supersede takes a message from before the pass that has one of its keys.
func (p *Pass) Supersede(r *commitlog.Record) {
	p.earlier = append(p.earlier, r.Offset)
	p.Superseded += int64(r.Size)
	if r.Body != nil || p.survivors[p.byKey[string(r.Key)]].tombstone {
		return
	}
	if _, later := p.tombstones[string(r.Key)]; !later {
		p.tombstones[string(r.Key)] = survivorOf(r)
	}
}

// SupersededTombstones yields the key and the offset of the last tombstone of each key that has a later value.
func (p *Pass) SupersededTombstones() iter.Seq2[string, commitlog.Offset] {
	return func(yield func(string, commitlog.Offset) bool) {
		for _, key := range slices.Sorted(maps.Keys(p.tombstones)) {
			if !yield(key, p.tombstones[key].offset) {
				return
			}
		}
	}
}

// Keep keeps alive the tombstone that SupersededTombstones yields for a key.
func (p *Pass) Keep(key string) {
	tombstone := p.tombstones[key]
	p.kept = append(p.kept, tombstone)
	p.Superseded -= int64(tombstone.size)
}

// Kept returns the offsets of the tombstones that Keep has kept alive.
func (p *Pass) Kept() (offsets []commitlog.Offset) {
	for _, s := range p.kept {
		offsets = append(offsets, s.offset)
	}
	return offsets
}

// Marks ends the pass, and returns the batch that carries it out: the marks that kill the superseded messages, and
// then at least one that says how far the queue is compacted and lists the tombstones that the pass has kept.
func (p *Pass) Marks(queue commitlog.QueueName) []commitlog.Record {
	p.byKey = nil
	keptEarlier := map[commitlog.Offset]bool{} // The marks of earlier passes list these.
	for _, s := range p.kept {
		if s.offset < p.Span.From {
			keptEarlier[s.offset] = true
		} else {
			p.survivors = append(p.survivors, s)
		}
	}
	slices.SortFunc(p.survivors, func(a, b survivor) int { return cmp.Compare(a.offset, b.offset) })
	dead := RangesOf(slices.DeleteFunc(p.earlier, func(offset commitlog.Offset) bool { return keptEarlier[offset] }))
	from := p.Span.From
	var tombstones Ranges
	for _, s := range p.survivors {
		dead = dead.Add(Range{from, s.offset})
		from = s.offset + 1
		if s.tombstone {
			tombstones = tombstones.Add(Range{s.offset, from})
		}
	}
	done := tombstones.Marks(commitlog.KindCompacted, queue)
	if done == nil {
		done = []commitlog.Record{{Kind: commitlog.KindCompacted, Queue: queue}}
	}
	for i := range done {
		done[i].Offset = p.Span.To
	}
	return append(dead.Add(Range{from, p.Span.To}).Marks(commitlog.KindDead, queue), done...)
}

// DirtyRatio returns the share of a queue's bytes that compaction would free.
func DirtyRatio(superseded, all int64) float64 {
	if all == 0 {
		return 0
	}
	return min(float64(superseded)/float64(all), 1)
}
