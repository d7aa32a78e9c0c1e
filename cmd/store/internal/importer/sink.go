package importer

import (
	"context"
	"fmt"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/limits"
)

// A batch is written once it has this much.
const (
	batchBytes = 1 << 20
	batchItems = 4096
)

type queueID struct{ topic, queue string }

func (id queueID) String() string { return fmt.Sprintf("queue %q in topic %q", id.queue, id.topic) }

// A message is one of the source's. Its bytes are only lent to the sink.
type message struct {
	braid.Message
	queue  queueID
	offset braid.Offset
	at     location
}

// A queueState is how far a queue has come on both sides.
type queueState struct {
	storeNext braid.Offset // the store's next offset before the import: what lies below is compared, not added
	next      braid.Offset // one past the source's last offset so far
}

// topicRules are the settings of a topic that bear on an import.
type topicRules struct {
	needsKeys, replacesTimes bool
	warnedOfTimes            bool
}

// A sink takes what a source has, and writes what the store lacks.
type sink struct {
	store  *braid.Store // nil while there is none
	create func() (*braid.Store, error)
	dry    bool
	opts   Options

	queues  map[queueID]*queueState
	topics  map[string]topicRules
	warned  map[string]bool
	summary Summary

	batch   braid.Batch
	bytes   int // in batch
	cursors int // in batch
}

func newSink(store *braid.Store, opts Options) *sink {
	return &sink{
		store: store, opts: opts, summary: Summary{Skipped: []Skip{}},
		queues: map[queueID]*queueState{}, topics: map[string]topicRules{}, warned: map[string]bool{},
	}
}

// open makes the store, if there is none yet. It comes before every write.
func (s *sink) open() (err error) {
	if s.store == nil {
		s.store, err = s.create()
	}
	return err
}

func (s *sink) skip(why Reason, count int64) { s.summary.skip(why, count) }

func (s *sink) progress(done, total int64) {
	if s.opts.Progress != nil {
		s.opts.Progress(done, total)
	}
}

func (s *sink) warnf(format string, args ...any) {
	s.summary.Warnings++
	if s.opts.Warn != nil {
		s.opts.Warn(fmt.Sprintf(format, args...))
	}
}

// warnOnce warns at the first place where something happens that every message might repeat.
func (s *sink) warnOnce(at location, text string) {
	if !s.warned[text] {
		s.warned[text] = true
		s.warnf("%s: %s, here and wherever it recurs", at, text)
	}
}

func (s *sink) tornTail(at location, bytes int64, why error) {
	s.warnf("%s: the log ends in a torn write, which is left out: %v", at, why)
	s.skip(skipTorn, bytes)
}

// state returns a queue's state, and checks its names when it is first met.
func (s *sink) state(ctx context.Context, id queueID) (*queueState, error) {
	if q := s.queues[id]; q != nil {
		return q, nil
	}
	if _, err := limits.Queue(id.topic, id.queue); err != nil {
		return nil, err
	}
	q := &queueState{}
	if s.store != nil {
		info, err := s.stored(ctx, id)
		if err != nil {
			return nil, err
		}
		if err := s.loadRules(ctx, id.topic); err != nil {
			return nil, err
		}
		q.storeNext = info.Next
	}
	s.queues[id] = q
	return q, nil
}

func (s *sink) loadRules(ctx context.Context, topic string) error {
	if _, loaded := s.topics[topic]; loaded {
		return nil
	}
	settings, err := s.store.Settings(ctx, topic)
	if err != nil {
		return err
	}
	var rules topicRules
	for _, setting := range settings {
		switch setting.Name {
		case "cleanup.policy":
			rules.needsKeys = strings.Contains(setting.Value, "compact")
		case "message.timestamp.type":
			rules.replacesTimes = setting.Value == "LogAppendTime"
		}
	}
	s.topics[topic] = rules
	return nil
}

// warnOfReplacedTimes warns at a topic's first new message if the store gives that its own time.
func (s *sink) warnOfReplacedTimes(topic string) {
	rules := s.topics[topic]
	if !rules.replacesTimes || rules.warnedOfTimes {
		return
	}
	rules.warnedOfTimes = true
	s.topics[topic] = rules
	s.warnf("topic %q has message.timestamp.type=LogAppendTime in the store, so the source's times are not kept", topic)
}

// put adds a message, unless the store has had it. Its error names the message's location.
func (s *sink) put(ctx context.Context, m *message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.add(ctx, m); err != nil {
		return m.at.wrap(err)
	}
	return s.flushIfFull(ctx)
}

