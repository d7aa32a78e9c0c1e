package view

import (
	"math"
	"strings"
)

// The keys of a table mostly have one of a few heads. Once prefixRows in a row have had the same, the rows that follow
// leave it out, and the table lists it as a prefix:
//
//	| start u32 | length u8 | prefix |
//
// A prefix holds for the rows that end after its start, up to the next prefix, which may be empty. An open table has
// the list in memory, so it is short.
const (
	prefixRows       = 16
	maxPrefixes      = 128
	prefixFixedBytes = 5
)

type prefix struct {
	start int64
	text  string
}

type prefixes []prefix

// of returns the prefix of the row that has an end.
func (ps prefixes) of(end int64) string { return ps.around(end).text }

// A prefixSpan is the prefix of the rows whose ends lie in after+1..upTo.
type prefixSpan struct {
	after, upTo int64
	text        string
}

// around returns the span that has the end of a row.
func (ps prefixes) around(end int64) prefixSpan {
	span := prefixSpan{upTo: math.MaxInt64}
	for len(ps) > 0 {
		middle := len(ps) / 2
		if p := &ps[middle]; p.start < end {
			span.after, span.text = p.start, p.text
			ps = ps[middle+1:]
		} else {
			span.upTo = p.start
			ps = ps[:middle]
		}
	}
	return span
}

func (ps prefixes) appendTo(b []byte) []byte {
	for _, p := range ps {
		b = append(append(le.AppendUint32(b, uint32(p.start)), byte(len(p.text))), p.text...)
	}
	return b
}

func parsePrefixes(b []byte) (ps prefixes, ok bool) {
	for len(b) > 0 {
		if len(b) < prefixFixedBytes || len(b) < prefixFixedBytes+int(b[4]) || len(ps) == maxPrefixes {
			return nil, false
		}
		end := prefixFixedBytes + int(b[4])
		ps = append(ps, prefix{int64(le.Uint32(b)), string(b[prefixFixedBytes:end])})
		b = b[end:]
	}
	return ps, true
}

// A prefixChooser chooses prefixes while a table is written.
type prefixChooser struct {
	chosen    prefixes
	current   string // that is left out
	candidate []byte
	agreeing  int // rows with the candidate
}

// strip returns what has to be written of the key of a row that starts somewhere.
func (c *prefixChooser) strip(key string, start int64) string {
	if c.current != "" {
		if rest, found := strings.CutPrefix(key, c.current); found {
			return rest
		}
		c.choose("", start)
	}
	text := headOf(key)
	if text != string(c.candidate) {
		c.candidate = append(c.candidate[:0], text...)
		c.agreeing = 0
	}
	c.agreeing++
	// The list keeps room for the empty prefix that ends this one.
	if c.agreeing > prefixRows && text != "" && len(text) <= math.MaxUint8 && len(c.chosen)+2 <= maxPrefixes {
		c.choose(strings.Clone(text), start)
	}
	return key[len(c.current):]
}

func (c *prefixChooser) choose(text string, start int64) {
	c.current = text
	c.chosen = append(c.chosen, prefix{start, text})
}
