package main

import (
	"errors"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
)

// openingHelp is for the details of the commands that end something pending.
const openingHelp = changingHelp + `
Opening the store first releases the messages that are due, and aborts the transactions that are
past their deadlines, except those that the application is to decide.`

var pendingCancelCommand = &command{
	name:     "cancel",
	summary:  "Take back a scheduled message",
	synopsis: "--id ID",
	details:  "The exit status is 1 if the message has been released or cancelled.\n\n" + openingHelp,
	examples: []string{`store pending cancel --dir data --id AgDAxJ9Tn8cYAGNoYXQAMA`},
	flags:    []flag{idFlag.described(`the message's ` + "`ID`" + `, from "store pending" or "store append --ack"`)},
	run:      runPendingCancel,
}

var pendingCommitCommand = &command{
	name:     "commit",
	summary:  "Commit an open transaction",
	synopsis: "NAME",
	details:  "Stores the transaction's batch, and prints where its messages went. Repeating it is harmless.\n\n" + openingHelp,
	examples: []string{`store pending commit --dir data order-1042`},
	maxArgs:  1,
	run:      runPendingCommit,
}

var pendingAbortCommand = &command{
	name:     "abort",
	summary:  "Abort an open transaction",
	synopsis: "NAME",
	details:  "Ends the transaction without its batch. Repeating it is harmless.\n\n" + openingHelp,
	examples: []string{`store pending abort --dir data order-1042`},
	maxArgs:  1,
	run:      runPendingAbort,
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

var ackLayout = layout[commitAck]{
	header: []string{"TOPIC", "QUEUE", "OFFSET", "ID"},
	cells: func(a commitAck) []string {
		if a.Deleted {
			return []string{"-", "-", "-", "(deleted)"}
		}
		return []string{a.Topic, a.Queue, optionalCell(a.Offset), string(a.ID)}
	},
}

func runPendingCancel(c *call) error {
	if err := c.require(idFlag); err != nil {
		return err
	}
	id := braid.ID(idFlag.of(c))
	if _, err := endPending(c, ops.Cancel{ID: []byte(id)}); err != nil {
		return err
	}
	if jsonFlag.on(c) {
		return c.jsonLines().Encode(ending{ID: id, Outcome: "cancelled"})
	}
	return c.sayf("Cancelled the scheduled message %s.", id)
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
	if jsonFlag.on(c) {
		return c.jsonLines().Encode(ending{Name: name, Outcome: "committed", Receipts: acks})
	}
	if err := printAll(c, ackLayout, acks...); err != nil {
		return err
	}
	if deleted > 0 {
		return c.sayf("Transaction %q is committed. %s; %s had been deleted.", name, done, counted(deleted, "message"))
	}
	return c.sayf("Transaction %q is committed. %s.", name, done)
}

func runPendingAbort(c *call) error {
	name, err := transactionName(c)
	if err != nil {
		return err
	}
	if _, err := endPending(c, ops.Abort{Name: name}); err != nil {
		return err
	}
	if jsonFlag.on(c) {
		return c.jsonLines().Encode(ending{Name: name, Outcome: "aborted"})
	}
	return c.sayf("Transaction %q is aborted.", name)
}

func transactionName(c *call) (string, error) {
	if len(c.args) == 0 {
		return "", c.usagef("the transaction's NAME is missing")
	}
	name, err := parseName("transaction")(c.args[0])
	if err != nil {
		return "", c.usagef("%s", describe(err))
	}
	return name, nil
}

func endPending[R any](c *call, op ops.Op[R]) (result R, err error) {
	err = c.changing(func(t target) (err error) {
		result, err = perform(c, t, op)
		if errors.Is(err, braid.ErrNotFound) || errors.Is(err, braid.ErrInvalid) || errors.Is(err, braid.ErrConflict) {
			status, _ := judge(err)
			return &failure{status, err, `"store pending" lists what can still be ended.`}
		}
		return err
	})
	return result, err
}
