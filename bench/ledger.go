package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// errWrong is a store's answer that differs from what was appended.
var errWrong = errors.New("wrong answer")

func wrongf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errWrong, fmt.Sprintf(format, args...))
}

// A ledger knows where a store said that it put each message of a dataset, and so what it must
// answer. It goes by the receipts, because the order of concurrent appends is the store's to choose.
type ledger struct {
	*dataset
	offsets []int64 // by message; a turn that ran out of time has only the first of them
	lengths []int32 // by queue

	// These two are indexed by queue*depth + offset.
	placed []int32 // the message there
	latest []int32 // the highest message, and so the latest, in the queue up to there
}

// newLedger checks that the messages of each queue were given the offsets from 0, each once.
func newLedger(d *dataset, offsets []int64) (*ledger, error) {
	const vacant = -1
	l := &ledger{dataset: d, offsets: offsets, placed: slices.Repeat([]int32{vacant}, d.messages())}
	l.lengths = make([]int32, d.queues)
	for _, queue := range d.queueOf[:len(offsets)] {
		l.lengths[queue]++
	}
	for i, offset := range offsets {
		queue := int(d.queueOf[i])
		if offset < 0 || offset >= int64(l.lengths[queue]) {
			return nil, wrongf("queue %d of %d messages gave out offset %d", queue, l.lengths[queue], offset)
		}
		slot := &l.placed[queue*d.depth+int(offset)]
		if *slot != vacant {
			return nil, wrongf("queue %d gave out offset %d twice", queue, offset)
		}
		*slot = int32(i)
	}
	l.latest = slices.Clone(l.placed)
	for queue := range slices.Chunk(l.latest, d.depth) {
		for i := 1; i < len(queue); i++ {
			queue[i] = max(queue[i], queue[i-1])
		}
	}
	return l, nil
}

// messages is how many the store was given.
func (l *ledger) messages() int { return len(l.offsets) }

// checkOrder checks what holds with one writer: that offsets follow the order of the appends.
func (l *ledger) checkOrder() error {
	for i, offset := range l.offsets {
		if want := int64(i / l.queues); offset != want {
			return wrongf("message %d got offset %d, want %d", i, offset, want)
		}
	}
	return nil
}

// checkOffset is the part of checkRecord that is cheap enough for every record of a timed loop.
func (l *ledger) checkOffset(queue int, offset int64, got record) error {
	if got.offset != offset || len(got.body) != l.bodyLength() {
		return wrongf("queue %d gave offset %d with %d bytes, want offset %d", queue, got.offset, len(got.body), offset)
	}
	return nil
}

// checkRecord checks a record against the message at an offset.
func (l *ledger) checkRecord(queue int, offset int64, got record) error {
	if err := l.checkOffset(queue, offset, got); err != nil {
		return err
	}
	want := l.message(int(l.placed[queue*l.depth+int(offset)]))
	if got.unixNanos != want.unixNanos || !bytes.Equal(got.key, want.key) || !bytes.Equal(got.body, want.body) {
		return wrongf("queue %d, offset %d is not the message that was appended", queue, offset)
	}
	return nil
}

// A question is a message to ask for, and the answers. Timed loops go through a list of them, which
// spares them the cache misses of picking from the dataset.
type question struct {
	key        [keyBytes]byte
	queue      int
	offset     int64
	seekNanos  int64 // just before the message's time
	seekOffset int64
}

func (l *ledger) question(message int) question {
	m := l.message(message)
	first, _ := slices.BinarySearch(l.latest[m.queue*l.depth:][:l.depth], int32(message))
	return question{
		key:        [keyBytes]byte(m.key),
		queue:      m.queue,
		offset:     l.offsets[message],
		seekNanos:  m.unixNanos - stepNanos/2,
		seekOffset: int64(first),
	}
}

// questions picks n messages at random.
func (l *ledger) questions(n int) []question {
	random, list := l.random(), make([]question, n)
	for i := range list {
		list[i] = l.question(random.IntN(l.messages()))
	}
	return list
}
