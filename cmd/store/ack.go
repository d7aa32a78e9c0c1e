package main

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/braidlog/braid"
)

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
	text := "Stored " + counted(t.stored, "message")
	if t.scheduled > 0 {
		text += fmt.Sprintf(" (%s scheduled)", humanize.Comma(t.scheduled))
	}
	if t.duplicates > 0 {
		text += " and skipped " + counted(t.duplicates, "duplicate")
	}
	return text
}
