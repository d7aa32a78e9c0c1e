package integration_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// A Batch keeps its earlier messages in another form once it has a few thousand.
const largeBatch = 9000

// The first write of a store is decided several times, and has a record inserted at its start.
func TestALargeBatchIsStoredAsGivenHoweverOftenItIsWritten(t *testing.T) {
	t.Parallel()
	s := newStore(t, braid.Options{})
	var b braid.Batch
	var messages []braid.Message
	for i := range largeBatch {
		m := text(strconv.Itoa(i))
		if i%3 == 0 {
			m = fullMessage(strconv.Itoa(i))
		}
		messages = append(messages, m)
		check(t, b.Append("t", strconv.Itoa(i%2), m))
	}
	wantEqual(t, "Len", b.Len(), largeBatch)
	var want [2][]braid.Record
	write := func(keepsTimes bool) {
		for i, receipt := range must(s.Write(t.Context(), &b))(t) {
			m := messages[i]
			if !keepsTimes {
				m.Time = time.Time{}
			}
			want[i%2] = append(want[i%2], recordOf(m, receipt))
		}
	}
	write(true)
	s.configure("t", "message.timestamp.type", "LogAppendTime")
	write(false)
	s.configure("t", "message.timestamp.type", "CreateTime")
	write(true)
	s.reopenFromLog()
	for i := range want {
		wantEqual(t, "receipts", len(want[i]), 3*largeBatch/2)
		wantRecords(t, "the queue", readAll(t, s.Queue("t", strconv.Itoa(i))), want[i])
	}
	b.Reset()
	wantEqual(t, "Len after Reset", b.Len(), 0)
	wantEqual(t, "receipts after Reset", len(must(s.Write(t.Context(), &b))(t)), 0)
}

func TestALargeBatchKeepsItsOptionsWithTheirMessages(t *testing.T) {
	t.Parallel()
	for _, at := range [][2]int{{0, 1}, {5000, 5001}, {10, largeBatch - 1}, {largeBatch - 2, largeBatch - 1}} {
		s := newStore(t, async)
		var b braid.Batch
		check(t, b.SetDedupeKey("whole"))
		for i := range largeBatch {
			if i == at[0] || i == at[1] {
				check(t, b.Append("t", "q", text("x"), braid.DedupeKey("twice")))
			} else {
				check(t, b.Append("t", "q", text("x")))
			}
		}
		for i, receipt := range must(s.Write(t.Context(), &b))(t) {
			if receipt.Duplicate != (i == at[1]) {
				t.Fatalf("keys at %v: message %d has %+v", at, i, receipt)
			}
		}
		s.wantNoWrite(func() { must(s.Write(t.Context(), &b))(t) })
	}
}
