package textinput

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/braidlog/braid/internal/base/errs"
)

// Lines splits text at LF and CRLF. Unlike a bufio.Scanner, it never offers the part of a line
// that came before a failure as if it were the last line.
type Lines struct {
	src      *bufio.Reader
	maxBytes int
	line     []byte
	number   int
}

// NewLines returns the lines of src, which may have maxBytes each, not counting their ends.
func NewLines(src *bufio.Reader, maxBytes int) *Lines {
	return &Lines{src: src, maxBytes: maxBytes, line: []byte{}}
}

// Number returns the number of the line that Next returned last, from 1.
func (l *Lines) Number() int { return l.number }

// Next returns a line without its end, or io.EOF. The line is not nil, and lasts until the next
// call. An error names the line.
func (l *Lines) Next() ([]byte, error) {
	l.line = l.line[:0]
	l.number++
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) && len(l.line) <= l.maxBytes+len("\r") {
		var part []byte
		part, err = l.src.ReadSlice('\n')
		l.line = append(l.line, part...)
	}
	line := l.line
	if err == nil {
		line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
	}
	switch {
	case len(line) > l.maxBytes:
		err = fmt.Errorf("%w: the line has more than %d bytes", errs.TooLarge, l.maxBytes)
	case errors.Is(err, io.EOF) && len(line) == 0:
		return nil, io.EOF
	case err == nil || errors.Is(err, io.EOF):
		return line, nil
	}
	return nil, fmt.Errorf("line %d: %w", l.number, err)
}
