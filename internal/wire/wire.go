// Package wire writes and reads the small structures that travel inside records and tokens, as
// varints and strings with their length in front.
package wire

import (
	"encoding/binary"

	"github.com/braidlog/braid/commitlog"
)

// A Buffer is bytes that are being written.
type Buffer []byte

// Int adds a signed varint.
func (b Buffer) Int(n int64) Buffer { return binary.AppendVarint(b, n) }

// Bool adds 0 or 1, as an Int.
func (b Buffer) Bool(is bool) Buffer {
	if is {
		return b.Int(1)
	}
	return b.Int(0)
}

// Text adds a length and so many bytes.
func (b Buffer) Text(s string) Buffer { return append(b.Int(int64(len(s))), s...) }

// Nullable adds one more than a length and so many bytes, or zero for nil.
func (b Buffer) Nullable(bytes []byte) Buffer { return append(b.NullableLength(bytes), bytes...) }

// NullableLength adds what Nullable puts before the bytes.
func (b Buffer) NullableLength(bytes []byte) Buffer {
	if bytes == nil {
		return b.Int(0)
	}
	return b.Int(int64(len(bytes)) + 1)
}

// Time adds seconds and nanoseconds.
func (b Buffer) Time(t commitlog.Time) Buffer { return b.Int(t.Sec).Int(int64(t.Nsec)) }

// A Reader takes apart what a Buffer has written. Once a field is malformed, all are zero.
type Reader struct {
	rest   []byte
	failed bool
}

// Read starts reading some bytes.
func Read(b []byte) Reader { return Reader{rest: b} }

// OK reports whether all fields so far were there.
func (r *Reader) OK() bool { return !r.failed }

// Rest returns the bytes that have not been read.
func (r *Reader) Rest() []byte { return r.rest }

// Fail makes the bytes count as malformed.
func (r *Reader) Fail() {
	r.rest = nil
	r.failed = true
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	n, width := binary.Varint(r.rest)
	if width <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[width:]
	return n
}

// Count reads an Int that lies in 0..limit.
func (r *Reader) Count(limit int64) int64 {
	n := r.Int()
	if n < 0 || n > limit {
		r.Fail()
		return 0
	}
	return n
}

// Bool reads what Buffer.Bool has written.
func (r *Reader) Bool() bool { return r.Count(1) == 1 }

// Bytes reads what Buffer.Text has written, without copying it.
func (r *Reader) Bytes() []byte { return r.take(r.Int()) }

// Nullable reads what Buffer.Nullable has written, without copying it.
func (r *Reader) Nullable() []byte {
	if n := r.Int(); n != 0 {
		return r.take(n - 1)
	}
	return nil
}

// Items reads the length of a list, each of whose items takes a byte at least.
func (r *Reader) Items() int64 { return r.Count(int64(len(r.rest))) }

func (r *Reader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.rest)) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Text reads a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Time reads what Buffer.Time has written.
func (r *Reader) Time() commitlog.Time {
	return commitlog.Time{Sec: r.Int(), Nsec: int32(r.Count(1e9 - 1))}
}
