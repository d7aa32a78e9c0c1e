package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/commitlog"
)

// tokenNow is the word for the token that follows all that the store has taken. No token is so short.
const tokenNow braid.Token = "now"

var tokenFlag = cmdline.Value("token", "go on after the token `X`, or from now on if X is now",
	func(text string) (braid.Token, error) { return braid.Token(text), nil })

var changesCommand = &cmdline.Command{
	Name:     "changes",
	Summary:  "Print what has happened in a topic or an inbox since a token",
	Synopsis: "--topic T [--group G]",
	Details: `Prints the topic's messages and deletions in the order in which they were stored, each with a token
to go on from. Without --token it starts at the beginning. With --group it prints the changes to
that user's inbox. The tag flags narrow only the messages. Each change has one of these kinds:

  message         a message has been appended, and is still there
  deleted         the queue no longer has these offsets; some may never have been printed
  joined, cursor  with --group: the user's cursor has been made, or has moved
  left            with --group: the user's cursor has been deleted
  scheduled       with --group: the queue's scheduled messages have changed
  reset           with --group: the store cannot tell what has changed; run "store inbox" again
  end             the run has caught up; keep this token for the next run

A run that --limit cuts short has no end, and neither has --follow. Without --group, a token that
the store cannot go on from gives the exit status 4, and the error says where to start again. The
store is opened read-only.`,
	JSON: `Each line has "kind" and "token" and, except for reset and end, "topic" and "queue". A message adds
the fields that "store read" prints. The kinds joined and cursor add "offset". The kind deleted adds
"offsets", a list of {"first","last"}.`,
	Examples: []string{
		`store changes --dir data --topic chat --group bob --limit 100 --json`,
		`store changes --dir data --topic chat --token now --follow`,
	},
	Flags: []cmdline.Flag{
		topicFlag.Described("the topic `T`"), groupFlag.Described("only the inbox of the group `G`"), tokenFlag,
		tagFlag, withoutTagFlag, limitFlag.Described("stop after `N` changes"), followChangesFlag, wideFlag,
	},
	Run: action(runChanges),
}

var followChangesFlag = cmdline.Switch("follow", "go on with each new change until interrupted")

const (
	// changeEnd is the kind of the row which says that no change is left.
	changeEnd braid.ChangeKind = "end"
	// changesPage is how many changes are in memory at a time. The library bounds their bytes.
	changesPage = 1000
)

// A changeRow is a change, or the end of them. It leaves out what its kind does not have.
type changeRow struct {
	Token braid.Token      `json:"token"`
	Kind  braid.ChangeKind `json:"kind"`
	// These three hide the message's, since other kinds have them too.
	Topic   string        `json:"topic,omitempty"`
	Queue   string        `json:"queue,omitempty"`
	Offset  *braid.Offset `json:"offset,omitempty"`
	Offsets []offsetRange `json:"offsets,omitempty"` // that have been deleted
	*msgjson.Object

	message *braid.Record
}

func rowOfChange(c *braid.Change) *changeRow {
	row := &changeRow{Token: c.Token(), Kind: c.Kind, Topic: c.Topic, Queue: c.Queue}
	switch c.Kind {
	case braid.ChangeMessage:
		row.Offset = &c.Offset
		row.Object = msgjson.ObjectOf(&c.Record)
		row.message = &c.Record
	case braid.ChangeCursor, braid.ChangeJoined:
		row.Offset = &c.Offset
	case braid.ChangeDeleted:
		for _, r := range c.Deleted {
			row.Offsets = append(row.Offsets, offsetRange{commitlog.Offset(r.First), commitlog.Offset(r.Last)})
		}
	}
	return row
}

// changeLayout is the layout of messages, after the token and the kind.
func (c *call) changeLayout() output.Layout[*changeRow] {
	messages := c.messageLayout()
	return output.Layout[*changeRow]{
		Header: slices.Concat([]string{"TOKEN", "KIND"}, messages.Header),
		Cells: func(r *changeRow) []string {
			head := []string{output.BytesCell([]byte(r.Token), output.AbsentCell), string(r.Kind)}
			if r.message != nil {
				return append(head, messages.Cells(r.message)...)
			}
			offsets := output.OptionalCell(r.Offset)
			if r.Offsets != nil {
				offsets = rangesCell(r.Offsets)
			}
			topic, queue := cmp.Or(r.Topic, output.AbsentCell), cmp.Or(r.Queue, output.AbsentCell)
			return append(head, padded(len(messages.Header), topic, queue, offsets)...)
		},
	}
}

