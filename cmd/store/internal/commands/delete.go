package commands

import (
	"errors"
	"fmt"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/input"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/admin/ops"
)

var (
	beforeFlag    = cmdline.Value("before", "only the queue's messages below the offset `N`", parseOffset)
	offsetFlag    = cmdline.Value("offset", "only the queue's message at the offset `N`", parseOffset)
	lookupKeyFlag = cmdline.Value("lookup-key", "only the messages that carry the lookup key `K`", parseKey)
	eraseFlag     = cmdline.Switch("erase",
		"return once the bytes of all dead messages are in none of the store's files")
	yesFlag = cmdline.Switch("yes", "delete a whole topic or queue without asking")
)

// selectors narrow a deletion to less than a whole topic or queue.
var selectors = []cmdline.Flag{beforeFlag, offsetFlag, keyFlag, keyBase64Flag, lookupKeyFlag}

var deleteCommand = &cmdline.Command{
	Name:     "delete",
	Summary:  "Delete a topic, a queue or some of their messages",
	Synopsis: "--topic T [--queue Q] [--before N | --offset N | --key K | --lookup-key K]",
	Details: `--topic alone deletes the topic's queues, cursors, dedupe keys and settings. With --queue it deletes
that queue and its cursors. Both forms ask first on a terminal, and need --yes elsewhere. The other
flags delete only some messages, and leave no tombstone. --before and --offset need --queue.
Deleting what is not there is no error, and offsets are never used again.

Every form but --before also deletes the dead letters of its messages, which it does not count.
Every form but --before and --offset also reaches scheduled messages and open transactions. In a
compacted topic, --offset and --lookup-key also delete the versions that their messages have
superseded.

No query finds a deleted message, but its bytes stay on the disk until the cleaner reclaims them.
--erase rewrites every segment that holds a dead message of any topic, so give it only with the last
of many deletions. The command never makes a store.

` + changingHelp,
	JSON: `{"topic","queue","deleted","deleted_queues","reset_settings","erased"}, where "deleted" counts
messages. A whole topic or queue adds "deleted_scheduled" and "deleted_cursors", unless they are 0.`,
	Examples: []string{
		`store delete --dir data --topic chat --queue alice:bob --before 1000`,
		`store delete --dir data --topic chat --lookup-key alice --erase`,
		`store delete --dir data --topic scratch --yes`,
	},
	Flags: []cmdline.Flag{
		topicFlag.Described("the topic `T` to delete, or to delete from"), queueFlag, beforeFlag, offsetFlag,
		keyFlag.Described("only the messages with the key `K`"), keyBase64Flag, lookupKeyFlag, eraseFlag, yesFlag,
	},
	Run: action(runDelete),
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
	d := &deletion{Topic: topicFlag.Of(c), Queue: queueFlag.Of(c)}
	remove := d.deleteSelected
	if whole {
		remove = d.deleteWhole
	}
	return c.changing(func(t target) error {
		if err := c.checkExists(t); err != nil {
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
	if err := c.Require(topicFlag); err != nil {
		return false, err
	}
	whole = true
	for i, f := range selectors {
		if err := c.Exclude(f, "says which messages to delete", selectors[i+1:]...); err != nil {
			return false, err
		}
		whole = whole && !c.Has(f)
	}
	switch {
	case (c.Has(beforeFlag) || c.Has(offsetFlag)) && !c.Has(queueFlag):
		return false, c.Usagef("--before and --offset need --queue, since each queue has offsets of its own")
	case whole && !yesFlag.On(c) && !output.IsTerminal(c.In):
		return false, exit.Error(
			exit.Usage, fmt.Errorf("this would delete all of %s, and there is no terminal to ask at", c.subject()),
			"Nothing was deleted. Add --yes to go ahead.",
		)
	}
	return whole, nil
}

func (d *deletion) deleteSelected(c *call, t target) (err error) {
	op := ops.DeleteMessages{Subject: c.subject()}
	switch {
	case c.Has(beforeFlag):
		op.Selector = ops.Before
		op.Offset = beforeFlag.Of(c)
	case c.Has(offsetFlag):
		op.Selector = ops.AtOffset
		op.Offset = offsetFlag.Of(c)
	case c.Has(lookupKeyFlag):
		op.Selector = ops.ByLookupKey
		op.Key = lookupKeyFlag.Of(c)
	default:
		op.Selector = ops.ByKey
		op.Key = keyBase64Flag.Or(c, keyFlag.Of(c))
	}
	d.Deletion, err = perform(c, t, op)
	return err
}

// deleteWhole counts once for the question and again for the report, since a running application
// may add to the place while the user thinks.
func (d *deletion) deleteWhole(c *call, t target) (err error) {
	if !yesFlag.On(c) {
		if d.Deletion, err = perform(c, t, ops.DeleteWhole{Subject: c.subject(), DryRun: true}); err != nil {
			return err
		}
		question := "Delete " + d.String() + "?"
		if d.empty() {
			question = fmt.Sprintf(
				"Nothing is in %s. Delete what open transactions and dead-letter topics may hold of it?", c.subject())
		}
		switch yes, err := input.Confirm(c.Ctx, c.Console, question); {
		case err != nil:
			return exit.Error(exit.Failed, err, "Nothing was deleted.")
		case !yes:
			return exit.Error(exit.Usage, errors.New("the deletion was not confirmed"), "Nothing was deleted.")
		}
	}
	d.Deletion, err = perform(c, t, ops.DeleteWhole{Subject: c.subject()})
	return err
}

// erase runs even if nothing was deleted now, to finish what an earlier command began.
func (d *deletion) erase(c *call, t target) error {
	if !eraseFlag.On(c) {
		return nil
	}
	if _, err := perform(c, t, ops.Erase{}); err != nil {
		return exit.WithOutcome(fmt.Errorf("erase: %w", err),
			"The deletion stands, but its bytes may be on the disk until this command has been run again.")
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
	place := ops.Subject{Topic: d.Topic, Queue: d.Queue}.String()
	messages := output.Counted(d.Messages, "message")
	if !d.whole() {
		return messages + " from " + place
	}
	if d.Queue == "" {
		messages += " in " + output.Counted(d.Queues, "queue")
	}
	parts := []string{messages}
	add := func(n int64, noun string) {
		if n > 0 {
			parts = append(parts, output.Counted(n, noun))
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
	case c.JSON:
		return c.JSONLines().Encode(d)
	case d.empty():
		err = c.Sayf("Nothing was deleted from %s: no message there matches.", c.subject())
	default:
		err = c.Sayf("Deleted %s.", d)
	}
	if err != nil {
		return err
	}
	if d.Erased {
		return c.Sayf("Erased the bytes of every dead message from the store's files.")
	}
	return nil
}
