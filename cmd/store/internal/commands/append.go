package commands

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/input"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/textinput"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/limits"
)

var (
	asyncFlag = cmdline.Switch("async",
		"acknowledge a message once it survives the death of the process, not a power cut")
	ackFlag = cmdline.Switch("ack", "print a line of JSON for each message as soon as it is acknowledged")
	rawFlag = cmdline.Switch("raw", "take each line as a body, not as JSON")

	expiresInFlag = cmdline.Value("expires-in",
		"make messages without an expires_at disappear after the span `D`, such as 30s, 2h or 7d", parseLifetime)
)

// parseLifetime refuses zero, which other programs take for "never".
func parseLifetime(text string) (time.Duration, error) {
	lifetime, err := timetext.ParseSpan(text)
	if err == nil && lifetime == 0 {
		return 0, errors.New("the messages would expire at once; leave the flag out to keep them")
	}
	return lifetime, err
}

var appendCommand = &cmdline.Command{
	Name:     "append",
	Summary:  "Append messages from a file or standard input",
	Synopsis: "[FILE]",
	Details: `Appends messages from FILE or, if FILE is absent or -, from standard input. It makes the store if
there is none. A message is a JSON object with these fields, of which only body is required:

  body         a string; null for a tombstone; any other value is stored as compact JSON
  topic, queue, tag, key
               each a string or a whole number; a message for a compacted topic needs a key
  lookup_keys  a list of keys, or one key
  headers      a list of {"key","value"}, in which names may repeat, or an object
  time         the message's own time; without it, the time at which the message is stored
  expires_at   when the message disappears: after deliver_at, and in the years 1971 to 2261
  deliver_at   when the message joins its queue; "store pending" lists it until then
  dedupe_key   skips the message if its queue has had this key within dedupe.window.ms

Bytes that are not UTF-8 go in key_base64, lookup_keys_base64, body_base64 or a header's
value_base64. The fields offset, next_offset, id and stored_at are ignored, so the output of "store
read --json" is valid input. An unknown or repeated field is refused, as is a message of more than
16 MiB. --expires-in counts from when a line is read, or from a later deliver_at.

The input may be gzipped, and may be UTF-16 with a byte-order mark. Objects may be pretty-printed or
in an array, with commas and comments (# or //) between them. Field names may be in another case,
such as lookupKeys. With --raw, each line without its LF or CRLF is a body, and --topic is required.

A regular FILE is checked first, so a bad line stores nothing. From standard input or a pipe, the
messages before a bad line are stored. The same holds after an interrupt or a full disk, and the
error says how many were stored. Lines that are already waiting share one sync. All messages are
durable when the command ends, even with --async.

` + changingHelp,
	JSON: `--ack prints {"topic","queue","offset","id"} for each message, in input order. A duplicate gets the
first message's line, with "duplicate":true. A scheduled message has a null offset, and an ID for
"store pending cancel".`,
	Examples: []string{
		`echo '{"key":"m-17","body":"hello"}' | store append --dir data --topic chat --queue alice:bob`,
		`store append --dir data events.jsonl.gz`,
		`tail -f app.log | store append --dir data --topic logs --raw`,
	},
	Flags: []cmdline.Flag{
		topicFlag.Described("the topic `T` of messages that name none"),
		queueFlag.Described("the queue `Q` of messages that name none; without it, 0"),
		asyncFlag, ackFlag, rawFlag, expiresInFlag,
	},
	MaxArgs: 1,
	Run:     action(runAppend),
}

