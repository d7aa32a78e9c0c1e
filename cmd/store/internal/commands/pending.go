package commands

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/internal/admin/ops"
)

// A pendingKind says what waits.
type pendingKind string

const (
	kindScheduled   pendingKind = "scheduled"
	kindTransaction pendingKind = "transaction"
	kindRetry       pendingKind = "retry"
)

var kindFlag = cmdline.Value("kind", "only the rows of one `KIND`: scheduled, transaction or retry", parseKind)

func parseKind(text string) (pendingKind, error) {
	if !slices.Contains([]pendingKind{kindScheduled, kindTransaction, kindRetry}, pendingKind(text)) {
		return "", errors.New("it must be scheduled, transaction or retry")
	}
	return pendingKind(text), nil
}

var pendingCommand = &cmdline.Command{
	Name:     "pending",
	Summary:  "List scheduled messages, open transactions and retries, and end them",
	Synopsis: "[cancel | commit | abort]",
	Details: `Prints scheduled messages in the order of their release, then open transactions in the order of
their deadlines, then the messages on which a group's handler has failed, with the last error.
--topic keeps the transactions that hold something for the topic.

The store is opened read-only, so nothing is released. A message stays scheduled past its time until
a process opens the store to write.`,
	JSON: `Each line has a "kind", and the fields of that kind:
  scheduled    "deliver_at" and a message's fields, without "offset"; "time" only if one was given
  transaction  "name", "messages", "prepared_at", "deadline"
  retry        "group", "topic", "queue", "offset", "attempts", "retry_at", "last_error"`,
	Examples:    []string{`store pending --dir data`, `store pending --dir data --topic orders --kind retry --json`},
	Flags:       []cmdline.Flag{topicFlag, kindFlag, limitFlag.Described("stop after `N` rows in all")},
	Subcommands: []*cmdline.Command{pendingCancelCommand, pendingCommitCommand, pendingAbortCommand},
	Run:         action(runPending),
}

// A pendingRow has fields of its own in JSON, and shares a table with the other kinds.
type pendingRow interface{ cells() []string }

var pendingLayout = output.Layout[pendingRow]{
	Header: []string{"KIND", "TOPIC", "QUEUE", "DUE", "ID, NAME OR GROUP", "DETAIL"},
	Cells:  pendingRow.cells,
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
	return scheduledRow{
		Kind: kindScheduled, Object: o, Time: output.OptionalTime(m.Time), DeliverAt: timetext.Format(m.DeliverAt),
		body: m.Body,
	}
}

func (r scheduledRow) cells() []string {
	return []string{
		string(r.Kind), r.Topic, r.Queue, r.DeliverAt, string(r.ID), output.BytesCell(r.body, output.TombstoneCell),
	}
}

type transactionRow struct {
	Kind       pendingKind `json:"kind"`
	Name       string      `json:"name"`
	Messages   int64       `json:"messages"`
	PreparedAt string      `json:"prepared_at"`
	Deadline   string      `json:"deadline"`
}

func (r transactionRow) cells() []string {
	return []string{
		string(r.Kind), output.AbsentCell, output.AbsentCell, r.Deadline, r.Name,
		output.Counted(r.Messages, "message") + ", prepared at " + r.PreparedAt,
	}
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
	detail := fmt.Sprintf("offset %d, %s: %s", r.Offset, output.Counted(r.Attempts, "failed attempt"), r.LastError)
	return []string{string(r.Kind), r.Topic, r.Queue, r.RetryAt, r.Group, detail}
}

// A pendingLister prints the rows that a call selects.
type pendingLister struct {
	*call
	store   *braid.Store
	printer *output.Printer[pendingRow]
	rows    int
	overdue int // scheduled messages among them
}