// A changeSource is a topic or an inbox.
type changeSource interface {
	Changes(ctx context.Context, after braid.Token, limit int, filters ...braid.Filter) (braid.Changes, error)
	Follow(ctx context.Context, after braid.Token, filters ...braid.Filter) iter.Seq2[braid.Change, error]
}

// A changeLister prints the changes that a call selects.
type changeLister struct {
	*call
	source  changeSource
	filters []braid.Filter
	token   braid.Token // to go on from
	left    int         // of --limit
}

func runChanges(c *call) error {
	if err := c.Require(topicFlag); err != nil {
		return err
	}
	filters, err := c.filters()
	if err != nil {
		return err
	}
	return c.reading(func(s *braid.Store) error {
		l := &changeLister{call: c, filters: filters, token: tokenFlag.Of(c), left: limitFlag.Or(c, math.MaxInt)}
		if err := l.start(s); err != nil {
			return err
		}
		err := output.Printing(c.Console, c.changeLayout(), l.printAll)
		if followChangesFlag.On(c) && errors.Is(err, context.Canceled) {
			return nil // that is how following ends
		}
		return withTokenHint(err)
	})
}

// start finds the source and the first token. A token of the caller's shows that the names are meant, although the user
// may have left every conversation by now, so only a run without one warns of them.
func (l *changeLister) start(s *braid.Store) (err error) {
	topic := s.Topic(topicFlag.Of(l.call))
	warn := l.warnIfUnknown
	if l.Has(groupFlag) {
		l.source = topic.Inbox(groupFlag.Of(l.call))
		warn = l.warnIfNoInbox
	} else {
		l.source = topic
		l.filters = append(l.filters, braid.WithDeletions())
	}
	if l.token != "" && l.token != tokenNow {
		return nil
	}
	if l.token == tokenNow {
		if l.token, err = s.Token(l.Ctx); err != nil {
			return err
		}
	}
	return warn(s)
}

func (l *changeLister) printAll(p *output.Printer[*changeRow]) error {
	caughtUp, err := l.catchUp(p)
	switch {
	case err != nil || !caughtUp:
		return err
	case followChangesFlag.On(l.call):
		return l.follow(p)
	}
	return p.Emit(&changeRow{Token: l.token, Kind: changeEnd})
}

// catchUp prints the changes that are there, and reports whether --limit has allowed all of them.
func (l *changeLister) catchUp(p *output.Printer[*changeRow]) (caughtUp bool, _ error) {
	for {
		page, err := l.source.Changes(l.Ctx, l.token, min(l.left, changesPage), l.filters...)
		if err != nil {
			return false, err
		}
		for i := range page.List {
			if err := p.Emit(rowOfChange(&page.List[i])); err != nil {
				return false, err
			}
		}
		l.token = page.Next
		l.left -= len(page.List)
		if page.CaughtUp || l.left == 0 {
			return page.CaughtUp, nil
		}
	}
}

// follow prints each change as it comes.
func (l *changeLister) follow(p *output.Printer[*changeRow]) error {
	if err := p.Flush(); err != nil {
		return err
	}
	for change, err := range l.source.Follow(l.Ctx, l.token, append(l.filters, braid.Limit(l.left))...) {
		if err != nil {
			return err
		}
		if err := p.Emit(rowOfChange(&change)); err != nil {
			return err
		}
		if err := p.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// withTokenHint says what to do about a token that the store has refused, and returns any other error as it is.
func withTokenHint(err error) error {
	stale, isStale := errors.AsType[*braid.StaleTokenError](err)
	switch {
	case isStale && stale.Fork == "":
		return exit.Error(exit.Failed, err,
			"Discard what was made from the earlier changes, and start again without --token.")
	case isStale:
		return exit.Error(exit.Failed, err, fmt.Sprintf(
			`Discard the messages that "store get --id" no longer finds, and go on with --token %s.`, stale.Fork))
	case errors.Is(err, braid.ErrInvalid):
		return exit.Error(exit.Usage, err,
			`Give a token that "store changes" has printed for the same store, --topic and --group.`)
	}
	return err
}
