package braid

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
)

// maxChunkBytes bounds what one small record, kept by a caller, can keep alive of its neighbours.
const maxChunkBytes = 16 << 10

// An arena copies the bytes of many messages with few allocations. Each copy has no spare capacity,
// so appending to it cannot reach another.
type arena struct {
	chunk []byte
	taken int // of the chunk
	used  int // in all
}

// keep makes a message independent of the bytes that it was made from. expected is about how many like
// it are to come, this one included.
func (a *arena) keep(m *Message, expected int) {
	need := len(m.Key) + len(m.Body)
	for _, key := range m.LookupKeys {
		need += len(key)
	}
	for _, h := range m.Headers {
		need += len(h.Value)
	}
	if need > len(a.chunk)-a.taken || a.chunk == nil {
		a.chunk, a.taken = make([]byte, max(need, min(need*min(expected, maxPageRecords), maxChunkBytes))), 0
	}
	a.used += need
	m.Key, m.Body = a.copy(m.Key), a.copy(m.Body)
	if len(m.LookupKeys)+len(m.Headers) > 0 {
		a.keepLists(m)
	}
}

func (a *arena) keepLists(m *Message) {
	m.LookupKeys, m.Headers = slices.Clone(m.LookupKeys), slices.Clone(m.Headers)
	for i, key := range m.LookupKeys {
		m.LookupKeys[i] = a.copy(key)
	}
	for i, h := range m.Headers {
		m.Headers[i].Value = a.copy(h.Value)
	}
}

func (a *arena) copy(b []byte) []byte {
	if b == nil {
		return nil
	}
	start := a.taken
	a.taken += copy(a.chunk[start:], b)
	return a.chunk[start:a.taken:a.taken]
}

// reuse starts again, where nobody has kept a copy. It keeps room for as much as was used, within reason.
func (a *arena) reuse() {
	if a.used > len(a.chunk) && a.used <= maxPageBytes {
		a.chunk = make([]byte, a.used)
	}
	if len(a.chunk) > maxPageBytes {
		a.chunk = nil
	}
	a.taken, a.used = 0, 0
}

// own fills r with a record from the log, in bytes of its own. Copying can fault, so r must reach nobody
// until it is whole.
func (a *arena) own(r *Record, from *commitlog.Record, expected int) {
	r.borrow(from)
	a.keep(&r.Message, expected)
}

// owned is own for a record by itself.
func owned(from *commitlog.Record) (r Record) {
	new(arena).own(&r, from, 1)
	return r
}
