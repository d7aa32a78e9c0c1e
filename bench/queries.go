package main

import (
	"errors"
	"fmt"
	"slices"
)

const (
	// timedStride is how often a timed loop compares a record in full. It is prime, so that the
	// sample does not keep to one place in a page.
	timedStride = 61
	// auditQuestions is how many messages an audit asks for.
	auditQuestions = 1000
	pageLength     = 20
)

// An examiner puts queries to a store and checks the answers: every count and offset, and the time,
// key and body of one record in each stride.
type examiner struct {
	store  store
	ledger *ledger
	stride int
	skip   int // records to go until the next full comparison
	page   [pageLength]record
}

func (e *examiner) check(queue int, offset int64, got record) error {
	if e.skip > 0 {
		e.skip--
		return e.ledger.checkOffset(queue, offset, got)
	}
	e.skip = e.stride - 1
	return e.ledger.checkRecord(queue, offset, got)
}

// A readMethod is store.read or store.scan.
type readMethod func(s store, queue int, visit func(record)) error

func (e *examiner) readQueue(read readMethod, queue int) error {
	var count int64
	var wrong error
	depth := int64(e.ledger.lengths[queue])
	err := read(e.store, queue, func(r record) {
		if wrong == nil && count < depth {
			wrong = e.check(queue, count, r)
		}
		count++
	})
	switch {
	case err != nil:
		return fmt.Errorf("read queue %d: %w", queue, err)
	case count != depth:
		return wrongf("queue %d has %d messages, want %d", queue, count, depth)
	}
	return wrong
}

func (e *examiner) newestPages(questions []question) error {
	buffer := e.page[:]
	length := min(pageLength, e.ledger.depth)
	for i := range questions {
		queue := questions[i].queue
		page, err := e.store.newest(queue, buffer)
		if err != nil {
			return fmt.Errorf("newest of queue %d: %w", queue, err)
		}
		if len(page) != length {
			return wrongf("the newest page of queue %d has %d messages, want %d", queue, len(page), length)
		}
		for j, r := range page {
			if err := e.check(queue, int64(e.ledger.depth-length+j), r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *examiner) lookups(questions []question) error {
	for i := range questions {
		q := &questions[i]
		r, found, err := e.store.lookup(q.key[:])
		if err != nil {
			return fmt.Errorf("look up %x: %w", q.key, err)
		}
		if !found {
			return wrongf("key %x is not found", q.key)
		}
		if err := e.check(q.queue, q.offset, r); err != nil {
			return err
		}
	}
	return nil
}

func (e *examiner) seeks(questions []question) error {
	for i := range questions {
		q := &questions[i]
		offset, found, err := e.store.seek(q.queue, q.seekNanos)
		if err != nil {
			return fmt.Errorf("seek in queue %d: %w", q.queue, err)
		}
		if !found || offset != q.seekOffset {
			return wrongf("time %d in queue %d gave offset %d (found: %t), want %d",
				q.seekNanos, q.queue, offset, found, q.seekOffset)
		}
	}
	return nil
}

// absences asks for a key and for a time that no message has.
func (e *examiner) absences() error {
	_, keyFound, err := e.store.lookup(make([]byte, keyBytes))
	if err != nil && !errors.Is(err, errNoKeyIndex) {
		return fmt.Errorf("look up an absent key: %w", err)
	}
	_, timeFound, err := e.store.seek(0, timeOf(e.ledger.messages()))
	if err != nil {
		return fmt.Errorf("seek past the end: %w", err)
	}
	if keyFound || timeFound {
		return wrongf("found what was never appended (key: %t, time: %t)", keyFound, timeFound)
	}
	return nil
}

// audit shows that a store has kept its indexes. It asks for the last message and a sample of the
// others by key and by time, and reads their queues whole.
func audit(s store, l *ledger) error { return auditWithin(s, l, unlimited) }

// auditWithin is audit with a sample that ends when the budget does.
func auditWithin(s store, l *ledger, b budget) error {
	if bare, ok := s.(*bareLoop); ok {
		return bare.readBack(l)
	}
	e := &examiner{store: s, ledger: l, stride: 1}
	questions := slices.Insert(l.questions(min(auditQuestions, l.messages())), 0, l.question(l.messages()-1))
	read := map[int]bool{}
	_, err := b.spend(len(questions), 1, func(i, end int) error {
		if queue := questions[i].queue; !read[queue] {
			read[queue] = true
			if err := e.readQueue(store.scan, queue); err != nil {
				return err
			}
		}
		if err := e.lookups(questions[i:end]); err != nil && !errors.Is(err, errNoKeyIndex) {
			return err
		}
		return e.seeks(questions[i:end])
	})
	if err != nil {
		return err
	}
	return e.absences()
}
