package consumer

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/settings"
)

// The headers that a dead letter gains, in their order.
const (
	groupHeader    = "dead-letter.group"
	topicHeader    = "dead-letter.topic"
	offsetHeader   = "dead-letter.offset"
	attemptsHeader = "dead-letter.attempts"
	errorHeader    = "dead-letter.error"
)

// isDeadLetter reports whether a message ends with the headers of a dead letter, and has not been put
// back in the topic that it failed in. A dead-letter topic may have any name, so that tells nothing.
func isDeadLetter(m *commitlog.Record) bool {
	keys := []string{groupHeader, topicHeader, offsetHeader, attemptsHeader, errorHeader}
	last := m.Headers[max(len(m.Headers)-len(keys), 0):]
	if !slices.EqualFunc(last, keys, func(h commitlog.Header, key string) bool { return h.Key == key }) {
		return false
	}
	return string(last[slices.Index(keys, topicHeader)].Value) != m.Queue.Topic()
}

// giveUp copies a message to the dead-letter topic, and moves the cursor past it. It copies what is in the
// store, since the handler may have changed its own. If the message has died meanwhile, it fails with
// command.ErrOutdated.
func (t *turn) giveUp(offset commitlog.Offset, attempts int, cause string) error {
	ctx := context.WithoutCancel(t.ctx)
	compacted, err := t.readyDeadLetters(ctx)
	if err != nil {
		return err
	}
	var c command.Command
	err = t.store.Read(ctx, &query.Range{Queue: t.id.Queue, From: offset, To: offset + 1, Expect: 1}, func(m *commitlog.Record) bool {
		if !t.comesBack(m) {
			c.Add(t.deadLetter(m.Clone(), attempts, cause, compacted), command.WriteOptions{})
		}
		return false
	})
	if err != nil {
		return err
	}
	next := t.past(offset)
	if err := t.commit(&c, next, offset); err != nil {
		return err
	}
	t.settled = next
	return nil
}

// comesBack reports whether a message is another group's dead letter of one of this group's own. To copy
// it again would keep it going round for ever.
func (t *turn) comesBack(m *commitlog.Record) bool {
	var own, last bool
	for _, h := range m.Headers {
		if h.Key == groupHeader {
			last = string(h.Value) == t.Group
			own = own || last
		}
	}
	return own && !last
}

// readyDeadLetters keeps a store's default of compaction off the dead-letter topic, where one failure
// would supersede another. It reports whether the topic is compacted by a setting of its own.
func (t *turn) readyDeadLetters(ctx context.Context) (compacted bool, err error) {
	all, err := t.store.Settings(ctx, t.DeadLetterTopic)
	if err != nil {
		return false, err
	}
	if policy := all[settings.CleanupPolicy]; policy.Value == settings.Delete || policy.Source == settings.Topic {
		return policy.Value != settings.Delete, nil
	}
	id := settings.CleanupPolicy
	change, err := settings.Parse(t.DeadLetterTopic, map[string]string{id.String(): id.Format(settings.Delete)})
	if err != nil {
		return false, err
	}
	return false, t.store.Configure(ctx, change)
}

func (t *turn) deadLetter(m commitlog.Record, attempts int, cause string, needsKey bool) commitlog.Record {
	topic, queue := m.Queue.Split()
	notes := []commitlog.Header{
		{Key: groupHeader, Value: []byte(t.Group)},
		{Key: topicHeader, Value: []byte(topic)},
		{Key: offsetHeader, Value: strconv.AppendInt(nil, int64(m.Offset), 10)},
		{Key: attemptsHeader, Value: strconv.AppendInt(nil, int64(attempts), 10)},
		{Key: errorHeader, Value: []byte(cause)},
	}
	if m.Key == nil && needsKey {
		m.Key = fmt.Appendf(nil, "%s@%d", topic, m.Offset)
	}
	m.Queue, m.OwnTime = commitlog.JoinName(t.DeadLetterTopic, queue), true
	m.Headers = slices.Concat(m.Headers[:min(len(m.Headers), commitlog.MaxListItems-len(notes))], notes)
	return m
}
