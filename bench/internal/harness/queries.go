package harness

import (
	"errors"
	"fmt"
	"slices"
)

const (
	// TimedStride is how often a timed loop compares a record in full. It is prime, so that the
	// sample does not keep to one place in a page.
	TimedStride = 61
	// auditQuestions is how many messages an audit asks for.
	auditQuestions = 1000
	// PageLength is how many of the newest messages a page has.
	PageLength = 20
)

// A Checker puts queries to a store and checks the answers: every count and offset, and the time,
// key and body of one record in each stride.
type Checker struct {
	Store  Store
	Ledger *Ledger
	Stride int
	Skip   int // records to go until the next full comparison
	page   [PageLength]Record
}

func (e *Checker) check(queue int, offset int64, got Record) error {
	if e.Skip > 0 {
		e.Skip--
		return e.Ledger.checkOffset(queue, offset, got)
	}
	e.Skip = e.Stride - 1
	return e.Ledger.CheckRecord(queue, offset, got)
}

// A ReadMethod is Store.Read or Store.Scan.
type ReadMethod func(s Store, queue int, visit func(Record)) error

// ReadQueue reads a whole queue, and checks its records and their number.
func (e *Checker) ReadQueue(read ReadMethod, queue int) error {
	var count int64
	var wrong error
	depth := int64(e.Ledger.lengths[queue])
	err := read(e.Store, queue, func(r Record) {
		if wrong == nil && count < depth {
			wrong = e.check(queue, count, r)
		}
		count++
	})
	switch {
	case err != nil:
		return fmt.Errorf("read queue %d: %w", queue, err)
	case count != depth:
		return Wrongf("queue %d has %d messages, want %d", queue, count, depth)
	}
	return wrong
}

// NewestPages asks for the newest page of each question's queue, and checks it.
func (e *Checker) NewestPages(questions []Question) error {
	buffer := e.page[:]
	length := min(PageLength, e.Ledger.Depth)
	for i := range questions {
		queue := questions[i].Queue
		page, err := e.Store.Newest(queue, buffer)
		if err != nil {
			return fmt.Errorf("newest of queue %d: %w", queue, err)
		}
		if len(page) != length {
			return Wrongf("the newest page of queue %d has %d messages, want %d", queue, len(page), length)
		}
		for j, r := range page {
			if err := e.check(queue, int64(e.Ledger.Depth-length+j), r); err != nil {
				return err
			}
		}
	}
	return nil
}

// Lookups looks up each question's key, and checks the record found.
func (e *Checker) Lookups(questions []Question) error {
	for i := range questions {
		q := &questions[i]
		r, found, err := e.Store.Lookup(q.key[:])
		if err != nil {
			return fmt.Errorf("look up %x: %w", q.key, err)
		}
		if !found {
			return Wrongf("key %x is not found", q.key)
		}
		if err := e.check(q.Queue, q.Offset, r); err != nil {
			return err
		}
	}
	return nil
}

// Seeks seeks to each question's time, and checks the offset found.
func (e *Checker) Seeks(questions []Question) error {
	for i := range questions {
		q := &questions[i]
		offset, found, err := e.Store.Seek(q.Queue, q.seekNanos)
		if err != nil {
			return fmt.Errorf("seek in queue %d: %w", q.Queue, err)
		}
		if !found || offset != q.seekOffset {
			return Wrongf("time %d in queue %d gave offset %d (found: %t), want %d",
				q.seekNanos, q.Queue, offset, found, q.seekOffset)
		}
	}
	return nil
}

// absences asks for a key and for a time that no message has.
func (e *Checker) absences() error {
	_, keyFound, err := e.Store.Lookup(make([]byte, KeyBytes))
	if err != nil && !errors.Is(err, ErrNoKeyIndex) {
		return fmt.Errorf("look up an absent key: %w", err)
	}
	_, timeFound, err := e.Store.Seek(0, TimeOf(e.Ledger.Messages()))
	if err != nil {
		return fmt.Errorf("seek past the end: %w", err)
	}
	if keyFound || timeFound {
		return Wrongf("found what was never appended (key: %t, time: %t)", keyFound, timeFound)
	}
	return nil
}

// An unindexed store answers no queries, so it is audited by reading its file.
type unindexed interface {
	// ReadBack checks that the file holds the ledger's messages.
	ReadBack(*Ledger) error
}

// Audit shows that a store has kept its indexes. It asks for the last message and a sample of the
// others by key and by time, and reads their queues whole.
func Audit(s Store, l *Ledger) error { return auditWithin(s, l, Unlimited) }

// auditWithin audits a store, and ends the sample when the budget runs out.
func auditWithin(s Store, l *Ledger, b Budget) error {
	if bare, ok := s.(unindexed); ok {
		return bare.ReadBack(l)
	}
	e := &Checker{Store: s, Ledger: l, Stride: 1}
	questions := slices.Insert(l.Questions(min(auditQuestions, l.Messages())), 0, l.Question(l.Messages()-1))
	read := map[int]bool{}
	_, err := b.run(len(questions), 1, func(i, end int) error {
		if queue := questions[i].Queue; !read[queue] {
			read[queue] = true
			if err := e.ReadQueue(Store.Scan, queue); err != nil {
				return err
			}
		}
		if err := e.Lookups(questions[i:end]); err != nil && !errors.Is(err, ErrNoKeyIndex) {
			return err
		}
		return e.Seeks(questions[i:end])
	})
	if err != nil {
		return err
	}
	return e.absences()
}