func runPending(c *call) error {
	return c.reading(func(s *braid.Store) error {
		l := &pendingLister{call: c, store: s}
		err := output.Printing(c.Console, pendingLayout, l.printAll)
		switch {
		case err == nil && l.rows == 0 && !c.Has(kindFlag) && !c.Has(limitFlag):
			return c.warnIfUnknown(s)
		case err == nil && l.overdue > 0:
			who := `a process that has the store open to write releases them, such as "store consume"`
			if dir, _ := c.dir(); isNode(dir) {
				who = "the cluster's leader releases them"
			}
			c.Notef("Overdue: %s. Only %s.", output.Counted(l.overdue, "scheduled message"), who)
		}
		return err
	})
}

func (l *pendingLister) printAll(p *output.Printer[pendingRow]) error {
	l.printer = p
	for _, section := range []struct {
		kind  pendingKind
		print func(topic string) error
	}{
		{kindScheduled, l.printScheduled},
		{kindTransaction, l.printTransactions},
		{kindRetry, l.printRetries},
	} {
		if kindFlag.Or(l.call, section.kind) != section.kind || l.full() {
			continue
		}
		if err := section.print(topicFlag.Of(l.call)); err != nil {
			return err
		}
	}
	return nil
}

func (l *pendingLister) full() bool { return l.rows == limitFlag.Or(l.call, math.MaxInt) }

func (l *pendingLister) emit(row pendingRow) error {
	l.rows++
	return l.printer.Emit(row)
}

