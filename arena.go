package braid

import "github.com/braidlog/braid/commitlog"

// maxChunkBytes bounds what one small record, kept by a caller, can keep alive of its neighbours.
const maxChunkBytes = 16 << 10

// An arena copies the bytes of many messages with few allocations. Each copy has no spare capacity,
// so appending to it cannot reach another.
type arena struct {
	chunk []byte
	taken int // of the chunk
	used  int // in all

	keys    lists[[]byte]
	headers lists[Header]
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
		wanted := min(need*min(expected, maxPageRecords), maxChunkBytes)
		a.chunk = make([]byte, max(need, wanted))
		a.taken = 0
	}
	a.used += need
	m.Key = a.copy(m.Key)
	m.Body = a.copy(m.Body)
	if len(m.LookupKeys)+len(m.Headers) > 0 {
		a.keepLists(m, expected)
	}
}

func (a *arena) keepLists(m *Message, expected int) {
	m.LookupKeys = a.keys.copy(m.LookupKeys, expected)
	m.Headers = a.headers.copy(m.Headers, expected)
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
	a.taken = 0
	a.used = 0
	a.keys.reuse()
	a.headers.reuse()
}

// own fills r with a record from the log, in bytes of its own. Copying can fault, so r must reach nobody
// until it is whole.
func (a *arena) own(r *Record, from *commitlog.Record, expected int) {
	r.borrow(from)
	a.keep(&r.Message, expected)
}

// owned returns a copy of one record from the log, in bytes of its own.
func owned(from *commitlog.Record) (r Record) {
	new(arena).own(&r, from, 1)
	return r
}

// maxChunkItems is to lists what maxChunkBytes is to an arena.
const maxChunkItems = 256

// lists copies many short lists with few allocations, as an arena does bytes.
type lists[T []byte | Header] struct{ chunk []T }

func (l *lists[T]) copy(list []T, expected int) []T {
	if len(list) == 0 {
		return nil
	}
	if len(list) > cap(l.chunk)-len(l.chunk) {
		wanted := max(len(list)*min(expected, maxPageRecords), 2*cap(l.chunk))
		l.chunk = make([]T, 0, max(len(list), min(wanted, maxChunkItems)))
	}
	start := len(l.chunk)
	l.chunk = append(l.chunk, list...)
	return l.chunk[start:len(l.chunk):len(l.chunk)]
}

func (l *lists[T]) reuse() {
	clear(l.chunk)
	l.chunk = l.chunk[:0]
}
