package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
)

// A pendingKind says what waits.
type pendingKind string

const (
	kindScheduled   pendingKind = "scheduled"
	kindTransaction pendingKind = "transaction"
	kindRetry       pendingKind = "retry"
)

var kindFlag = valueFlag[pendingKind]{"kind", "only the rows of one `KIND`: scheduled, transaction or retry", parseKind}

func parseKind(text string) (pendingKind, error) {
	if !slices.Contains([]pendingKind{kindScheduled, kindTransaction, kindRetry}, pendingKind(text)) {
		return "", errors.New("it must be scheduled, transaction or retry")
	}
	return pendingKind(text), nil
}

var pendingCommand = &command{
	name:     "pending",
	summary:  "List scheduled messages, open transactions and retries, and end them",
	synopsis: "[cancel | commit | abort]",
	details: `Prints scheduled messages in the order of their release, then open transactions in the order of
their deadlines, then the messages on which a group's handler has failed, with the last error. The
store is opened read-only, so nothing that is due is released.`,
	examples:    []string{`store pending --dir data`, `store pending --dir data --topic orders --kind retry --json`},
	flags:       []flag{topicFlag, kindFlag, limitFlag.described("stop after `N` rows in all")},
	subcommands: []*command{pendingCancelCommand, pendingCommitCommand, pendingAbortCommand},
	run:         runPending,
}

// A pendingRow has fields of its own in JSON, and shares a table with the other kinds.
type pendingRow interface{ cells() []string }

var pendingLayout = layout[pendingRow]{
	header: []string{"KIND", "TOPIC", "QUEUE", "DUE", "ID, NAME OR GROUP", "DETAIL"},
	cells:  pendingRow.cells,
}

type scheduledRow struct {
	Kind pendingKind `json:"kind"`
	*msgjson.Object
	// These two hide the Object's: the message has no offset yet, and perhaps no time.
	Offset    *braid.Offset `json:"offset,omitempty"`
	Time      *string       `json:"time,omitempty"`
	DeliverAt string        `json:"deliver_at"`

	body []byte
}

func rowOfScheduled(m *braid.ScheduledMessage) scheduledRow {
	o := msgjson.ObjectOf(&braid.Record{Message: m.Message, Topic: m.Topic, Queue: m.Queue, StoredAt: m.StoredAt})
	o.ID = m.ID
	return scheduledRow{Kind: kindScheduled, Object: o, Time: optionalTime(m.Time), DeliverAt: timetext.Format(m.DeliverAt), body: m.Body}
}

func (r scheduledRow) cells() []string {
	return []string{string(r.Kind), r.Topic, r.Queue, r.DeliverAt, string(r.ID), bytesCell(r.body, tombstoneCell)}
}

type transactionRow struct {
	Kind       pendingKind `json:"kind"`
	Name       string      `json:"name"`
	Messages   int64       `json:"messages"`
	PreparedAt string      `json:"prepared_at"`
	Deadline   string      `json:"deadline"`
}

func (r transactionRow) cells() []string {
	return []string{string(r.Kind), absentCell, absentCell, r.Deadline, r.Name, counted(r.Messages, "message") + ", prepared at " + r.PreparedAt}
}

type retryRow struct {
	Kind      pendingKind  `json:"kind"`
	Group     string       `json:"group"`
	Topic     string       `json:"topic"`
	Queue     string       `json:"queue"`
	Offset    braid.Offset `json:"offset"`
	Attempts  int          `json:"attempts"`
	RetryAt   string       `json:"retry_at"`
	LastError string       `json:"last_error"`
}

func (r retryRow) cells() []string {
	detail := fmt.Sprintf("offset %d, %s: %s", r.Offset, counted(r.Attempts, "failed attempt"), r.LastError)
	return []string{string(r.Kind), r.Topic, r.Queue, r.RetryAt, r.Group, detail}
}

// A pendingLister prints the rows that a call selects.
type pendingLister struct {
	*call
	store   *braid.Store
	printer *printer[pendingRow]
	rows    int
	overdue int // scheduled messages among them
}

func runPending(c *call) error {
	return c.reading(func(s *braid.Store) error {
		l := &pendingLister{call: c, store: s}
		err := printing(c, pendingLayout, l.printAll)
		switch {
		case err == nil && l.rows == 0 && !c.has(kindFlag) && !c.has(limitFlag):
			return c.warnIfUnknown(s)
		case err == nil && l.overdue > 0:
			who := `a process that has the store open to write releases them, such as "store consume"`
			if dir, _ := c.dir(); isNode(dir) {
				who = "the cluster's leader releases them"
			}
			c.notef("Overdue: %s. Only %s.", counted(l.overdue, "scheduled message"), who)
		}
		return err
	})
}

func (l *pendingLister) printAll(p *printer[pendingRow]) error {
	l.printer = p
	for _, section := range []struct {
		kind  pendingKind
		print func(topic string) error
	}{
		{kindScheduled, l.printScheduled},
		{kindTransaction, l.printTransactions},
		{kindRetry, l.printRetries},
	} {
		if kindFlag.or(l.call, section.kind) != section.kind || l.full() {
			continue
		}
		if err := section.print(topicFlag.of(l.call)); err != nil {
			return err
		}
	}
	return nil
}

func (l *pendingLister) full() bool { return l.rows == limitFlag.or(l.call, math.MaxInt) }

func (l *pendingLister) emit(row pendingRow) error {
	l.rows++
	return l.printer.emit(row)
}

func (l *pendingLister) printScheduled(topic string) error {
	now := time.Now()
	for m, err := range l.store.Scheduled(l.ctx, topic) {
		if err != nil {
			return err
		}
		if m.DeliverAt.Before(now) {
			l.overdue++
		}
		if err := l.emit(rowOfScheduled(&m)); err != nil {
			return err
		}
		if l.full() {
			break
		}
	}
	return nil
}

func (l *pendingLister) printTransactions(topic string) error {
	for t, err := range l.store.Transactions(l.ctx, topic) {
		if err != nil {
			return err
		}
		row := transactionRow{kindTransaction, t.Name, t.Messages, timetext.Format(t.PreparedAt), timetext.Format(t.Deadline)}
		if err := l.emit(row); err != nil {
			return err
		}
		if l.full() {
			break
		}
	}
	return nil
}

func (l *pendingLister) printRetries(topic string) error {
	for i, err := range l.store.Cursors(l.ctx, "", topic) {
		if err != nil {
			return err
		}
		if i.Attempts == 0 {
			continue
		}
		row := retryRow{kindRetry, i.Group, i.Topic, i.Queue, i.Offset, i.Attempts, timetext.Format(i.RetryAt), i.LastError}
		if err := l.emit(row); err != nil {
			return err
		}
		if l.full() {
			break
		}
	}
	return nil
}
