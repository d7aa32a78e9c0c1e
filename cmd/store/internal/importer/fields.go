package importer

import "encoding/binary"

// fields reads big-endian values off the front of some bytes. Past their end it is bad, and gives
// zeros.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) fail() {
	f.rest = nil
	f.bad = true
}

func (f *fields) take(n int64) []byte {
	if n < 0 || n > int64(len(f.rest)) {
		f.fail()
		return nil
	}
	taken := f.rest[:n:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) unsigned(size int64) (n uint64) {
	for _, b := range f.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (f *fields) int16() int16 { return int16(f.unsigned(2)) }
func (f *fields) int32() int32 { return int32(f.unsigned(4)) }
func (f *fields) int64() int64 { return int64(f.unsigned(8)) }

// varint reads a zigzag varint.
func (f *fields) varint() int64 {
	value, n := binary.Varint(f.rest)
	if n <= 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[n:]
	return value
}

// nullable reads bytes whose length is a varint, and -1 for null.
func (f *fields) nullable() []byte {
	if n := f.varint(); n != -1 {
		return f.take(n)
	}
	return nil
}

// whole reports whether all bytes were read, and no more.
func (f *fields) whole() bool { return !f.bad && len(f.rest) == 0 }
