package msgjson

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/errs"
)

// An Entry is a message and the queue that it is meant for.
type Entry struct {
	braid.Message
	Topic, Queue string
	DedupeKey    string        // empty for none
	DeliverAt    time.Time     // zero for at once
	Offset       *braid.Offset // nil if it has none, or without Defaults.Offsets
	Line         int           // where it starts in the input, from 1

	// These are set only with Defaults.Offsets.
	NextOffset *braid.Offset // that the queue's next message gets; nil if the entry does not say
	QueueOnly  bool          // the entry is no message, but a line of "store queues --json"
	State      *State        // nil unless the entry is a line of "store export" that has a kind
}

// AddTo appends the message to a batch, with its dedupe key and its time of delivery.
func (e *Entry) AddTo(b *braid.Batch) error {
	return b.Append(e.Topic, e.Queue, e.Message, braid.DedupeKey(e.DedupeKey), braid.DeliverAt(e.DeliverAt))
}

// Defaults fill in what the input leaves out.
type Defaults struct {
	Topic, Queue string
	Zone         *time.Location // of times that name none
	Offsets      bool           // read the fields "offset" and "next_offset", which are otherwise ignored
}

// A Reader reads messages from JSON objects, which may come one to a line, spread over lines, or in
// arrays, with comments (# or //) between them. It holds one object at a time, and returns it
// without waiting for what follows.
type Reader struct {
	objects  splitter
	defaults Defaults
}

// NewReader returns a reader of UTF-8 text.
func NewReader(src *bufio.Reader, defaults Defaults) *Reader {
	return &Reader{objects: splitter{src: src, line: 1}, defaults: defaults}
}

// Next returns the next message, whose bytes last until the next call, or io.EOF. Any other error
// names the line, matches errs.Invalid if the content is its cause, and ends the reading.
func (r *Reader) Next() (Entry, error) {
	text, line, err := r.objects.next()
	if errors.Is(err, io.EOF) {
		return Entry{}, io.EOF
	}
	if err != nil {
		return Entry{}, fmt.Errorf("line %d: %w", line, err)
	}
	var entry Entry
	fault := checkSyntax(text)
	if fault == nil {
		entry, fault = decode(value{text: text}, r.defaults)
	}
	if fault != nil {
		line += bytes.Count(text[:fault.at], []byte("\n"))
		return Entry{}, fmt.Errorf("line %d: %w", line, errs.Invalidf("%w", fault.cause))
	}
	entry.Line = line
	return entry, nil
}

// A fault is what is wrong with an object, and at which of its bytes.
type fault struct {
	at    int
	cause error
}

// checkSyntax returns nil if text is JSON in UTF-8. Package json alone would accept other bytes in
// a string, and replace them.
func checkSyntax(text []byte) *fault {
	if !json.Valid(text) {
		return syntaxFault(text)
	}
	if utf8.Valid(text) {
		return nil
	}
	at := 0
	for {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		at += size
	}
	cause := fmt.Errorf("the byte %#x is not UTF-8; save the text as UTF-8, or put binary data in a field that ends in _base64", text[at])
	for name, v := range (value{text: text}).members() {
		if v.at <= at && at < v.at+len(v.text) {
			cause = fmt.Errorf("field %.80s: %w", name.text, cause)
		}
	}
	return &fault{at, cause}
}

// syntaxFault explains an object that is not valid JSON.
func syntaxFault(text []byte) *fault {
	err := json.Unmarshal(text, new(struct{}))
	var syntax *json.SyntaxError
	if !errors.As(err, &syntax) || syntax.Offset < 1 {
		return &fault{0, fmt.Errorf("broken JSON: %w", err)}
	}
	at := int(syntax.Offset) - 1
	lineStart := bytes.LastIndexByte(text[:at], '\n') + 1
	switch {
	case text[at] == '\n' || text[at] == '\r':
		return &fault{at, errors.New(`broken JSON: the line ends inside a value; close the string, or write a line break as \n`)}
	case text[at] == '{' && lineStart > 0 && lineStart == at:
		return &fault{0, errors.New("broken JSON: the object is not closed before the next one starts")}
	}
	const context = 24
	return &fault{at, fmt.Errorf("broken JSON: %w, at the end of `%s`", err, text[max(lineStart, at-context):at+1])}
}
