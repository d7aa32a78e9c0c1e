package consumer

import (
	"context"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/deadletter"
	"github.com/braidlog/braid/internal/view/settings"
)

// deadLetter copies a message to the dead-letter topic, and moves the cursor past it. It copies what is in the
// store, since the handler may have changed its own. If the message has died meanwhile, it fails with
// command.ErrOutdated. A dead letter that has come back to a group in which it failed before is not copied again.
func (t *turn) deadLetter(offset commitlog.Offset, attempts int, cause string) error {
	ctx := context.WithoutCancel(t.ctx)
	compacted, err := t.prepareDeadLetterTopic(ctx)
	if err != nil {
		return err
	}
	why := deadletter.Failure{Group: t.Group, Destination: t.DeadLetterTopic, Attempts: attempts, Cause: cause}
	var c command.Command
	r := query.Range{Queue: t.id.Queue, From: offset, To: offset + 1, Expect: 1}
	err = t.store.Read(ctx, &r, func(m *commitlog.Record) bool {
		if deadletter.Cycles(m, t.Group) {
			return false
		}
		letter := deadletter.New(m.Clone(), why)
		if letter.Key == nil && compacted { // a compacted topic refuses a message without a key
			letter.Key = fmt.Appendf(nil, "%s@%d", m.Queue.Topic(), m.Offset)
		}
		c.Add(letter, command.WriteOptions{})
		return false
	})
	if err != nil {
		return err
	}
	next := t.cursorPast(offset)
	if err := t.commit(&c, next, offset); err != nil {
		return err
	}
	t.desired = next
	return nil
}

// prepareDeadLetterTopic switches compaction off for the dead-letter topic if it is only the store's default, since
// one dead letter would supersede another with the same key. It reports whether the topic stays compacted, by a
// setting of its own.
func (t *turn) prepareDeadLetterTopic(ctx context.Context) (compacted bool, err error) {
	all, err := t.store.Settings(ctx, t.DeadLetterTopic)
	if err != nil {
		return false, err
	}
	policy := all[settings.CleanupPolicy]
	if policy.Value == settings.Delete || policy.Source == settings.Topic {
		return policy.Value != settings.Delete, nil
	}
	id := settings.CleanupPolicy
	change, err := settings.Parse(t.DeadLetterTopic, map[string]string{id.String(): id.Format(settings.Delete)})
	if err != nil {
		return false, err
	}
	return false, t.store.Configure(ctx, change)
}
