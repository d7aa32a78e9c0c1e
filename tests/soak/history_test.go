//go:build linux

package soak

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	historyTopic  = "history"
	historyQueues = 1009
	batchMessages = 64
	meanBodyBytes = 1024

	// In each batch, one message is deleted once the history is twice as long, and another expires.
	deletedIndex, expiringIndex = 0, 1

	// spotPages is how many pages of the history an audit reads, unless it reads all.
	spotPages, pageMessages = 8, 20
)

// A history is the plan of the topic that makes a store large. Its messages have serial numbers, go round the queues,
// and are written in batches. Each is a function of the seed, so the model needs only the number of batches.
type history struct {
	Seed     uint64
	Batches  int // zero in a run without a history
	Began    time.Time
	Interval time.Duration // between the times at which two batches are due
	Lifetime time.Duration // of an expiring message, from the time at which its batch is due
}

// planHistory returns a history whose live bodies come to somewhat over a size, four fifths of the way through a run.
func planHistory(seed uint64, size int64, began time.Time, length time.Duration) history {
	batches := int((size + size/20) / ((batchMessages - 2) * meanBodyBytes))
	return history{seed, batches, began, length * 4 / 5 / time.Duration(batches), length / 20}
}

func (h *history) due(batch int) time.Time { return h.Began.Add(time.Duration(batch) * h.Interval) }

func historyQueue(serial int) string { return strconv.Itoa(serial % historyQueues) }

func historyOffset(serial int) braid.Offset { return braid.Offset(serial / historyQueues) }

func historyKey(serial int) []byte { return fmt.Append(nil, "message-", serial) }

// message returns a message whose body no compression shrinks.
func (h *history) message(serial int) braid.Message {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], h.Seed)
	binary.LittleEndian.PutUint64(seed[8:], uint64(serial))
	source := rand.NewChaCha8(seed)
	m := braid.Message{Key: historyKey(serial), Body: make([]byte, meanBodyBytes/2+source.Uint64()%meanBodyBytes)}
	_, _ = source.Read(m.Body) // It never fails.
	if serial%batchMessages == expiringIndex {
		m.ExpiresAt = h.expiry(serial)
	}
	return m
}

func (h *history) expiry(serial int) time.Time { return h.due(serial / batchMessages).Add(h.Lifetime) }

// batch returns the nth batch. Every other one deletes a message from the middle of the history, so that an erasure has
// to rewrite old segments.
func (h *history) batch(n int) (_ *braid.Batch, err error) {
	var b braid.Batch
	for serial := n * batchMessages; serial < (n+1)*batchMessages; serial++ {
		err = errors.Join(err, b.Append(historyTopic, historyQueue(serial), h.message(serial)))
	}
	if n%2 == 1 {
		serial := n/2*batchMessages + deletedIndex
		err = errors.Join(err, b.DeleteKey(historyTopic, historyQueue(serial), historyKey(serial)))
	}
	return &b, err
}

// isGone reports whether a message is deleted or expired at a time, in a store that has so many batches.
func (h *history) isGone(serial, batches int, at time.Time) bool {
	switch serial % batchMessages {
	case deletedIndex:
		return serial/batchMessages < batches/2
	case expiringIndex:
		return !h.expiry(serial).After(at)
	}
	return false
}

// writeHistory writes each of the remaining batches once it is due.
func (a *app) writeHistory(ctx context.Context) error {
	for n := a.HistoryBatches; n < a.History.Batches; n++ {
		time.Sleep(time.Until(a.History.due(n)))
		b, err := a.History.batch(n)
		if err != nil {
			return err
		}
		if _, err := a.store.Write(ctx, b); err != nil {
			return fmt.Errorf("batch %d: %w", n, err)
		}
		a.report(event{Did: historyBatches})
	}
	return nil
}

// audit checks that a store has a whole number of batches, from least to most, and returns that number. It reads all of
// the messages, or some pages.
func (h *history) audit(ctx context.Context, s *braid.Store, least, most int, all bool) (batches int, _ error) {
	if h.Batches == 0 {
		return 0, nil
	}
	batches, err := countBatches(ctx, s)
	if err != nil {
		return 0, err
	}
	if batches < least || batches > most {
		return 0, fmt.Errorf("the history has %d batches, want %d to %d", batches, least, most)
	}
	total := batches * batchMessages
	if all {
		for first := range historyQueues {
			if err := h.auditPage(ctx, s, batches, first, total); err != nil {
				return 0, err
			}
		}
		return batches, nil
	}
	rng := rand.New(rand.NewPCG(h.Seed, uint64(batches)))
	for range min(spotPages, total) {
		first := rng.IntN(total)
		if err := h.auditPage(ctx, s, batches, first, min(first+pageMessages*historyQueues, total)); err != nil {
			return 0, err
		}
	}
	return batches, nil
}

