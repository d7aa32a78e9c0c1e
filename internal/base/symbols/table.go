// Package symbols compresses short messages one by one, with a static table of frequent strings that they share.
//
// A message's code is a sequence of 12-bit numbers. The numbers below 256 stand for single bytes, so any table can
// encode any message, at worst in one and a half times its size. The others stand for the table's symbols, which
// have 2 to 16 bytes. Two numbers take three bytes, little-endian, and a last odd number takes two.
//
// The method is that of FSST, with wider numbers. General codecs do poorly on one line of chat, even with a dictionary
// of 64 KiB from the same samples. On IRC messages of 60 bytes, this package's ratio is 2.3, s2's is 1.5 and zstd's is
// 1.3, and those two take at least three and ten times as long to decode.
//
// Every symbol is a substring of a sample that Train was given. A table therefore holds pieces of those messages,
// and of no others. Neither a table nor a code has a checksum: bad bytes cause no panic, but may decode to other text.
package symbols

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const (
	codeBits     = 12
	codeMask     = 1<<codeBits - 1
	literals     = 256 // the numbers that stand for single bytes
	maxSymbols   = 1<<codeBits - literals
	maxSymbolLen = 16
)

// ErrMalformed is wrapped by the errors for bytes that are not a table, or not a code of the table.
var ErrMalformed = errors.New("symbols: malformed")

// A Table gives each number its text. It is immutable, and safe for concurrent use.
type Table struct {
	// Both are indexed by number: the literals, and then the symbols in ascending order. A text is padded with
	// zeros, so that Decode can copy it with one move of a fixed size.
	texts   [][maxSymbolLen]byte
	lengths []uint8
}

// newTable returns a table of the literals alone, with room for a number of symbols.
func newTable(symbols int) *Table {
	t := &Table{
		texts:   make([][maxSymbolLen]byte, literals, literals+symbols),
		lengths: make([]uint8, literals, literals+symbols),
	}
	for b := range literals {
		t.texts[b][0] = byte(b)
		t.lengths[b] = 1
	}
	return t
}

// add gives the next number to a symbol.
func (t *Table) add(symbol []byte) {
	var text [maxSymbolLen]byte
	copy(text[:], symbol)
	t.texts = append(t.texts, text)
	t.lengths = append(t.lengths, uint8(len(symbol)))
}

func (t *Table) text(number int) []byte {
	return t.texts[number][:t.lengths[number]]
}

// AppendTo appends the table's stored form to b:
//
//	| number of symbols, 2 bytes, little-endian | for each symbol, in ascending order: lengths, 1 byte | suffix |
//
// The high four bits of lengths count the bytes that the symbol shares with the one before it. The low four are the
// length of the suffix, less one.
func (t *Table) AppendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint16(b, uint16(len(t.texts)-literals))
	var previous []byte
	for number := literals; number < len(t.texts); number++ {
		symbol := t.text(number)
		shared := 0
		for shared < len(previous) && previous[shared] == symbol[shared] {
			shared++
		}
		b = append(b, byte(shared<<4|(len(symbol)-shared-1)))
		b = append(b, symbol[shared:]...)
		previous = symbol
	}
	return b
}

// Parse returns the table whose stored form is the whole of b. It keeps no reference to b.
func Parse(b []byte) (*Table, error) {
	if len(b) < 2 {
		return nil, fmt.Errorf("%w table: it has only %d bytes", ErrMalformed, len(b))
	}
	count := int(binary.LittleEndian.Uint16(b))
	if count > maxSymbols {
		return nil, fmt.Errorf("%w table: it has %d symbols, and the limit is %d", ErrMalformed, count, maxSymbols)
	}
	b = b[2:]
	t := newTable(count)
	symbol := make([]byte, 0, maxSymbolLen)
	for i := range count {
		if len(b) == 0 || len(b) < 2+int(b[0]&15) {
			return nil, fmt.Errorf("%w table: it ends before the end of symbol %d", ErrMalformed, i)
		}
		shared := int(b[0] >> 4)
		suffix := b[1 : 2+int(b[0]&15)]
		if length := shared + len(suffix); shared > len(symbol) || length < 2 || length > maxSymbolLen {
			return nil, fmt.Errorf("%w table: symbol %d has impossible lengths", ErrMalformed, i)
		}
		if shared < len(symbol) && suffix[0] <= symbol[shared] {
			return nil, fmt.Errorf("%w table: symbol %d is out of order", ErrMalformed, i)
		}
		symbol = append(symbol[:shared], suffix...)
		t.add(symbol)
		b = b[1+len(suffix):]
	}
	if len(b) > 0 {
		return nil, fmt.Errorf("%w table: %d bytes follow its last symbol", ErrMalformed, len(b))
	}
	return t, nil
}

// Decode appends the text of a code to dst. It allocates only if the text does not fit dst's capacity. It may
// overwrite up to 15 bytes of that capacity beyond the text. With an error, it returns dst at its first length.
func (t *Table) Decode(dst, code []byte) ([]byte, error) {
	out := dst[:cap(dst)]
	end := len(dst)
	for {
		code, end = t.decodePadded(out, end, code)
		switch len(code) {
		case 0:
			return out[:end], nil
		case 1:
			return dst, fmt.Errorf("%w code: it ends within a number", ErrMalformed)
		case 2:
			last := int(binary.LittleEndian.Uint16(code))
			if last >= len(t.texts) {
				return dst, t.unknown(last)
			}
			out, end = t.put(out, end, last)
			return out[:end], nil
		}
		first, second := splitPair(code)
		if max(first, second) >= len(t.texts) {
			return dst, t.unknown(max(first, second))
		}
		out, end = t.put(out, end, first)
		out, end = t.put(out, end, second)
		code = code[3:]
	}
}

// decodePadded decodes pairs of numbers to out[end:] while both are known and there is room for their padding. It
// returns the rest of the code, and the text's end. It makes no call, so that its variables stay in registers.
func (t *Table) decodePadded(out []byte, end int, code []byte) ([]byte, int) {
	texts := t.texts
	lengths := t.lengths[:len(texts)]
	for len(code) >= 3 && len(out)-end >= 2*maxSymbolLen {
		first, second := splitPair(code)
		if first >= len(texts) || second >= len(texts) {
			break
		}
		room := (*[2 * maxSymbolLen]byte)(out[end:])
		firstLen := min(int(lengths[first]), maxSymbolLen)
		firstText, secondText := texts[first], texts[second]
		*(*[maxSymbolLen]byte)(room[:]) = firstText
		*(*[maxSymbolLen]byte)(room[firstLen:]) = secondText
		end += firstLen + int(lengths[second])
		code = code[3:]
	}
	return code, end
}

// splitPair returns the two numbers in the first three bytes of a code.
func splitPair(code []byte) (first, second int) {
	pair := int(code[0]) | int(code[1])<<8 | int(code[2])<<16
	return pair & codeMask, pair >> codeBits
}

// put writes a number's text at out[end:] without its padding, and grows out only if the text does not fit. It
// returns out at its full capacity, and the text's end.
func (t *Table) put(out []byte, end, number int) ([]byte, int) {
	text := t.text(number)
	if len(out)-end < len(text) {
		out = slices.Grow(out[:end], 4*maxSymbolLen)
		out = out[:cap(out)]
	}
	return out, end + copy(out[end:], text)
}

func (t *Table) unknown(number int) error {
	return fmt.Errorf("%w code: it has the number %d, and the table's last is %d", ErrMalformed, number, len(t.texts)-1)
}
