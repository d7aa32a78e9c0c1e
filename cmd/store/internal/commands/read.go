package commands

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/admin/ops"
)

var (
	fromFlag   = cmdline.Value("from", "start each queue at the offset `N`", parseOffset)
	lastFlag   = cmdline.Value("last", "only the last `N` matching messages of each queue", cmdline.ParseCount)
	followFlag = cmdline.Switch("follow", "go on with new messages and new queues until interrupted")
	grepFlag   = cmdline.Value("grep", "only messages whose body contains `TEXT`, byte for byte", parseGrep)

	latestOnlyFlag = cmdline.Switch("latest", "leave out a message if a later one in its queue has the same key")
)

var readCommand = &cmdline.Command{
	Name:    "read",
	Summary: "Print messages, each queue's in offset order",
	Details: `Prints one queue after another, in the order of their names. --from and --last apply to each queue,
and --limit to the whole output. --queue without --topic selects the queue of that name in every
topic. An unknown topic or queue gives a warning, and the exit status 0.

--follow then prints new messages in the order in which they were stored, with no gap and no repeat.
It looks for them every 50 ms, and cannot go with --latest.

If retention or a deletion has trimmed the --from offset, or overtakes the reader, the exit status
is 4 and the error gives the first offset left. A follower that has caught up once warns of the
offsets that it missed, and goes on. If compaction overtakes the reader, it goes on to the newer
messages so that it misses no key, and fails with status 4 if that keeps happening. The store is
opened read-only.

` + timeHelp,
	JSON: messageHelp + `
A queue's last message also has "next_offset" if later messages have been deleted.`,
	Examples: []string{
		`store read --dir data --topic chat --queue alice:bob --last 20`,
		`store read --dir data --topic orders --since 15m --tag failed --json`,
		`store read --dir data --last 0 --follow`,
	},
	Flags: []cmdline.Flag{
		topicFlag, queueFlag, fromFlag, sinceFlag, untilFlag, lastFlag, limitFlag, tagFlag, grepFlag,
		latestOnlyFlag, followFlag, wideFlag,
	},
	Run: action(runRead),
}

// parseGrep refuses an empty text, so an unset shell variable never selects every message.
func parseGrep(text string) ([]byte, error) {
	if text == "" {
		return nil, errors.New("it is empty; give a text, or leave the flag out")
	}
	return []byte(text), nil
}

// backwardPage is small since each message of it may have 16 MiB.
const backwardPage = 8

// maxExtensions bounds how often the reading of a queue goes on past its end. One that is slower than the writer of a
// compacted topic would otherwise never end.
const maxExtensions = 8

// errLimitReached ends a reading that has printed all that --limit allows.
var errLimitReached = errors.New("the limit is reached")

// A reader prints the messages that a call selects.
type reader struct {
	*call
	store   *braid.Store
	printer *output.Printer[readRow]
	filters []braid.Filter
	grep    []byte                     // that a body has to contain; the store has no such filter
	left    int                        // of --limit
	next    map[queueName]braid.Offset // where each queue goes on; kept only with --follow

	following bool // what was there at first has been printed
}

type queueName struct{ topic, queue string }

// A readRow is a message as read prints it.
type readRow struct {
	*braid.Record
	// nextOffset is set on a queue's last message if later offsets have been used. An import of the output would
	// otherwise give them again.
	nextOffset *braid.Offset
}

func (c *call) readLayout() output.Layout[readRow] {
	messages := c.messageLayout()
	return output.Layout[readRow]{
		Header: messages.Header,
		Cells:  func(row readRow) []string { return messages.Cells(row.Record) },
		Object: func(row readRow) any {
			object := msgjson.ObjectOf(row.Record)
			object.NextOffset = row.nextOffset
			return object
		},
	}
}

func runRead(c *call) error {
	if err := c.Exclude(followFlag, "cannot know what will be superseded", latestOnlyFlag); err != nil {
		return err
	}
	filters, err := c.filters()
	if err != nil {
		return err
	}
	if latestOnlyFlag.On(c) {
		filters = append(filters, braid.LatestOnly())
	}
	return c.reading(func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		err := output.Printing(c.Console, c.readLayout(), func(p *output.Printer[readRow]) error {
			r := &reader{call: c, store: s, printer: p, filters: filters, left: limitFlag.Or(c, math.MaxInt)}
			r.grep = grepFlag.Of(c)
			if err := r.run(); !errors.Is(err, errLimitReached) {
				return err
			}
			return nil
		})
		if followFlag.On(c) && errors.Is(err, context.Canceled) {
			return nil // that is how following ends
		}
		return err
	})
}

func (r *reader) run() error {
	switch {
	case r.left == 0:
		return nil
	case !followFlag.On(r.call):
		return r.printQueues()
	}
	r.next = map[queueName]braid.Offset{}
	if r.Has(topicFlag) && r.Has(queueFlag) {
		return r.followOne(queueName{topicFlag.Of(r.call), queueFlag.Of(r.call)})
	}
	return r.followMany()
}

