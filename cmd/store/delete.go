package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
)

var (
	beforeFlag    = valueFlag[braid.Offset]{"before", "only the queue's messages below the offset `N`", parseOffset}
	offsetFlag    = valueFlag[braid.Offset]{"offset", "only the queue's message at the offset `N`", parseOffset}
	lookupKeyFlag = valueFlag[[]byte]{"lookup-key", "only the messages that carry the lookup key `K`", parseKey}
	eraseFlag     = switchFlag{"erase", "return once the bytes of all dead messages are in none of the store's files"}
	yesFlag       = switchFlag{"yes", "delete a whole topic or queue without asking"}
)

// selectors narrow a deletion to less than a whole topic or queue.
var selectors = []flag{beforeFlag, offsetFlag, keyFlag, keyBase64Flag, lookupKeyFlag}

var deleteCommand = &command{
	name:     "delete",
	summary:  "Delete a topic, a queue or some of their messages",
	synopsis: "--topic T [--queue Q] [--before N | --offset N | --key K | --lookup-key K]",
	details: `Deleting a whole topic, with its settings, or a whole queue asks first on a terminal, and needs
--yes elsewhere. Its cursors go with it, and a topic's dedupe keys. Deleting what is not there is no
error. Offsets are never used again.

Except with --before, the dead letters of what is deleted go too, and are not counted. All but --before
and --offset also reach scheduled messages and open transactions.

No query finds a deleted message, but its bytes stay on the disk until the cleaner reclaims them,
or --erase does. It never makes a store.

` + changingHelp,
	examples: []string{
		`store delete --dir data --topic chat --queue alice:bob --before 1000`,
		`store delete --dir data --topic chat --lookup-key alice --erase`,
		`store delete --dir data --topic scratch --yes`,
	},
	flags: []flag{
		topicFlag.described("the topic `T` to delete, or to delete from"), queueFlag, beforeFlag, offsetFlag,
		keyFlag.described("only the messages with the key `K`"), keyBase64Flag, lookupKeyFlag, eraseFlag, yesFlag,
	},
	run: runDelete,
}

// A deletion is the command's report.
type deletion struct {
	Topic string `json:"topic"`
	Queue string `json:"queue,omitempty"`
	ops.Deletion
	Erased bool `json:"erased"`
}

func runDelete(c *call) error {
	whole, err := checkDelete(c)
	if err != nil {
		return err
	}
	d := &deletion{Topic: topicFlag.of(c), Queue: queueFlag.of(c)}
	remove := d.deleteSelected
	if whole {
		remove = d.deleteWhole
	}
	return c.changing(func(t target) error {
		if err := c.checkPlace(t); err != nil {
			return err
		}
		if err := remove(c, t); err != nil {
			return err
		}
		eraseErr := d.erase(c, t)
		printErr := d.print(c) // the deletion stands even if the erasure has failed
		if eraseErr != nil {
			return eraseErr
		}
		return printErr
	})
}

// checkDelete checks the command line, and reports whether it names a whole topic or queue.
func checkDelete(c *call) (whole bool, _ error) {
	if err := c.require(topicFlag); err != nil {
		return false, err
	}
	whole = true
	for i, f := range selectors {
		if err := c.exclude(f, "says which messages to delete", selectors[i+1:]...); err != nil {
			return false, err
		}
		whole = whole && !c.has(f)
	}
	switch {
	case (c.has(beforeFlag) || c.has(offsetFlag)) && !c.has(queueFlag):
		return false, c.usagef("--before and --offset need --queue, since each queue has offsets of its own")
	case whole && !yesFlag.on(c) && !isTerminal(c.in):
		return false, &failure{
			exitUsage, fmt.Errorf("this would delete all of %s, and there is no terminal to ask at", c.place()),
			"Nothing was deleted. Add --yes to go ahead.",
		}
	}
	return whole, nil
}

func (d *deletion) deleteSelected(c *call, t target) (err error) {
	op := ops.DeleteMessages{Place: c.place()}
	switch {
	case c.has(beforeFlag):
		op.Selector, op.Offset = ops.Before, beforeFlag.of(c)
	case c.has(offsetFlag):
		op.Selector, op.Offset = ops.AtOffset, offsetFlag.of(c)
	case c.has(lookupKeyFlag):
		op.Selector, op.Key = ops.ByLookupKey, lookupKeyFlag.of(c)
	default:
		op.Selector, op.Key = ops.ByKey, keyBase64Flag.or(c, keyFlag.of(c))
	}
	d.Deletion, err = perform(c, t, op)
	return err
}

// deleteWhole counts once for the question and again for the report, since a running application
// may add to the place while the user thinks.
func (d *deletion) deleteWhole(c *call, t target) (err error) {
	if !yesFlag.on(c) {
		if d.Deletion, err = perform(c, t, ops.DeletePlace{Place: c.place(), DryRun: true}); err != nil {
			return err
		}
		question := "Delete " + d.String() + "?"
		if d.empty() {
			question = fmt.Sprintf("Nothing is in %s. Delete what open transactions and dead-letter topics may hold of it?", c.place())
		}
		switch yes, err := c.confirm(question); {
		case err != nil:
			return &failure{exitFailed, err, "Nothing was deleted."}
		case !yes:
			return &failure{exitUsage, errors.New("the deletion was not confirmed"), "Nothing was deleted."}
		}
	}
	d.Deletion, err = perform(c, t, ops.DeletePlace{Place: c.place()})
	return err
}

// erase runs even if nothing was deleted now, to finish what an earlier command began.
func (d *deletion) erase(c *call, t target) error {
	if !eraseFlag.on(c) {
		return nil
	}
	if _, err := perform(c, t, ops.Erase{}); err != nil {
		return withOutcome(fmt.Errorf("erase: %w", err), "The deletion stands, but its bytes may be on the disk until this command has been run again.")
	}
	d.Erased = true
	return nil
}

func (d *deletion) empty() bool { return d.Messages == 0 && !d.whole() }

// whole reports whether more goes than messages from their queues.
func (d *deletion) whole() bool {
	return d.Queues > 0 || d.Settings > 0 || d.Scheduled > 0 || d.Cursors > 0
}

// String names what goes, to follow "Delete".
func (d *deletion) String() string {
	place, messages := ops.Place{Topic: d.Topic, Queue: d.Queue}.String(), counted(d.Messages, "message")
	if !d.whole() {
		return messages + " from " + place
	}
	if d.Queue == "" {
		messages += " in " + counted(d.Queues, "queue")
	}
	parts := []string{messages}
	add := func(n int64, noun string) {
		if n > 0 {
			parts = append(parts, counted(n, noun))
		}
	}
	add(d.Scheduled, "scheduled message")
	add(d.Cursors, "cursor")
	add(int64(d.Settings), "setting")
	if last := len(parts) - 1; last > 0 {
		return fmt.Sprintf("%s, with %s and %s", place, strings.Join(parts[:last], ", "), parts[last])
	}
	return place + ", with " + messages
}

func (d *deletion) print(c *call) (err error) {
	switch {
	case jsonFlag.on(c):
		return c.jsonLines().Encode(d)
	case d.empty():
		err = c.sayf("Nothing was deleted from %s: no message there matches.", c.place())
	default:
		err = c.sayf("Deleted %s.", d)
	}
	if err != nil {
		return err
	}
	if d.Erased {
		return c.sayf("Erased the bytes of every dead message from the store's files.")
	}
	return nil
}
