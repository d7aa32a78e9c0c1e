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
	free []byte
	used int
}

// keep makes a message independent of the bytes that it was made from.
func (a *arena) keep(m *Message) {
	need := len(m.Key) + len(m.Body)
	for _, key := range m.LookupKeys {
		need += len(key)
	}
	for _, h := range m.Headers {
		need += len(h.Value)
	}
	if need > len(a.free) || a.free == nil {
		a.free = make([]byte, max(need, min(4*a.used, maxChunkBytes)))
	}
	a.used += need
	m.Key, m.Body = a.copy(m.Key), a.copy(m.Body)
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
	n := copy(a.free, b)
	b, a.free = a.free[:n:n], a.free[n:]
	return b
}

// own returns a record from the log in bytes of its own. Copying can fault, so the record reaches
// nobody until it is whole.
func (a *arena) own(from *commitlog.Record) (r Record) {
	r.borrow(from)
	a.keep(&r.Message)
	return r
}