// queues yields the queues that --topic and --queue select.
func (r *reader) queues() iter.Seq2[braid.QueueInfo, error] {
	topic, queue := topicFlag.Of(r.call), queueFlag.Of(r.call)
	return func(yield func(braid.QueueInfo, error) bool) {
		if topic != "" && queue != "" {
			yield(r.store.Queue(topic, queue).Info(r.Ctx))
			return
		}
		for info, err := range r.store.Queues(r.Ctx, topic) {
			if (err != nil || queue == "" || info.Queue == queue) && !yield(info, err) {
				return
			}
		}
	}
}

// printQueues prints each selected queue, from its start up to the end that it had then.
func (r *reader) printQueues() error {
	for info, err := range r.queues() {
		if err != nil {
			return err
		}
		info = ops.Unreserved(info)
		from, err := r.start(info)
		if err != nil {
			return err
		}
		if from < info.Next {
			q := r.store.Queue(info.Topic, info.Queue)
			err := r.pastTrims(q, from, func(from braid.Offset) error { return r.printRange(q, from, info.Next) })
			if err != nil {
				return err
			}
		}
		if r.next != nil {
			r.next[queueName{info.Topic, info.Queue}] = max(from, info.Next)
		}
	}
	return nil
}

// pastTrims runs a reading of a queue, and deals with its finding that the offset it has come to is
// trimmed. That is an error, except for a follower: it warns, and goes on with what is left.
func (r *reader) pastTrims(q *braid.Queue, from braid.Offset, read func(from braid.Offset) error) error {
	err := read(from)
	for r.following && errors.Is(err, braid.ErrTrimmed) {
		r.warnOfTrim(err)
		err = read(braid.Start) // which now lies past all that was printed
	}
	if !errors.Is(err, braid.ErrTrimmed) {
		return err
	}
	switch info, infoErr := q.Info(r.Ctx); {
	case infoErr != nil:
		return errors.Join(err, infoErr)
	case info.Messages == 0:
		return exit.Error(exit.Failed, err,
			fmt.Sprintf("No message is left, and the next will have the offset %d.", info.Next))
	default:
		return exit.Error(exit.Failed, err,
			fmt.Sprintf("The first offset left is %d. Give --from %[1]d, or leave --from out.", info.First))
	}
}

// printRange prints a queue's messages below end, which is its next offset, or further if goesPastEnd says so. Later
// messages only fill up the count of --last. It reads one message ahead, to know which is the last.
func (r *reader) printRange(q *braid.Queue, from, end braid.Offset) error {
	var previous readRow
	var readErr error
	var extensions int
	left := lastFlag.Or(r.call, math.MaxInt)
	stop := end
	for record, err := range q.Read(r.Ctx, from, r.filters...) {
		if err == nil && record.Offset >= stop && left > 0 {
			extensions++
			stop, err = r.extendedEnd(q, record.Topic, stop, extensions)
		}
		if err != nil || record.Offset >= stop || record.Offset >= end && left <= 0 {
			readErr = err
			break
		}
		if !r.matches(&record) {
			continue
		}
		if previous.Record != nil {
			if err := r.emit(previous); err != nil {
				return err
			}
		}
		previous.Record = &record
		left--
	}
	if previous.Record == nil {
		return readErr
	}
	if readErr == nil && r.isGap(q, previous.Offset+1, end) {
		previous.nextOffset = &end
	}
	if err := r.emit(previous); err != nil {
		return err
	}
	return readErr
}

// extendedEnd returns where a reading stops that has found a message past its end, for the nth time.
func (r *reader) extendedEnd(q *braid.Queue, topic string, end braid.Offset, nth int) (braid.Offset, error) {
	if goesOn, err := r.goesPastEnd(topic); !goesOn || err != nil {
		return end, err
	}
	info, err := q.Info(r.Ctx)
	if err == nil && nth > maxExtensions {
		err = exit.Error(exit.Failed,
			fmt.Errorf("compaction keeps overtaking the reading of queue %q in topic %q, so keys may be missing",
				info.Queue, topic),
			`Write the output to a file, or use "store export", which reads the store at one moment.`)
	}
	return info.Next, err
}

// goesPastEnd reports whether a reading takes the messages that a queue has gained since it was listed. In a compacted
// topic or with --latest, those may have replaced the only versions of their keys below the end. A follower gets them
// later.
func (r *reader) goesPastEnd(topic string) (bool, error) {
	if followFlag.On(r.call) {
		return false, nil
	}
	if latestOnlyFlag.On(r.call) {
		return true, nil
	}
	settings, err := r.store.Settings(r.Ctx, topic)
	compacts := func(s braid.Setting) bool { return s.Name == "cleanup.policy" && strings.Contains(s.Value, "compact") }
	return slices.ContainsFunc(settings, compacts), err
}