func (l *pendingLister) printScheduled(topic string) error {
	now := time.Now()
	for m, err := range l.store.Scheduled(l.Ctx, topic) {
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
	for t, err := range l.store.Transactions(l.Ctx, topic) {
		if err != nil {
			return err
		}
		row := transactionRow{
			kindTransaction, t.Name, t.Messages, timetext.Format(t.PreparedAt), timetext.Format(t.Deadline),
		}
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
	for i, err := range l.store.Cursors(l.Ctx, "", topic) {
		if err != nil {
			return err
		}
		if i.Attempts == 0 {
			continue
		}
		row := retryRow{
			kindRetry, i.Group, i.Topic, i.Queue, i.Offset, i.Attempts, timetext.Format(i.RetryAt), i.LastError,
		}
		if err := l.emit(row); err != nil {
			return err
		}
		if l.full() {
			break
		}
	}
	return nil
}

// openingHelp is for the details of the commands that end something pending.
const openingHelp = changingHelp + `
Opening the store first releases the messages that are due, and aborts the transactions that are
past their deadlines, except those that the application is to decide.`

var pendingCancelCommand = &cmdline.Command{
	Name:     "cancel",
	Summary:  "Take back a scheduled message",
	Synopsis: "--id ID",
	Details:  "The exit status is 1 if the message has been released or cancelled.\n\n" + openingHelp,
	JSON:     `{"id","outcome"}`,
	Examples: []string{`store pending cancel --dir data --id AgDAxJ9Tn8cYAGNoYXQAMA`},
	Flags:    []cmdline.Flag{idFlag.Described(`the message's ` + "`ID`" + `, from "store pending" or "store append --ack"`)},
	Run:      action(runPendingCancel),
}

var pendingCommitCommand = &cmdline.Command{
	Name:     "commit",
	Summary:  "Commit an open transaction",
	Synopsis: "NAME",
	Details: `Stores the transaction's batch, and prints where its messages went. Within dedupe.window.ms, a
repeat prints the same receipts as duplicates. The exit status is 1 for an unknown name, and 4 if
the transaction was aborted or has timed out.

` + openingHelp,
	JSON: `{"name","outcome","receipts"}, where a receipt is what "store append --ack" prints. A message that
was deleted while the transaction was open has "deleted":true and a null offset.`,
	Examples: []string{`store pending commit --dir data order-1042`},
	MaxArgs:  1,
	Run:      action(runPendingCommit),
}

var pendingAbortCommand = &cmdline.Command{
	Name:     "abort",
	Summary:  "Abort an open transaction",
	Synopsis: "NAME",
	Details: `Ends the transaction without its batch. Repeating it is harmless. The exit status is 1 for an
unknown name, and 4 if the transaction was committed.

` + openingHelp,
	JSON:     `{"name","outcome"}`,
	Examples: []string{`store pending abort --dir data order-1042`},
	MaxArgs:  1,
	Run:      action(runPendingAbort),
}

// An ending is what has become of a scheduled message or a transaction.
type ending struct {
	ID       braid.ID    `json:"id,omitempty"`
	Name     string      `json:"name,omitempty"`
	Outcome  string      `json:"outcome"`
	Receipts []commitAck `json:"receipts,omitzero"`
}

// A commitAck is the receipt of a transaction's message, which may have been deleted.
type commitAck struct {
	ack
	Deleted bool `json:"deleted,omitempty"`
}

var ackLayout = output.Layout[commitAck]{
	Header: []string{"TOPIC", "QUEUE", "OFFSET", "ID"},
	Cells: func(a commitAck) []string {
		if a.Deleted {
			return []string{"-", "-", "-", "(deleted)"}
		}
		return []string{a.Topic, a.Queue, output.OptionalCell(a.Offset), string(a.ID)}
	},
}

func runPendingCancel(c *call) error {
	if err := c.Require(idFlag); err != nil {
		return err
	}
	id := braid.ID(idFlag.Of(c))
	if _, err := endPending(c, ops.Cancel{ID: []byte(id)}); err != nil {
		return err
	}
	if c.JSON {
		return c.JSONLines().Encode(ending{ID: id, Outcome: "cancelled"})
	}
	return c.Sayf("Cancelled the scheduled message %s.", id)
}

func runPendingCommit(c *call) error {
	name, err := transactionName(c)
	if err != nil {
		return err
	}
	receipts, err := endPending(c, ops.Commit{Name: name})
	if err != nil {
		return err
	}
	var done tally
	var deleted int64
	acks := make([]commitAck, len(receipts))
	for i, r := range receipts {
		acks[i] = commitAck{ack{r.Topic, r.Queue, knownOffset(r.Offset), r.ID, r.Duplicate}, r.Deleted}
		if r.Deleted {
			deleted++
		} else {
			done.addOne(r.Offset, r.Duplicate)
		}
	}
	if c.JSON {
		return c.JSONLines().Encode(ending{Name: name, Outcome: "committed", Receipts: acks})
	}
	if err := output.PrintAll(c.Console, ackLayout, acks...); err != nil {
		return err
	}
	if deleted > 0 {
		return c.Sayf("Transaction %q is committed. %s; %s had been deleted.", name, done,
			output.Counted(deleted, "message"))
	}
	return c.Sayf("Transaction %q is committed. %s.", name, done)
}

func runPendingAbort(c *call) error {
	name, err := transactionName(c)
	if err != nil {
		return err
	}
	if _, err := endPending(c, ops.Abort{Name: name}); err != nil {
		return err
	}
	if c.JSON {
		return c.JSONLines().Encode(ending{Name: name, Outcome: "aborted"})
	}
	return c.Sayf("Transaction %q is aborted.", name)
}

func transactionName(c *call) (string, error) {
	if len(c.Args) == 0 {
		return "", c.Usagef("the transaction's NAME is missing")
	}
	name, err := parseName("transaction")(c.Args[0])
	if err != nil {
		return "", c.Usagef("%s", exit.Describe(err))
	}
	return name, nil
}

func endPending[R any](c *call, op ops.Op[R]) (result R, err error) {
	err = c.changing(func(t target) (err error) {
		result, err = perform(c, t, op)
		if errors.Is(err, braid.ErrNotFound) || errors.Is(err, braid.ErrInvalid) || errors.Is(err, braid.ErrConflict) {
			status, _ := exit.Classify(err)
			return exit.Error(status, err, `"store pending" lists what can still be ended.`)
		}
		return err
	})
	return result, err
}
