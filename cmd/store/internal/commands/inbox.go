package commands

import (
	"errors"
	"math"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

var inboxCommand = &cmdline.Command{
	Name:     "inbox",
	Summary:  "List a user's conversations, the most recent first",
	Synopsis: "--group G --topic T",
	Details: `A user's conversations are the queues of the topic in which the user's group has a cursor. Prints
each conversation with its last message, and the number of messages from the cursor on. --tag and
--without-tag say which messages count for both.

If --limit leaves conversations out, a token for the next page goes to standard error. The store is
opened read-only.`,
	JSON: `{"topic","queue","unread","last"} for each conversation. "last" is a message as "store read" prints
it, or null. The last line also has the "token" for the next page, if there is one.`,
	Examples: []string{
		`store inbox --dir data --group bob --topic chat`,
		`store inbox --dir data --group bob --topic chat --without-tag reaction --limit 20 --json`,
	},
	Flags: []cmdline.Flag{
		groupFlag.Described("the user's group `G`"), topicFlag.Described("the topic `T`"), tagFlag, withoutTagFlag,
		tokenFlag.Described("go on after the page that ended with the token `X`"),
		limitFlag.Described("stop after `N` conversations"), wideFlag,
	},
	Run: action(runInbox),
}

type conversationRow struct {
	Topic  string          `json:"topic"`
	Queue  string          `json:"queue"`
	Unread int64           `json:"unread"`
	Last   *msgjson.Object `json:"last"`
	Token  braid.Token     `json:"token,omitempty"` // on the last row of a page, if more follow

	last *braid.Record
}

func rowOfConversation(c *braid.Conversation) *conversationRow {
	row := &conversationRow{Topic: c.Topic, Queue: c.Queue, Unread: c.Unread, last: c.Last}
	if c.Last != nil {
		row.Last = msgjson.ObjectOf(c.Last)
	}
	return row
}

// inboxLayout is the layout of messages, with the count after the queue's name.
func (c *call) inboxLayout() output.Layout[*conversationRow] {
	messages := c.messageLayout()
	return output.Layout[*conversationRow]{
		Header: slices.Insert(slices.Clone(messages.Header), offsetColumn, "UNREAD"),
		Cells: func(r *conversationRow) []string {
			cells := padded(len(messages.Header), r.Topic, r.Queue)
			if r.last != nil {
				cells = messages.Cells(r.last)
			}
			return slices.Insert(cells, offsetColumn, output.NumberCell(r.Unread))
		},
	}
}

func runInbox(c *call) error {
	if err := c.Require(groupFlag, topicFlag); err != nil {
		return err
	}
	filters, err := c.filters()
	if err != nil {
		return err
	}
	filters = append(filters, braid.EarlierThan(tokenFlag.Of(c)))
	return c.reading(func(s *braid.Store) error {
		if err := c.warnIfNoInbox(s); err != nil {
			return err
		}
		var next braid.Token
		err := output.Printing(c.Console, c.inboxLayout(), func(p *output.Printer[*conversationRow]) (err error) {
			next, err = printConversations(c, s.Topic(topicFlag.Of(c)).Inbox(groupFlag.Of(c)), filters, p)
			return err
		})
		if errors.Is(err, braid.ErrInvalid) {
			return exit.Error(exit.Usage, err, `"store inbox --limit N" prints a token if more conversations follow.`)
		}
		if err == nil && next != "" && !c.JSON {
			c.Notef("More follow; add --token %s for the next page.", next)
		}
		return err
	})
}

// printConversations prints a page, and returns the token of the next if there is one. It reads one conversation
// ahead, to know that.
func printConversations(
	c *call, inbox *braid.Inbox, filters []braid.Filter, p *output.Printer[*conversationRow],
) (next braid.Token, _ error) {
	left := limitFlag.Or(c, math.MaxInt)
	var last *braid.Conversation // that the limit allows
	for conversation, err := range inbox.List(c.Ctx, filters...) {
		if err != nil {
			return "", err
		}
		if left == 0 {
			if last != nil {
				next = last.Token()
			}
			break
		}
		left--
		if left == 0 {
			last = &conversation
		} else if err := p.Emit(rowOfConversation(&conversation)); err != nil {
			return "", err
		}
	}
	if last == nil {
		return "", nil
	}
	row := rowOfConversation(last)
	row.Token = next
	return next, p.Emit(row)
}

// warnIfNoInbox says which of --group and --topic the store does not know, unless the group has a cursor in the topic.
func (c *call) warnIfNoInbox(s *braid.Store) error {
	for _, err := range s.Cursors(c.Ctx, groupFlag.Of(c), topicFlag.Of(c), braid.Limit(1)) {
		return err
	}
	return c.warnOfNoCursor(target{store: s})
}
