package commands

import (
	"errors"
	"math"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

var (
	keyPrefixFlag      = cmdline.Value("prefix", "only the keys that start with `P`", parseKey)
	afterKeyFlag       = cmdline.Value("after", "only the keys that sort after `K`, the last of the page before", parseKey)
	afterKeyBase64Flag = cmdline.Value("after-base64", "the key `K` in base64, in place of --after", parseBase64Key)
)

var keysCommand = &cmdline.Command{
	Name:     "keys",
	Summary:  "List the keys of a compacted queue, each with its current value",
	Synopsis: "--topic T --queue Q",
	Details: `Prints the last message of each key, in the order of the keys' bytes, and leaves out the keys whose
last message is a tombstone. The store is opened read-only.

The topic has to be compacted. If the queue has messages from before the topic was compacted, each
run reads the whole log, until "store rebuild" or the application has made the views again.`,
	JSON: messageHelp,
	Examples: []string{
		`store keys --dir data --topic state --queue users`,
		`store keys --dir data --topic state --queue devices --prefix bob/ --limit 50 --json`,
	},
	Flags: []cmdline.Flag{
		topicFlag.Described("the compacted topic `T`"), queueFlag.Described("the queue `Q`"), keyPrefixFlag,
		afterKeyFlag, afterKeyBase64Flag, limitFlag.Described("stop after `N` keys"), wideFlag,
	},
	Run: action(runKeys),
}

func runKeys(c *call) error {
	if err := c.Require(topicFlag, queueFlag); err != nil {
		return err
	}
	if err := c.Exclude(afterKeyBase64Flag, "gives the key", afterKeyFlag); err != nil {
		return err
	}
	return c.reading(func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		return output.Printing(c.Console, c.messageLayout(), func(p *output.Printer[*braid.Record]) error {
			return printKeys(c, s.Queue(topicFlag.Of(c), queueFlag.Of(c)), p)
		})
	})
}

func printKeys(c *call, q *braid.Queue, p *output.Printer[*braid.Record]) error {
	filters := []braid.Filter{
		braid.Prefix(string(keyPrefixFlag.Of(c))),
		braid.AfterKey(afterKeyBase64Flag.Or(c, afterKeyFlag.Of(c))),
		braid.Limit(limitFlag.Or(c, math.MaxInt)),
	}
	for record, err := range q.Keys(c.Ctx, filters...) {
		if errors.Is(err, braid.ErrInvalid) {
			return exit.Error(exit.Usage, err,
				`"store read --latest" prints each key's last message in any topic, and changes nothing.`)
		}
		if err != nil {
			return err
		}
		if err := p.Emit(&record); err != nil {
			return err
		}
	}
	return nil
}
