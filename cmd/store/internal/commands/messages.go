package commands

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
)

var wideFlag = cmdline.Switch("wide", "add the expiry time, ID, stored time, lookup keys and headers to the table")

// messageLayout is how every command prints messages.
func (c *call) messageLayout() output.Layout[*braid.Record] {
	wide := wideFlag.On(c)
	header := []string{"TOPIC", "QUEUE", "OFFSET", "TIME", "KEY", "TAG"}
	if wide {
		header = append(header, "EXPIRES AT", "ID", "STORED AT", "LOOKUP KEYS", "HEADERS")
	}
	return output.Layout[*braid.Record]{
		Header: append(header, "BODY"),
		Object: func(r *braid.Record) any { return msgjson.ObjectOf(r) },
		Cells: func(r *braid.Record) []string {
			tag := output.AbsentCell
			if r.Tag != "" {
				tag = output.BytesCell([]byte(r.Tag), output.AbsentCell)
			}
			cells := []string{
				r.Topic, r.Queue, output.NumberCell(r.Offset), timetext.Format(r.Time),
				output.BytesCell(r.Key, output.AbsentCell), tag,
			}
			if wide {
				cells = append(cells, wideCells(r)...)
			}
			return append(cells, output.BytesCell(r.Body, output.TombstoneCell))
		},
	}
}

// offsetColumn is the first column of messageLayout after the names of the topic and the queue.
const offsetColumn = 2

// padded fills up the cells of a row that has no message.
func padded(columns int, cells ...string) []string {
	return append(cells, slices.Repeat([]string{output.AbsentCell}, columns-len(cells))...)
}

func wideCells(r *braid.Record) []string {
	var keys, headers []string
	for _, key := range r.LookupKeys {
		keys = append(keys, output.BytesCell(key, `""`))
	}
	for _, h := range r.Headers {
		headers = append(headers, h.Key+"="+output.BytesCell(h.Value, output.AbsentCell))
	}
	return []string{
		output.TextCell(output.OptionalTime(r.ExpiresAt)), string(r.ID()), timetext.Format(r.StoredAt),
		output.ListCell(keys), output.ListCell(headers),
	}
}

// An ack is a receipt as it is printed.
type ack struct {
	Topic     string        `json:"topic"`
	Queue     string        `json:"queue"`
	Offset    *braid.Offset `json:"offset"` // nil for a scheduled message
	ID        braid.ID      `json:"id"`
	Duplicate bool          `json:"duplicate,omitempty"`
}

func ackOf(r braid.Receipt) ack {
	return ack{r.Topic, r.Queue, knownOffset(r.Offset), r.ID(), r.Duplicate}
}

func knownOffset(offset braid.Offset) *braid.Offset {
	if offset == braid.NoOffset {
		return nil
	}
	return &offset
}

// A tally counts receipts. Scheduled messages are among the stored, and duplicates are not.
type tally struct{ stored, scheduled, duplicates int64 }

func (t *tally) add(receipts []braid.Receipt) {
	for _, r := range receipts {
		t.addOne(r.Offset, r.Duplicate)
	}
}

func (t *tally) addOne(offset braid.Offset, duplicate bool) {
	if duplicate {
		t.duplicates++
		return
	}
	t.stored++
	if offset == braid.NoOffset {
		t.scheduled++
	}
}

// String returns a sentence without its full stop.
func (t tally) String() string {
	text := "Stored " + output.Counted(t.stored, "message")
	if t.scheduled > 0 {
		text += fmt.Sprintf(" (%s scheduled)", humanize.Comma(t.scheduled))
	}
	if t.duplicates > 0 {
		text += " and skipped " + output.Counted(t.duplicates, "duplicate")
	}
	return text
}