func runAppend(c *call) error {
	if _, err := c.dir(); err != nil {
		return err
	}
	if rawFlag.On(c) && !c.Has(topicFlag) {
		return c.Usagef("--raw needs --topic, since a raw line cannot name one")
	}
	path := "-"
	if len(c.Args) > 0 {
		path = c.Args[0]
	}
	return input.With(c.Ctx, c.Console, path, func(in input.Source) error {
		return appendWith(c, func(b *batcher) error {
			if in.File != nil {
				return b.addFile(in.File)
			}
			return b.addStream(in.Name, in)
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
		// and the input is checked against the store's settings.
		if err := b.open(); err != nil {
			return err
		}
	}
	err := b.finish(fill(b))
	if err != nil {
		return stoppedAfter(b.tally, err)
	}
	if !ackFlag.On(c) {
		c.Notef("%s.", b.tally)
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
	return exit.WithOutcome(err, outcome)
}

// eachMessage calls visit with every message of the input, once it is known that the store would
// accept it. It calls beforeWait, unless that is nil, whenever it has to wait for input.
func (b *batcher) eachMessage(
	name string, src io.Reader, beforeWait func() error, visit func(*msgjson.Entry) error,
) error {
	ctx, stopReading := context.WithCancel(b.Ctx)
	defer stopReading()
	next, err := messagesIn(b.call, input.NewFeed(ctx, src, beforeWait))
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
		b.fillExpiry(&entry)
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

// fillExpiry applies --expires-in. The span starts now, or when a scheduled message is due.
func (b *batcher) fillExpiry(e *msgjson.Entry) {
	if !b.Has(expiresInFlag) || !e.ExpiresAt.IsZero() {
		return
	}
	start := time.Now()
	if e.DeliverAt.After(start) {
		start = e.DeliverAt
	}
	e.ExpiresAt = start.Add(expiresInFlag.Of(b.call))
}

// messagesIn returns the function that reads the input's next message, or returns io.EOF.
func messagesIn(c *call, src io.Reader) (next func() (msgjson.Entry, error), err error) {
	defaults := c.messageDefaults()
	if !rawFlag.On(c) {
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

// A batch never spans segments, so it stays well below the smallest segment's 1 MiB. A message that
// is larger than this goes alone.
const (
	batchMessages = ops.MaxAppendMessages
	batchBytes    = 256 << 10
)

// A batcher lets the messages that are at hand share one write and one sync. It opens the store no
// sooner than it must, so that input that is bad from its first line makes none.
type batcher struct {
	*call
	out   appender // nil until the store is open
	count int      // of the messages that out has yet to write
	bytes int      // in those, roughly
	tally tally    // of the messages that were acknowledged
	err   error    // the first failure to store or to acknowledge

	keyless map[string]bool // topics that are known to take a message with no key
}

func (b *batcher) open() (err error) {
	if b.out == nil {
		b.out, err = b.openAppender()
	}
	return err
}

// checkKey refuses a message with no key for a compacted topic. The store would too, but only with
// its whole batch, and could not name the line.
func (b *batcher) checkKey(e *msgjson.Entry) error {
	if e.Key != nil || b.out == nil || b.keyless[e.Topic] { // a store yet to be made compacts nothing
		return nil
	}
	needsKeys, err := perform(b.call, b.out.target(), ops.NeedsKeys{Topic: e.Topic})
	if err != nil {
		return err
	}
	if needsKeys {
		return errs.Invalidf("the message has no key, and needs one since topic %q is compacted", e.Topic)
	}
	b.keyless[e.Topic] = true
	return nil
}

// add takes a message that the store would accept.
func (b *batcher) add(e *msgjson.Entry) error {
	size := sizeOf(e)
	if b.count == batchMessages || b.bytes+size > batchBytes {
		if err := b.flush(); err != nil {
			return err
		}
	}
	if b.err = b.open(); b.err != nil {
		return b.err
	}
	b.count++
	b.bytes += size
	return b.out.add(e)
}

// sizeOf estimates the room that a message takes in the log, or in a request through the admin socket.
func sizeOf(e *msgjson.Entry) int {
	const perMessage, perItem = 32, 4
	size := perMessage + len(e.Topic) + len(e.Queue) + len(e.Key) + len(e.Tag) + len(e.Body)
	if e.DedupeKey != "" {
		size += 2 * (perMessage + len(e.Topic) + len(e.Queue)) // its receipt is a record too
		size += len(e.DedupeKey)
	}
	for _, key := range e.LookupKeys {
		size += perItem + len(key)
	}
	for _, h := range e.Headers {
		size += perItem + len(h.Key) + len(h.Value)
	}
	return size
}

// flush stores and acknowledges the messages that have been added.
func (b *batcher) flush() error {
	if b.err == nil && b.count > 0 {
		b.err = b.write()
	}
	return b.err
}

func (b *batcher) write() error {
	receipts, err := b.out.write()
	if err != nil {
		return err
	}
	b.count = 0
	b.bytes = 0
	b.tally.add(receipts)
	if !ackFlag.On(b.call) {
		return nil
	}
	if err := b.acknowledge(receipts); err != nil {
		return fmt.Errorf("print acknowledgements: %w", err)
	}
	return nil
}

func (b *batcher) acknowledge(receipts []braid.Receipt) error {
	lines := b.JSONLines()
	for _, r := range receipts {
		if err := lines.Encode(ackOf(r)); err != nil {
			return err
		}
	}
	return b.Out.Flush()
}

// finish stores what is left once the input has ended with inputErr, and closes the store.
func (b *batcher) finish(inputErr error) error {
	err := b.flush() // its failure came first in the input's order, or is what stopped the reading
	if err == nil {
		err = inputErr
	}
	if err == nil {
		err = b.open() // empty input makes a store too
	}
	if b.out == nil {
		return err
	}
	return b.out.finish(err)
}
