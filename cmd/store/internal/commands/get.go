package commands

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/admin/ops"
)

var (
	keyFlag       = cmdline.Value("key", "the key or lookup key `K`", parseKey)
	keyBase64Flag = cmdline.Value("key-base64", "the key `K` in base64, in place of --key", parseBase64Key)
	idFlag        = cmdline.Value("id", "the message's `ID`, in place of a topic and a key", cmdline.ParseText)
	latestFlag    = cmdline.Switch("latest", "only the key's current value, which a tombstone ends")
)

var getCommand = &cmdline.Command{
	Name:     "get",
	Summary:  "Find messages by key, lookup key or ID",
	Synopsis: "([--topic T] --key K | --id ID)",
	Details: `Prints the messages that have K as their key or as a lookup key, last appended first, tombstones
included. Without --topic it looks in all topics.

--latest prints the key's current value, which is the last message that has K as its key. It finds
nothing if that message is a tombstone, and takes no filter or limit.

The ID of a scheduled message finds it once it has been released. The exit status is 1 if nothing is
found. The store is opened read-only.

` + timeHelp,
	JSON: messageHelp,
	Examples: []string{
		`store get --dir data --topic orders --key order-1042`,
		`store get --dir data --topic profiles --key alice --latest --json`,
	},
	Flags: []cmdline.Flag{
		topicFlag, keyFlag, keyBase64Flag, queueFlag, latestFlag,
		sinceFlag, untilFlag, tagFlag, limitFlag, idFlag, wideFlag,
	},
	Run: action(runGet),
}

func parseBase64Key(text string) ([]byte, error) {
	key, err := msgjson.DecodeBase64([]byte(text))
	if err != nil {
		return nil, err
	}
	return parseKey(string(key))
}

func runGet(c *call) error {
	byKey := []cmdline.Flag{
		topicFlag, queueFlag, keyFlag, keyBase64Flag, latestFlag, sinceFlag, untilFlag, tagFlag, limitFlag,
	}
	if err := c.Exclude(idFlag, "names one message", byKey...); err != nil {
		return err
	}
	if err := c.Exclude(latestFlag, "is the one current value", sinceFlag, untilFlag, tagFlag, limitFlag); err != nil {
		return err
	}
	if err := c.Exclude(keyBase64Flag, "gives the key", keyFlag); err != nil {
		return err
	}
	filters, err := c.filters()
	if err != nil {
		return err
	}
	if c.Has(idFlag) {
		return c.reading(func(s *braid.Store) error { return getByID(c, s) })
	}
	if !c.Has(keyFlag) && !c.Has(keyBase64Flag) {
		return c.Usagef("get needs --key, or else --id")
	}
	key := keyBase64Flag.Or(c, keyFlag.Of(c))
	if c.Has(limitFlag) && !c.queueOfAnyTopic() {
		filters = append(filters, braid.Limit(limitFlag.Of(c)))
	}
	return c.reading(func(s *braid.Store) error {
		if latestFlag.On(c) {
			return getLatest(c, s, key)
		}
		return getAll(c, s, key, filters)
	})
}

func getByID(c *call, s *braid.Store) error {
	record, err := s.Get(c.Ctx, braid.ID(idFlag.Of(c)))
	if errors.Is(err, braid.ErrInvalid) {
		return exit.Error(exit.Usage, err, `"store read --json" and "store append --ack" print IDs.`)
	}
	if err != nil {
		return err
	}
	return output.PrintAll(c.Console, c.messageLayout(), &record)
}

// queueOfAnyTopic reports whether --queue stands for the queue of that name in every topic. The store has no such
// scope, so the command leaves out the other queues itself.
func (c *call) queueOfAnyTopic() bool { return c.Has(queueFlag) && !c.Has(topicFlag) }

// keyScope returns where the store looks for a key.
func (c *call) keyScope(s *braid.Store) ops.KeyScope {
	if !c.Has(topicFlag) {
		return s.TopicPrefix("")
	}
	return c.subject().Keys(s)
}

// lookup yields the messages with a key or a lookup key in the queues that the flags select, up to --limit.
func (c *call) lookup(s *braid.Store, key []byte, filters []braid.Filter) iter.Seq2[braid.Record, error] {
	return func(yield func(braid.Record, error) bool) {
		left := limitFlag.Or(c, math.MaxInt)
		for record, err := range c.keyScope(s).Lookup(c.Ctx, key, filters...) {
			if err == nil && c.queueOfAnyTopic() && record.Queue != queueFlag.Of(c) {
				continue
			}
			if left == 0 || !yield(record, err) {
				return
			}
			left--
		}
	}
}

// latest returns a key's current value in the queues that the flags select, or nil.
func (c *call) latest(s *braid.Store, key []byte) (*braid.Record, error) {
	if !c.queueOfAnyTopic() {
		latest, err := c.keyScope(s).Latest(c.Ctx, key)
		if err != nil {
			return nil, err
		}
		return latest[0], nil
	}
	for record, err := range c.lookup(s, key, nil) {
		switch {
		case err != nil:
			return nil, err
		case record.Key == nil || !bytes.Equal(record.Key, key): // It has only the lookup key.
		case record.Body == nil:
			return nil, nil
		default:
			return &record, nil
		}
	}
	return nil, nil
}

func getLatest(c *call, s *braid.Store, key []byte) error {
	latest, err := c.latest(s, key)
	switch {
	case err != nil:
		return err
	case latest == nil:
		return nothingFound(c, s, "the key %.80q has no current value", key)
	}
	return output.PrintAll(c.Console, c.messageLayout(), latest)
}

func getAll(c *call, s *braid.Store, key []byte, filters []braid.Filter) error {
	found := false
	err := output.Printing(c.Console, c.messageLayout(), func(p *output.Printer[*braid.Record]) error {
		for record, err := range c.lookup(s, key, filters) {
			if err != nil {
				return err
			}
			found = true
			if err := p.Emit(&record); err != nil {
				return err
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case found:
		return nil
	case len(filters) > 0:
		return nothingFound(c, s, "no message with the key %.80q passes the filters", key)
	}
	return nothingFound(c, s, "no message has the key %.80q", key)
}

func nothingFound(c *call, s *braid.Store, format string, args ...any) error {
	if err := c.warnIfUnknown(s); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s", braid.ErrNotFound, fmt.Sprintf(format, args...))
}
