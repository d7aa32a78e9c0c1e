package textinput

import (
	"encoding/binary"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"github.com/braidlog/braid/internal/base/errs"
)

// A utf16Decoder converts UTF-16 to UTF-8. The one in x/text replaces what is malformed; this one
// refuses it.
type utf16Decoder struct {
	transform.NopResetter
	order binary.ByteOrder
}

func newUTF16Reader(src io.Reader, order binary.ByteOrder) io.Reader {
	return transform.NewReader(src, utf16Decoder{order: order})
}

// Transform implements transform.Transformer.
func (d utf16Decoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		r, size := d.decode(src[read:])
		switch {
		case size == 0 && atEOF:
			return written, read, errs.Invalidf("the UTF-16 text ends in the middle of a character")
		case size == 0:
			return written, read, transform.ErrShortSrc
		case utf16.IsSurrogate(r):
			return written, read, errs.Invalidf("the UTF-16 text holds %U, which is half of a surrogate pair", r)
		case written+utf8.RuneLen(r) > len(dst):
			return written, read, transform.ErrShortDst
		}
		written += utf8.EncodeRune(dst[written:], r)
		read += size
	}
	return written, read, nil
}

// decode returns the first character, or a surrogate that lacks its other half. The size is zero if
// src is too short to tell.
func (d utf16Decoder) decode(src []byte) (r rune, size int) {
	if len(src) < 2 {
		return 0, 0
	}
	if r = rune(d.order.Uint16(src)); !utf16.IsSurrogate(r) {
		return r, 2
	}
	if len(src) < 4 {
		return 0, 0
	}
	if pair := utf16.DecodeRune(r, rune(d.order.Uint16(src[2:]))); pair != utf8.RuneError {
		return pair, 4
	}
	return r, 2
}
