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
	a := ack{Topic: r.Topic, Queue: r.Queue, ID: r.ID(), Duplicate: r.Duplicate}
	if r.Offset != braid.NoOffset {
		a.Offset = &r.Offset
	}
	return a
}

// A tally counts receipts. Scheduled messages are among the stored, and duplicates are not.
type tally struct{ stored, scheduled, duplicates int64 }

func (t *tally) add(receipts []braid.Receipt) {
	for _, r := range receipts {
		if r.Duplicate {
			t.duplicates++
			continue
		}
		if t.stored++; r.Offset == braid.NoOffset {
			t.scheduled++
		}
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
