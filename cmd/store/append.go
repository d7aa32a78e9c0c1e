package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/textinput"
	"github.com/braidlog/braid/internal/limits"
)

var (
	asyncFlag = switchFlag{"async", "acknowledge a message once it survives the death of the process, not a power cut"}
	ackFlag   = switchFlag{"ack", "print a line of JSON for each message as soon as it is acknowledged"}
	rawFlag   = switchFlag{"raw", "take each line as a body, not as JSON"}
)

var appendCommand = &command{
	name:     "append",
	summary:  "Append messages from a file or standard input",
	synopsis: "[FILE]",
	details: `Each message is a JSON object with a body, and perhaps a topic, queue, key, lookup_keys, tag,
headers and time. In a compacted topic it needs a key. The store is made if there is none.

A message with a dedupe_key that its queue has had within dedupe.window.ms is skipped, and one with
a deliver_at joins its queue at that time; "store pending" lists it until then.

A FILE is checked first, and with a bad line nothing of it is stored. From standard input or a
pipe, the messages before a bad line are stored, and the error says how many.`,
	examples: []string{
		`echo '{"key":"m-17","body":"hello"}' | store append --dir data --topic chat --queue alice:bob`,
		`store append --dir data events.jsonl.gz`,
		`tail -f app.log | store append --dir data --topic logs --raw`,
	},
	flags: []flag{
		topicFlag.described("the topic `T` of messages that name none"),
		queueFlag.described("the queue `Q` of messages that name none; without it, 0"),
		asyncFlag, ackFlag, rawFlag,
	},
	maxArgs: 1,
	run:     runAppend,
}

func runAppend(c *call) error {
	if _, err := c.dir(); err != nil {
		return err
	}
	if rawFlag.on(c) && !c.has(topicFlag) {
		return c.usagef("--raw needs --topic, since a raw line cannot name one")
	}
	path := "-"
	if len(c.args) > 0 {
		path = c.args[0]
	}
	return c.withInput(path, func(in input) error {
		return appendWith(c, func(b *batcher) error {
			if in.file != nil {
				return b.addFile(in.file)
			}
			return b.addStream(in.name, in)
		})
	})
}

// addFile checks all of a file before it stores any of it.
func (b *batcher) addFile(f *os.File) error {
	start, err := f.Seek(0, io.SeekCurrent) // not 0 for /dev/stdin on some systems
	if err != nil {
		return err
	}
	if err := b.eachMessage(f.Name(), f, nil, func(*msgjson.Entry) error { return nil }); err != nil {
		return err
	}
	end, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	// What the file has gained since is unchecked, and stays out.
	return b.addStream(f.Name(), io.NewSectionReader(f, start, end-start))
}

// addStream stores messages as they come, up to the first that is bad.
func (b *batcher) addStream(name string, src io.Reader) error {
	return b.eachMessage(name, src, b.flush, b.add)
}

// appendWith stores the messages that fill adds, and says how many.
func appendWith(c *call, fill func(*batcher) error) error {
	b := &batcher{call: c, keyless: map[string]bool{}}
	if dir, _ := c.dir(); holdsLog(dir) {
		// Opening makes nothing here. A locked store is reported without waiting for a first line,
		// and the settings that the input is checked against cannot change.
		if err := b.open(); err != nil {
			return err
		}
	}
	err := b.finish(fill(b))
	if err != nil {
		return stoppedAfter(b.tally, err)
	}
	if !ackFlag.on(c) {
		c.notef("%s.", b.tally)
	}
	return nil
}

// stoppedAfter adds to an error how much of the input is in the store.
func stoppedAfter(done tally, err error) error {
	outcome := "Nothing was stored."
	switch {
	case errors.Is(err, braid.ErrOutcomeUnknown):
		outcome = fmt.Sprintf("%s before that, and perhaps one more batch; read the store before sending more.", done)
	case done != tally{}:
		outcome = fmt.Sprintf("%s before that; send only the rest again.", done)
	case errors.Is(err, braid.ErrInvalid):
		outcome = "Nothing was stored; correct the input and send it again."
	}
	return withOutcome(err, outcome)
}

// eachMessage calls visit with every message of the input, once it is known that the store would
// accept it. It calls beforeWait, unless that is nil, whenever it has to wait for input.
func (b *batcher) eachMessage(name string, src io.Reader, beforeWait func() error, visit func(*msgjson.Entry) error) error {
	ctx, stopReading := context.WithCancel(b.ctx)
	defer stopReading()
	next, err := messagesIn(b.call, newFeed(ctx, src, beforeWait))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	var trial braid.Batch // a refusal would spoil the real one
	for {
		entry, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		trial.Reset()
		if err := entry.AddTo(&trial); err != nil {
			return fmt.Errorf("%s: line %d: %w", name, entry.Line, err)
		}
		if err := b.checkKey(&entry); err != nil {
			return fmt.Errorf("%s: line %d: %w", name, entry.Line, err)
		}
		if err := visit(&entry); err != nil {
			return err
		}
	}
}

// messagesIn returns the function that reads the input's next message, or returns io.EOF.
func messagesIn(c *call, src io.Reader) (next func() (msgjson.Entry, error), err error) {
	defaults := c.messageDefaults()
	if !rawFlag.on(c) {
		text, err := textinput.Decode(src, textinput.Syntax)
		if err != nil {
			return nil, err
		}
		return msgjson.NewReader(text, defaults).Next, nil
	}
	text, err := textinput.Decode(src, textinput.Any)
	if err != nil {
		return nil, err
	}
	lines := textinput.NewLines(text, limits.MessageBytes)
	return func() (msgjson.Entry, error) {
		body, err := lines.Next()
		entry := msgjson.Entry{Topic: defaults.Topic, Queue: defaults.Queue, Line: lines.Number()}
		entry.Body = body
		return entry, err
	}, nil
}