// isGap reports whether there are offsets from one up to another, and it is certain that none has a message.
func (r *reader) isGap(q *braid.Queue, from, to braid.Offset) bool {
	if from >= to {
		return false
	}
	for record, err := range q.Read(r.Ctx, from, braid.Limit(1)) {
		return err == nil && record.Offset >= to
	}
	return true
}

func (r *reader) matches(record *braid.Record) bool { return bytes.Contains(record.Body, r.grep) }

func (r *reader) emit(row readRow) error {
	if err := r.printer.Emit(row); err != nil {
		return err
	}
	r.left--
	if r.left == 0 {
		return errLimitReached
	}
	return nil
}

// start returns where --from and --last have a queue begin. It finds that by walking back and lets
// the messages be read again, so that memory does not grow with --last.
func (r *reader) start(info braid.QueueInfo) (braid.Offset, error) {
	from, want := fromFlag.Or(r.call, braid.Start), lastFlag.Of(r.call)
	if !r.Has(lastFlag) || int64(want) >= info.Messages {
		return from, nil
	}
	if dense := info.Messages == int64(info.Next-info.First); dense && len(r.filters)+len(r.grep) == 0 {
		return max(from, info.Next-braid.Offset(want)), nil
	}
	q, first := r.store.Queue(info.Topic, info.Queue), info.Next
	for want > 0 && first > from {
		size := min(want, backwardPage)
		if r.grep != nil {
			size = backwardPage
		}
		page, err := q.Before(r.Ctx, first, size, r.filters...)
		if err != nil {
			return from, err
		}
		for i := len(page) - 1; i >= 0 && want > 0; i-- {
			first = page[i].Offset
			if r.matches(&page[i]) {
				want--
			}
		}
		if len(page) < size && want > 0 {
			return from, nil // there are fewer than --last asks for
		}
	}
	return max(from, first), nil
}

// resume returns where a followed queue goes on. One that is new starts at --from.
func (r *reader) resume(name queueName) braid.Offset {
	if next, ok := r.next[name]; ok {
		return next
	}
	return fromFlag.Or(r.call, braid.Start)
}

// printHistory prints what is there before following begins.
func (r *reader) printHistory() error {
	if err := r.printQueues(); err != nil {
		return err
	}
	return r.printer.Flush()
}

// emitNow prints a message that the reader may be waiting for, if it matches --grep.
func (r *reader) emitNow(record *braid.Record) error {
	if !r.matches(record) {
		return nil
	}
	if err := r.emit(readRow{Record: record}); err != nil {
		return err
	}
	return r.printer.Flush()
}

func (r *reader) followOne(name queueName) error {
	if err := r.printHistory(); err != nil {
		return err
	}
	r.following = true
	q := r.store.Queue(name.topic, name.queue)
	return r.pastTrims(q, r.resume(name), func(from braid.Offset) error { return r.printFollowing(q, from) })
}

func (r *reader) printFollowing(q *braid.Queue, from braid.Offset) error {
	for record, err := range q.Follow(r.Ctx, from, r.filters...) {
		if err != nil {
			return err
		}
		if err := r.emitNow(&record); err != nil {
			return err
		}
	}
	return nil
}

// followMany prints the queues as they are, and then follows the log, so an idle queue costs nothing.
// The token comes first, which leaves no gap, and the offsets in next keep out what both would print.
func (r *reader) followMany() error {
	token, err := r.store.Token(r.Ctx)
	if err != nil {
		return err
	}
	if onlyNew := r.Has(lastFlag) && lastFlag.Of(r.call) == 0; !onlyNew {
		if err := r.printHistory(); err != nil {
			return err
		}
	}
	scope := r.store.TopicPrefix("")
	if r.Has(topicFlag) {
		scope = r.store.Topic(topicFlag.Of(r.call))
	}
	for change, err := range scope.Follow(r.Ctx, token) {
		if err != nil {
			return err
		}
		if err := r.take(&change.Record); err != nil {
			return err
		}
	}
	return nil
}

// take deals with the log's next message. It sees those that the flags leave out as well, so a jump
// in a queue's offsets means that messages died before the follower came to them.
func (r *reader) take(record *braid.Record) error {
	name := queueName{record.Topic, record.Queue}
	if r.Has(queueFlag) && name.queue != queueFlag.Of(r.call) || record.Offset < r.resume(name) {
		return nil
	}
	if next, known := r.next[name]; known && next < record.Offset {
		if err := r.warnIfTrimmed(name, next); err != nil {
			return err
		}
	}
	r.next[name] = record.Offset + 1
	if !r.passes(record) {
		return nil
	}
	return r.emitNow(record)
}

func (r *reader) warnIfTrimmed(name queueName, offset braid.Offset) error {
	for _, err := range r.store.Queue(name.topic, name.queue).Read(r.Ctx, offset, braid.Limit(1)) {
		if !errors.Is(err, braid.ErrTrimmed) {
			return err
		}
		r.warnOfTrim(err)
	}
	return nil
}

func (r *reader) warnOfTrim(err error) { r.Warnf("%s; going on with what is left", exit.Describe(err)) }
