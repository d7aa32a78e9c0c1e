package harness

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// ErrWrong is a store's answer that differs from what was appended.
var ErrWrong = errors.New("wrong answer")

// Wrongf returns an error that matches [ErrWrong].
func Wrongf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrWrong, fmt.Sprintf(format, args...))
}

// A Ledger knows where a store said that it put each message of a dataset, and so what it must
// answer. It goes by the receipts, because the order of concurrent appends is the store's to choose.
type Ledger struct {
	*Dataset
	offsets []int64 // by message; a turn that ran out of time has only the first of them
	lengths []int32 // by queue

	// These two are indexed by queue*depth + offset.
	placed []int32 // the message there
	latest []int32 // the highest message, and so the latest, in the queue up to there
}

// newLedger checks that the messages of each queue were given the offsets from 0, each once.
func newLedger(d *Dataset, offsets []int64) (*Ledger, error) {
	const vacant = -1
	l := &Ledger{Dataset: d, offsets: offsets, placed: slices.Repeat([]int32{vacant}, d.Messages())}
	l.lengths = make([]int32, d.Queues)
	for _, queue := range d.QueueOf[:len(offsets)] {
		l.lengths[queue]++
	}
	for i, offset := range offsets {
		queue := int(d.QueueOf[i])
		if offset < 0 || offset >= int64(l.lengths[queue]) {
			return nil, Wrongf("queue %d of %d messages gave out offset %d", queue, l.lengths[queue], offset)
		}
		slot := &l.placed[queue*d.Depth+int(offset)]
		if *slot != vacant {
			return nil, Wrongf("queue %d gave out offset %d twice", queue, offset)
		}
		*slot = int32(i)
	}
	l.latest = slices.Clone(l.placed)
	for queue := range slices.Chunk(l.latest, d.Depth) {
		for i := 1; i < len(queue); i++ {
			queue[i] = max(queue[i], queue[i-1])
		}
	}
	return l, nil
}

// Messages is how many the store was given.
func (l *Ledger) Messages() int { return len(l.offsets) }

// checkOrder checks what holds with one writer: that offsets follow the order of the appends.
func (l *Ledger) checkOrder() error {
	for i, offset := range l.offsets {
		if want := int64(i / l.Queues); offset != want {
			return Wrongf("message %d got offset %d, want %d", i, offset, want)
		}
	}
	return nil
}

// checkOffset checks only a record's offset and length, which is cheap enough for every record of a timed loop.
func (l *Ledger) checkOffset(queue int, offset int64, got Record) error {
	if got.Offset != offset || len(got.Body) != l.BodyLength() {
		return Wrongf("queue %d gave offset %d with %d bytes, want offset %d", queue, got.Offset, len(got.Body), offset)
	}
	return nil
}

// CheckRecord checks a record against the message at an offset.
func (l *Ledger) CheckRecord(queue int, offset int64, got Record) error {
	if err := l.checkOffset(queue, offset, got); err != nil {
		return err
	}
	want := l.Message(int(l.placed[queue*l.Depth+int(offset)]))
	if got.UnixNanos != want.UnixNanos || !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Body, want.Body) {
		return Wrongf("queue %d, offset %d is not the message that was appended", queue, offset)
	}
	return nil
}

// A Question is a message to ask for, and the answers. Timed loops go through a list of them, which
// spares them the cache misses of picking from the dataset.
type Question struct {
	key        [KeyBytes]byte
	Queue      int
	Offset     int64
	seekNanos  int64 // just before the message's time
	seekOffset int64
}

// Question returns what to ask a store about a message, with the right answers.
func (l *Ledger) Question(message int) Question {
	m := l.Message(message)
	first, _ := slices.BinarySearch(l.latest[m.Queue*l.Depth:][:l.Depth], int32(message))
	return Question{
		key:        [KeyBytes]byte(m.Key),
		Queue:      m.Queue,
		Offset:     l.offsets[message],
		seekNanos:  m.UnixNanos - stepNanos/2,
		seekOffset: int64(first),
	}
}

// Questions picks n messages at random.
func (l *Ledger) Questions(n int) []Question {
	random, list := l.Random(), make([]Question, n)
	for i := range list {
		list[i] = l.Question(random.IntN(l.Messages()))
	}
	return list
}