// countBatches returns the number of batches that gives each queue its next offset.
func countBatches(ctx context.Context, s *braid.Store) (int, error) {
	next, total := map[string]braid.Offset{}, 0
	for q, err := range s.Queues(ctx, historyTopic) {
		if err != nil {
			return 0, err
		}
		next[q.Queue] = q.Next
		total += int(q.Next)
	}
	total -= total % batchMessages
	for serial := total; serial < total+historyQueues; serial++ {
		if got, want := next[historyQueue(serial)], historyOffset(serial); got != want {
			return 0, fmt.Errorf("queue %s of the history ends at %d, and whole batches give %d",
				historyQueue(serial), got, want)
		}
	}
	return total / batchMessages, nil
}

// auditPage compares one queue's messages, from the serial number first to just before end, with the plan. It also
// looks up the key of the first.
func (h *history) auditPage(ctx context.Context, s *braid.Store, batches, first, end int) error {
	began := time.Now()
	bodies := map[braid.Offset][]byte{}
	for r, err := range s.Queue(historyTopic, historyQueue(first)).Read(ctx, historyOffset(first)) {
		if err != nil {
			return err
		}
		if r.Offset > historyOffset(end) {
			break
		}
		bodies[r.Offset] = r.Body
	}
	latest, err := s.Latest(ctx, historyTopic, historyKey(first))
	if err != nil {
		return err
	}
	ended := time.Now()
	check := func(serial int, body []byte) error {
		switch {
		case body == nil && !h.isGone(serial, batches, ended):
			return fmt.Errorf("message %d of the history is missing", serial)
		case body != nil && h.isGone(serial, batches, began):
			return fmt.Errorf("message %d of the history should be gone", serial)
		case body != nil && !bytes.Equal(body, h.message(serial).Body):
			return fmt.Errorf("message %d of the history has another body", serial)
		}
		return nil
	}
	for serial := first; serial < end; serial += historyQueues {
		if err := check(serial, bodies[historyOffset(serial)]); err != nil {
			return err
		}
	}
	if first >= end {
		return nil
	}
	var found []byte
	if latest[0] != nil {
		found = latest[0].Body
	}
	if err := check(first, found); err != nil {
		return fmt.Errorf("by its key: %w", err)
	}
	return nil
}

// countErased reads the log's files of a closed store, whose whole history was erased after a time. It fails if a
// message that was gone by then is still in them, and returns how many deleted and expired ones are not.
func (h *history) countErased(dir string, after time.Time) (deleted, expired int, _ error) {
	entries, err := os.ReadDir(filepath.Join(dir, commitlog.Dir))
	if err != nil {
		return 0, 0, err
	}
	inFiles := make([]bool, h.Batches*batchMessages)
	note := func(r *commitlog.Record) error {
		topic, queue := r.Queue.Split()
		if r.Kind != commitlog.KindMessage || topic != historyTopic {
			return nil
		}
		number, err := strconv.Atoi(queue)
		inFiles[int(r.Offset)*historyQueues+number] = true
		return err
	}
	for _, e := range entries {
		if !commitlog.IsSegmentName(e.Name()) {
			continue
		}
		path := filepath.Join(dir, commitlog.Dir, e.Name())
		if err := commitlog.WalkFile(vfs.OS{}, path, commitlog.Visitor{Record: note}); err != nil {
			return 0, 0, err
		}
	}
	for serial, inFile := range inFiles {
		switch {
		case inFile && h.isGone(serial, h.Batches, after):
			return 0, 0, fmt.Errorf("message %d of the history has outlived Erase in the log's files", serial)
		case inFile:
		case !h.isGone(serial, h.Batches, time.Now()):
			return 0, 0, fmt.Errorf("message %d of the history is in none of the log's files", serial)
		case serial%batchMessages == deletedIndex:
			deleted++
		default:
			expired++
		}
	}
	return deleted, expired, nil
}
