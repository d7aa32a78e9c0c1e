// Package textinput turns text as editors, shells and archivers save it into plain UTF-8.
//
// Its readers never wait for more input than they need to return something, so a line from a slow
// pipe comes through at once. Errors about the content match errs.Invalid; those of the source are
// passed on.
package textinput

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/braidlog/braid/internal/base/errs"
)

const bufferBytes = 64 << 10

// utf8BOM is the byte-order mark in UTF-8.
const utf8BOM = "\xef\xbb\xbf"

// A Content says what the input is expected to hold.
type Content int

const (
	// Any may have zero bytes of its own, so only a byte-order mark makes it UTF-16.
	Any Content = iota
	// Syntax is a format such as JSON, which starts with an ASCII character other than zero. That
	// gives UTF-16 away even without a mark.
	Syntax
)

// Decode returns the text in src, unpacked if it is gzip, converted if it is UTF-16, and without a
// byte-order mark. Other bytes pass as they are, UTF-8 or not. It reads the start of src to decide.
func Decode(src io.Reader, content Content) (*bufio.Reader, error) {
	s := newSniffer(src)
	if s.startsWith("\x1f\x8b") {
		s = newSniffer(&gzipReader{src: s.Reader})
	}
	var order binary.ByteOrder
	switch {
	case s.startsWith("\xff\xfe\x00\x00"), s.startsWith("\x00\x00\xfe\xff"):
		return nil, errs.Invalidf("the text is UTF-32; save it as UTF-8")
	case s.skip(utf8BOM):
	case s.skip("\xff\xfe"):
		order = binary.LittleEndian
	case s.skip("\xfe\xff"):
		order = binary.BigEndian
	case content == Syntax:
		order = s.unmarkedOrder()
	}
	if s.err != nil {
		return nil, s.err
	}
	if order != nil {
		return bufio.NewReaderSize(newUTF16Reader(s.Reader, order), bufferBytes), nil
	}
	return s.Reader, nil
}

// A sniffer looks at the start of a stream, and keeps the first failure.
type sniffer struct {
	*bufio.Reader
	err error
}

func newSniffer(src io.Reader) *sniffer {
	return &sniffer{Reader: bufio.NewReaderSize(&finalReader{src: src}, bufferBytes)}
}

func (s *sniffer) peek(n int) []byte {
	start, err := s.Peek(n)
	if s.err == nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return start
}

// startsWith waits for another byte only while all before it match.
func (s *sniffer) startsWith(prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if string(s.peek(n)) != prefix[:n] {
			return false
		}
	}
	return true
}

func (s *sniffer) skip(prefix string) bool {
	if !s.startsWith(prefix) {
		return false
	}
	_, _ = s.Discard(len(prefix)) // buffered, so it cannot fail
	return true
}

// unmarkedOrder returns the byte order of UTF-16 that starts with an ASCII character, or nil.
func (s *sniffer) unmarkedOrder() binary.ByteOrder {
	start := s.peek(2)
	switch {
	case len(start) < 2 || bytes.Count(start, []byte{0}) != 1:
		return nil
	case start[0] == 0:
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// A finalReader repeats its source's first error. A bufio.Reader reports an error once and then
// asks again, and a terminal that is asked again after the end of input waits for more.
type finalReader struct {
	src io.Reader
	err error
}

func (r *finalReader) Read(p []byte) (n int, err error) {
	if r.err == nil {
		n, r.err = r.src.Read(p)
	}
	return n, r.err
}