// add checks a message. It compares the message with the store if that has passed its offset, and otherwise
// puts it in the batch.
func (s *sink) add(ctx context.Context, m *message) error {
	q, err := s.state(ctx, m.queue)
	if err != nil {
		return err
	}
	// A refusal by the batch would cost the messages before this one too.
	r := commitlog.Record{
		Key: m.Key, Body: m.Body, LookupKeys: m.LookupKeys, Tag: m.Tag, Time: commitlog.TimeOf(m.Time), OwnTime: true,
	}
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, commitlog.Header(h))
	}
	size, err := limits.Message(&r)
	switch {
	case err != nil:
		return err
	case m.offset < q.next:
		return errs.Invalidf("offset %d of %s follows offset %d; a queue's offsets must rise", m.offset, m.queue, q.next-1)
	}
	q.next = m.offset + 1
	switch {
	case m.offset < q.storeNext:
		return s.compare(ctx, m)
	case m.Key == nil && s.topics[m.queue.topic].needsKeys:
		return errs.Invalidf("topic %q is compacted, so each of its messages needs a key", m.queue.topic)
	case s.dry:
		return nil
	}
	s.warnOfReplacedTimes(m.queue.topic)
	s.bytes += size + listItemBytes*(len(m.Headers)+len(m.LookupKeys))
	return s.batch.Append(m.queue.topic, m.queue.queue, m.Message, braid.AtOffset(m.offset))
}

// listItemBytes is about what a header or a lookup key takes in memory, even an empty one.
const listItemBytes = 40

func (s *sink) flushIfFull(ctx context.Context) error {
	if s.bytes < batchBytes && s.batch.Len() < batchItems {
		return nil
	}
	return s.flush(ctx)
}

// flush writes the batch. An interrupt lets it finish, so that the summary is exact.
func (s *sink) flush(ctx context.Context) error {
	if s.batch.Len() == 0 {
		return nil
	}
	defer func() {
		s.batch.Reset()
		s.bytes = 0
		s.cursors = 0
	}()
	if err := s.open(); err != nil {
		return err
	}
	if _, err := s.store.Write(context.WithoutCancel(ctx), &s.batch); err != nil {
		return err
	}
	s.summary.Imported += int64(s.batch.Len() - s.cursors)
	s.summary.Cursors += int64(s.cursors)
	return nil
}

// begin comes before a queue's messages, and says that the source has none below start. It trims
// the queue to there only if that deletes nothing: what an earlier import took stays, even if the
// source has let it expire since.
func (s *sink) begin(ctx context.Context, id queueID, start braid.Offset) error {
	state, err := s.state(ctx, id)
	if err != nil {
		return err
	}
	state.next = start
	if s.dry || start == 0 {
		return nil
	}
	if err := s.open(); err != nil {
		return err
	}
	q := s.store.Queue(id.topic, id.queue)
	info, err := q.Info(ctx)
	if err != nil {
		return err
	}
	if info.Messages > 0 && info.First < start {
		return nil
	}
	if err := q.SkipTo(ctx, start); err != nil {
		return err
	}
	return q.DeleteBefore(ctx, start)
}

// end comes after a queue's messages, and says that no later import will find another below next.
func (s *sink) end(ctx context.Context, id queueID, next braid.Offset) error {
	state, err := s.state(ctx, id)
	if err != nil {
		return err
	}
	state.next = max(state.next, next)
	if s.dry {
		return nil
	}
	if err := s.open(); err != nil {
		return err
	}
	if err := s.flush(ctx); err != nil {
		return err
	}
	return s.store.Queue(id.topic, id.queue).SkipTo(ctx, next)
}

// reserve makes appends skip the offsets below next, which a later import may still fill.
func (s *sink) reserve(ctx context.Context, id queueID, next braid.Offset) error {
	name, err := limits.Queue(id.topic, id.queue)
	if err != nil || s.dry {
		return err
	}
	if err := s.open(); err != nil {
		return err
	}
	reservation := command.Command{Records: []commitlog.Record{command.Reserve(name, commitlog.Offset(next))}}
	_, err = engine.Of(s.store).Submit(ctx, &reservation, nil)
	return err
}

// cursor comes after a queue's messages, and moves a group forward to the offset that it reads next.
func (s *sink) cursor(ctx context.Context, id queueID, group string, next braid.Offset) error {
	var end braid.Offset
	if state := s.queues[id]; state != nil {
		end = state.next
	}
	return s.cursorUpTo(ctx, id, group, next, end)
}

// cursorUpTo is cursor for a queue whose end the caller knows.
func (s *sink) cursorUpTo(ctx context.Context, id queueID, group string, next, end braid.Offset) error {
	if next > end {
		s.warnf("group %q stands at %d, past the end of %s; its cursor is set to the end, %d", group, next, id, end)
		next = end
	}
	if s.dry {
		return nil
	}
	if err := s.open(); err != nil {
		return err
	}
	c := s.store.Queue(id.topic, id.queue).Cursor(group)
	info, err := c.Info(ctx)
	if err != nil {
		return err
	}
	if info.Offset >= next {
		s.skip(skipCursorPresent, 1)
		return nil
	}
	if err := s.batch.AdvanceCursor(c, next); err != nil {
		return err
	}
	s.cursors++
	return s.flushIfFull(ctx)
}
