package textinput

import (
	"encoding/binary"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/transform"

	"github.com/braidlog/braid/internal/base/errs"
)

var errBadUTF16 = errs.Invalidf("the UTF-16 text has half of a character; save it as UTF-8")

// A utf16Validator copies UTF-16, and stops where that is malformed. The decoder would put U+FFFD there, and report
// nothing.
type utf16Validator struct {
	transform.NopResetter
	order binary.ByteOrder
}

// Transform implements transform.Transformer.
func (v utf16Validator) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		size, err := v.characterBytes(src[read:], atEOF)
		if err != nil {
			return read, read, err
		}
		if read+size > len(dst) {
			return read, read, transform.ErrShortDst
		}
		read += copy(dst[read:], src[read:read+size])
	}
	return read, read, nil
}

// characterBytes returns the length of the character at the start of src.
func (v utf16Validator) characterBytes(src []byte, atEOF bool) (int, error) {
	unit := func(i int) rune { return rune(v.order.Uint16(src[2*i:])) }
	switch {
	case len(src) >= 2 && !utf16.IsSurrogate(unit(0)):
		return 2, nil
	case len(src) >= 4 && utf16.DecodeRune(unit(0), unit(1)) != unicode.ReplacementChar:
		return 4, nil
	case len(src) < 4 && !atEOF:
		return 0, transform.ErrShortSrc
	}
	return 0, errBadUTF16
}
