package view

// Bits returns a field of up to 64 bits that starts at a bit of b, lowest first. It may look at the eight bytes from
// the field's start on, which must be within b's capacity. That is so for all bytes of a view file.
func Bits(b []byte, at, width uint) uint64 {
	field := le.Uint64(b[at/8:at/8+8]) >> (at % 8)
	if at%8+width > 64 {
		field |= uint64(b[at/8+8]) << (64 - at%8)
	}
	return field & (1<<width - 1)
}

// ReadBits returns the checked bytes that hold a range of bits, and the bit of them at which the range starts.
func (s Section) ReadBits(offset, length int64) (b []byte, at uint, err error) {
	b, err = s.Read(offset>>3, (offset+length+7)>>3-offset>>3)
	return b, uint(offset & 7), err
}

// A BitWriter puts fields of any width side by side, for Bits to read.
type BitWriter struct {
	pending uint64
	count   uint // of bits in pending
}

// Put adds a number that fits in a width of up to 64 bits.
func (b *BitWriter) Put(w *Writer, field uint64, width uint) {
	b.pending |= field << b.count
	b.count += width
	if b.count >= 64 {
		w.PutUint64(b.pending)
		b.count -= 64
		b.pending = field >> (width - b.count)
	}
}

// Flush fills the last byte with zeros.
func (b *BitWriter) Flush(w *Writer) {
	w.Put(le.AppendUint64(make([]byte, 0, 8), b.pending)[:(b.count+7)/8])
	*b = BitWriter{}
}
