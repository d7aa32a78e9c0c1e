// Package textinput turns text as editors, shells and archivers save it into plain UTF-8.
//
// It guesses nothing: only gzip's magic number and a byte-order mark change how the input is read. A line of plain
// text from a slow pipe comes through at once. Errors about the content match errs.Invalid, and those of the source
// are passed on.
package textinput

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/braidlog/braid/internal/base/errs"
)

const bufferBytes = 64 << 10

// A Content says what the input is expected to hold.
type Content int

const (
	// Any may hold any bytes.
	Any Content = iota
	// Syntax is a format such as JSON, in which a zero byte is an error.
	Syntax
)

// Decode returns the text in src: unpacked if it is gzip, converted if a byte-order mark says that it is UTF-16, and
// without that mark. Other bytes pass as they are, UTF-8 or not. It reads the start of src to decide.
func Decode(src io.Reader, content Content) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(src, bufferBytes)
	if startsWith(in, "\x1f\x8b") {
		unpacked, err := gzip.NewReader(in)
		if err != nil {
			return nil, classify(err)
		}
		in = bufio.NewReaderSize(unpacked, bufferBytes)
	}
	if startsWith(in, "\xff\xfe\x00\x00") || startsWith(in, "\x00\x00\xfe\xff") {
		return nil, errs.Invalidf("the text is UTF-32; save it as UTF-8")
	}
	var text io.Reader = in
	switch {
	case startsWith(in, "\xff\xfe"):
		text = transform.NewReader(in, utf16Validator{order: binary.LittleEndian})
	case startsWith(in, "\xfe\xff"):
		text = transform.NewReader(in, utf16Validator{order: binary.BigEndian})
	}
	// BOMOverride waits for three bytes, which would hold up a short first line.
	if startsWith(in, "\xef") || startsWith(in, "\xfe") || startsWith(in, "\xff") {
		text = transform.NewReader(text, unicode.BOMOverride(transform.Nop))
	}
	return bufio.NewReaderSize(&checker{src: text, content: content}, bufferBytes), nil
}

// startsWith waits for another byte only while all before it match. It leaves a failure to read for the next read
// to meet again.
func startsWith(in *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		start, _ := in.Peek(n)
		if string(start) != prefix[:n] {
			return false
		}
	}
	return true
}

// A checker passes text on until it meets bad input, and from then on returns an error that matches errs.Invalid.
type checker struct {
	src     io.Reader
	content Content
	offset  int64
	err     error
}

func (c *checker) Read(p []byte) (int, error) {
	if c.err != nil {
		return 0, c.err
	}
	n, err := c.src.Read(p)
	c.err = classify(err)
	if zero := bytes.IndexByte(p[:n], 0); zero >= 0 && c.content == Syntax {
		n = zero
		c.err = errs.Invalidf("byte %d is zero, as in UTF-16 without a byte-order mark; save the text as UTF-8",
			c.offset+int64(zero))
	}
	c.offset += int64(n)
	return n, c.err
}

// classify makes the errors of package gzip match errs.Invalid.
func classify(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errs.Invalidf("the gzip data is cut short")
	case corrupt, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader):
		return errs.Invalidf("the gzip data is corrupt (%w)", err)
	}
	return err
}
