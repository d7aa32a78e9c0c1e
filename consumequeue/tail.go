package consumequeue

import (
	"math/bits"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/queuetable"
)

// In memory an entry or a jump is two whole words, so that reading one never looks at the next, which may be being
// written.
const (
	memoryEntryBytes = 16
	memoryJumpBytes  = 16
)

var memoryLayout = layout{positionBits: 64, sizeBits: maxSizeBits, tagBits: 64 - 1 - maxSizeBits}

// A tail is an extent that is still growing in memory.
type tail struct {
	first, next    commitlog.Offset
	expected       commitlog.Offset // of an entry that would need no jump
	entries, jumps queuetable.Run
	sizes          uint32 // the union of their bits
	tagged         bool
	stubbed        bool
}

func (t *tail) empty() bool { return t.entries.Len() == 0 && !t.stubbed }

func (t *tail) count() int64 { return int64(t.entries.Len() / memoryEntryBytes) }

func (t *tail) add(arena *queuetable.Arena, r *commitlog.Record, tag tagHash) {
	switch {
	case t.entries.Len() == 0:
		t.first = r.Offset
	case r.Offset != t.expected:
		j := arena.Extend(&t.jumps, memoryJumpBytes)
		le.PutUint64(j, uint64(r.Offset-t.first))
		le.PutUint64(j[8:], uint64(t.count()))
	}
	entry := arena.Extend(&t.entries, memoryEntryBytes)
	le.PutUint64(entry, uint64(r.Position))
	le.PutUint64(entry[8:], memoryLayout.restOf(r.KeyIsDedupeKey, r.Size, tag))
	t.sizes |= r.Size
	t.tagged = t.tagged || tag != 0
	t.next = r.Offset + 1
	t.expected = r.Offset + 1
}

func (t *tail) extent(arena *queuetable.Arena) extent {
	return extent{
		layout: memoryLayout, entries: view.InMemory(arena.Bytes(t.entries)), count: t.count(), first: t.first, next: t.next,
		jumps: jumps{view.InMemory(arena.Bytes(t.jumps)), int64(t.jumps.Len() / memoryJumpBytes), 64, 64},
	}
}

func encodeTail(w *view.Writer, arena *queuetable.Arena, t *tail) error {
	if t.empty() {
		return nil
	}
	out := extentWriter{w: w, first: t.first, count: t.count()}
	for b := arena.Bytes(t.jumps); len(b) > 0; b = b[memoryJumpBytes:] {
		out.jumps.add(jump{t.first + commitlog.Offset(le.Uint64(b)), int64(le.Uint64(b[8:]))})
	}
	out.sizeBits = uint8(bits.Len32(t.sizes))
	if t.tagged {
		out.tagBits = tagBits
	}
	entries := arena.Bytes(t.entries)
	if len(entries) > 0 {
		first := commitlog.Position(le.Uint64(entries))
		last := commitlog.Position(le.Uint64(entries[len(entries)-memoryEntryBytes:]))
		out.span(first, last)
	}
	for ; len(entries) > 0; entries = entries[memoryEntryBytes:] {
		out.put(commitlog.Position(le.Uint64(entries)), le.Uint64(entries[8:]), &memoryLayout)
	}
	out.finish(t.next)
	return nil
}
