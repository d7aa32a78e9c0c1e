package output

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
	AbsentCell    = "-"
	TombstoneCell = "(tombstone)"
)

// BytesCell shows nil as ifNil, and puts quotes around a value that could be taken for that or
// overlooked.
func BytesCell(b []byte, ifNil string) string {
	switch text := string(b); {
	case b == nil:
		return ifNil
	case text == ifNil || strings.Trim(text, " ") == "":
		return `"` + text + `"`
	default:
		return text
	}
}

// ListCell joins items with commas.
func ListCell(items []string) string {
	if len(items) == 0 {
		return AbsentCell
	}
	return strings.Join(items, ",")
}

// NumberCell shows a number in plain digits.
func NumberCell[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// OptionalCell shows a number that may be absent.
func OptionalCell[N ~int64](n *N) string {
	if n == nil {
		return AbsentCell
	}
	return NumberCell(*n)
}

// OptionalTime spells a time, or returns nil for the zero one, which the library gives for none.
func OptionalTime(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(timetext.Format(t))
}

// TextCell shows a text that may be absent.
func TextCell(text *string) string {
	if text == nil {
		return AbsentCell
	}
	return *text
}

// RangeCell returns "3" or "3-7". Both ends are included.
func RangeCell[N ~int64](first, last N) string {
	if first == last {
		return NumberCell(first)
	}
	return NumberCell(first) + "-" + NumberCell(last)
}

// SizeCell shows a size in binary units, such as "1.5 MiB".
func SizeCell(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Counted returns "1 message" or "1,024 messages".
func Counted[N int | int64](n N, noun string) string {
	if stem, endsInRy := strings.CutSuffix(noun, "ry"); n != 1 && endsInRy {
		noun = stem + "ries"
	} else if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%s %s", humanize.Comma(int64(n)), noun)
}
