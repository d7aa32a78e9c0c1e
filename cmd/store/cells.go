package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/braidlog/braid/cmd/store/internal/timetext"
)

// What a table shows in place of a value.
const (
	absentCell    = "-"
	tombstoneCell = "(tombstone)"
)

// bytesCell shows nil as ifNil, and puts quotes around a value that could be taken for that or
// overlooked.
func bytesCell(b []byte, ifNil string) string {
	switch text := string(b); {
	case b == nil:
		return ifNil
	case text == ifNil || strings.Trim(text, " ") == "":
		return `"` + text + `"`
	default:
		return text
	}
}

func listCell(items []string) string {
	if len(items) == 0 {
		return absentCell
	}
	return strings.Join(items, ",")
}

func numberCell[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// optionalCell shows a number that may be absent.
func optionalCell[N ~int64](n *N) string {
	if n == nil {
		return absentCell
	}
	return numberCell(*n)
}

// optionalTime spells a time, or returns nil for the zero one, which the library gives for none.
func optionalTime(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(timetext.Format(t))
}

func textCell(text *string) string {
	if text == nil {
		return absentCell
	}
	return *text
}

// rangeCell returns "3" or "3-7". Both ends are included.
func rangeCell[N ~int64](first, last N) string {
	if first == last {
		return numberCell(first)
	}
	return numberCell(first) + "-" + numberCell(last)
}

func sizeCell(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// counted returns "1 message" or "1,024 messages".
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%s %s", humanize.Comma(int64(n)), noun)
}
