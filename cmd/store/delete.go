package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/braidlog/braid"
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
--yes elsewhere. Its cursors and scheduled messages go with it. Deleting what is not there is no
error. Offsets are never used again.

No query finds a deleted message, but its bytes stay on the disk until the cleaner reclaims them,
or --erase does. It needs the writer's lock, and never makes a store.`,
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

// A deletion is what was deleted. It never holds a key, which may be what the user is erasing.
type deletion struct {
	Topic     string `json:"topic"`
	Queue     string `json:"queue,omitempty"`
	Messages  int64  `json:"deleted"`
	Queues    int64  `json:"deleted_queues"`
	Settings  int    `json:"reset_settings"`
	Scheduled int64  `json:"deleted_scheduled,omitempty"`
	Cursors   int64  `json:"deleted_cursors,omitempty"`
	Erased    bool   `json:"erased"`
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
	return c.writing(braid.Options{}, func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		if err := remove(c, s); err != nil {
			return err
		}
		return cmp.Or(d.erase(c, s), d.print(c)) // the deletion stands even if the erasure fails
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
			exitUsage, fmt.Errorf("this would delete all of %s, and there is no terminal to ask at", placeName(topicFlag.of(c), queueFlag.of(c))),
			"Nothing was deleted. Add --yes to go ahead.",
		}
	}
	return whole, nil
}

func (d *deletion) deleteSelected(c *call, s *braid.Store) (err error) {
	scope := scopeOf(s, d.Topic, d.Queue)
	switch {
	case c.has(beforeFlag):
		d.Messages, err = trim(c, s.Queue(d.Topic, d.Queue), beforeFlag.of(c))
	case c.has(offsetFlag):
		d.Messages, err = s.Queue(d.Topic, d.Queue).DeleteAt(c.ctx, offsetFlag.of(c))
	case c.has(lookupKeyFlag):
		d.Messages, err = scope.DeleteLookupKey(c.ctx, lookupKeyFlag.of(c))
	default:
		d.Messages, err = scope.DeleteKey(c.ctx, keyBase64Flag.or(c, keyFlag.of(c)))
	}
	return err
}

// trim deletes a queue's messages below an offset, and returns how many.
func trim(c *call, q *braid.Queue, before braid.Offset) (int64, error) {
	was, err := q.Info(c.ctx)
	if err != nil {
		return 0, err
	}
	if err := q.DeleteBefore(c.ctx, before); err != nil {
		return 0, err
	}
	is, err := q.Info(c.ctx)
	return was.Messages - is.Messages, err
}

// deleteWhole asks while it holds the writer's lock, so nothing is added after the user has seen
// the counts.
func (d *deletion) deleteWhole(c *call, s *braid.Store) error {
	count := d.countTopic
	if d.Queue != "" {
		count = d.countQueue
	}
	if err := cmp.Or(count(c, s), d.countDependents(c, s)); err != nil || d.empty() {
		return err
	}
	if !yesFlag.on(c) {
		switch yes, err := c.confirm("Delete " + d.String() + "?"); {
		case err != nil:
			return &failure{exitFailed, err, "Nothing was deleted."}
		case !yes:
			return &failure{exitUsage, errors.New("the deletion was not confirmed"), "Nothing was deleted."}
		}
	}
	if d.Queue != "" {
		return s.Queue(d.Topic, d.Queue).Delete(c.ctx)
	}
	return s.DeleteTopic(c.ctx, d.Topic)
}

func (d *deletion) countQueue(c *call, s *braid.Store) error {
	info, listed, err := findQueue(c.ctx, s, d.Topic, d.Queue)
	if listed {
		d.Queues, d.Messages = 1, info.Messages
	}
	return err
}

func (d *deletion) countTopic(c *call, s *braid.Store) error {
	counts, err := takeCensus(c.ctx, s, d.Topic)
	if err != nil {
		return err
	}
	d.Queues, d.Messages = counts.Queues, counts.Messages
	all, err := s.Settings(c.ctx, d.Topic)
	for _, setting := range all {
		if setting.Source == braid.SourceTopic {
			d.Settings++
		}
	}
	return err
}

// countDependents counts what goes with a queue, and may be there before its first message.
func (d *deletion) countDependents(c *call, s *braid.Store) error {
	for _, err := range scheduledFor(c.ctx, s, d.Topic, d.Queue) {
		if err != nil {
			return err
		}
		d.Scheduled++
	}
	for _, err := range (cursorSelection{Topic: d.Topic, Queue: d.Queue}).in(c.ctx, s) {
		if err != nil {
			return err
		}
		d.Cursors++
	}
	return nil
}

// erase runs even if nothing was deleted now, to finish what an earlier command began.
func (d *deletion) erase(c *call, s *braid.Store) error {
	if !eraseFlag.on(c) {
		return nil
	}
	if err := s.Erase(c.ctx); err != nil {
		status, hint := judge(err)
		hint = "The deletion stands, but its bytes may be on the disk until this command has been run again. " + hint
		return &failure{status, fmt.Errorf("erase: %w", err), strings.TrimSpace(hint)}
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
	place, messages := placeName(d.Topic, d.Queue), counted(d.Messages, "message")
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
		err = c.sayf("Nothing was deleted: nothing matches in %s.", placeName(d.Topic, d.Queue))
	default:
		err = c.sayf("Deleted %s.", d)
	}
	if err == nil && d.Erased {
		err = c.sayf("Erased the bytes of every dead message from the store's files.")
	}
	return err
}
