package msgjson

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/limits"
)

const (
	// maxObjectBytes has room for the largest message in base64, with the most headers. An escape
	// counts as one byte, so that the same message fits as text too.
	maxObjectBytes = 2 * limits.MessageBytes
	// maxTextBytes bounds the object as it is written, which is what the splitter holds. It has room for the largest
	// message with an escape of six bytes for each of its own.
	maxTextBytes = 7 * limits.MessageBytes
	maxDepth     = 256
)

// A splitState is where the splitter is, between two objects.
type splitState int

const (
	outside      splitState = iota // of any array
	wantElement                    // after "[" or ","
	afterElement                   // of an array
)

// A splitter cuts a stream into objects by following brackets and quotes. Their syntax is for
// others to check: where it sees that an object has gone wrong, it just ends it there.
type splitter struct {
	src    *bufio.Reader
	line   int
	state  splitState
	object bytes.Buffer
}

// next returns an object, which lasts until the next call, and the line where it or the error is.
func (s *splitter) next() (object []byte, line int, err error) {
	if err := s.seek(); err != nil {
		return nil, s.line, err
	}
	line = s.line
	s.object.Reset()
	var n nesting
	for ended := false; !ended; {
		if _, err := s.src.Peek(1); errors.Is(err, io.EOF) {
			return nil, line, errs.Invalidf("broken JSON: the input ends before the object is closed")
		} else if err != nil {
			return nil, line, err
		}
		ready, _ := s.src.Peek(s.src.Buffered())
		var size int
		size, ended = n.follow(ready)
		if n.weight > maxObjectBytes {
			return nil, line, fmt.Errorf("%w: the object has more than %d bytes, and the limit for a message is %d",
				errs.TooLarge, maxObjectBytes, limits.MessageBytes)
		}
		if s.object.Len()+size > maxTextBytes {
			return nil, line, fmt.Errorf("%w: with its escapes the object has over %d bytes, and a message's limit is %d",
				errs.TooLarge, maxTextBytes, limits.MessageBytes)
		}
		s.object.Write(ready[:size])
		_, _ = s.src.Discard(size) // buffered, so it cannot fail
	}
	if n.depth > maxDepth {
		return nil, line, fmt.Errorf("%w: the JSON is nested more than %d deep", errs.TooLarge, maxDepth)
	}
	s.line += n.lines
	return s.object.Bytes(), line, nil
}

// seek moves to the brace that opens the next object.
func (s *splitter) seek() error {
	for {
		r, _, err := s.src.ReadRune()
		switch {
		case errors.Is(err, io.EOF) && s.state != outside:
			return errs.Invalidf("broken JSON: the input ends before the array is closed")
		case err != nil:
			return err
		case r == '\n':
			s.line++
		case r == ' ', r == '\t', r == '\r':
		case r == '\ufeff': // files that were joined keep their byte-order marks
		case r == ',' && s.state == outside: // lines that were cut out of an array keep their commas
		case r == '#', r == '/' && s.nextIs('/'):
			if err := s.skipComment(); err != nil {
				return err
			}
		case r == '[' && s.state == outside, r == ',' && s.state == afterElement:
			s.state = wantElement
		case r == ']' && s.state != outside:
			s.state = outside
		case s.state == afterElement:
			return errs.Invalidf("broken JSON: %q follows an element of the array, in place of a comma or a bracket", r)
		case r == '{':
			if s.state == wantElement {
				s.state = afterElement
			}
			return s.src.UnreadRune()
		default:
			return errs.Invalidf(`a message is a JSON object such as {"body":"hello"}, but this starts with %q`, r)
		}
	}
}

func (s *splitter) nextIs(c byte) bool {
	next, err := s.src.Peek(1)
	return err == nil && next[0] == c
}

// skipComment moves to the end of the line.
func (s *splitter) skipComment() error {
	for {
		switch c, err := s.src.ReadByte(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case c == '\n' || c == '\r':
			return s.src.UnreadByte()
		}
	}
}

// nesting is how far into an object the splitter has come.
type nesting struct {
	depth    int
	brackets [maxDepth + 1]byte // those that are open
	last     byte               // outside strings, and not a blank
	inString bool
	escape   int // how many bytes of an escape are still to come
	weight   int // the bytes so far, with each escape as one
	lines    int
}

// follow reads on, and returns how many of the bytes belong to the object and whether it has ended.
func (n *nesting) follow(text []byte) (size int, ended bool) {
	for i, c := range text {
		if n.inString {
			ended = n.inText(c)
		} else {
			ended = n.inStructure(c)
		}
		if ended {
			return i + 1, true
		}
	}
	return len(text), false
}

func (n *nesting) inText(c byte) (ended bool) {
	const digits, letter = 4, 5
	switch {
	case n.escape == letter && c == 'u':
		n.escape = digits
	case n.escape == letter:
		n.escape = 0
	case n.escape > 0:
		n.escape--
	default:
		n.weight++
		n.inString = c != '"'
		if c == '\\' {
			n.escape = letter
		}
	}
	return c < ' '
}

func (n *nesting) inStructure(c byte) (ended bool) {
	n.weight++
	switch c {
	case '\n':
		n.lines++
		return false
	case ' ', '\t', '\r':
		return false
	case '"':
		n.inString = true
	case '{', '[':
		// Without this check, a line that lacks its closing brace would swallow all that follow.
		misplaced := n.depth > 0 && n.brackets[n.depth-1] == '{' && n.last != ':'
		n.brackets[n.depth] = c
		n.depth++
		ended = misplaced || n.depth > maxDepth
	case '}', ']':
		n.depth--
		ended = n.depth == 0 || (c == '}') != (n.brackets[n.depth] == '{')
	}
	n.last = c
	return ended
}
