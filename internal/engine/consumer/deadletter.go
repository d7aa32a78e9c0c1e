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

// giveUp copies a message to the dead-letter topic, and moves the cursor past it. It copies what is in the
// store, since the handler may have changed its own. If the message has died meanwhile, it fails with
// command.ErrOutdated.
func (t *turn) giveUp(offset commitlog.Offset, attempts int, cause string) error {
	ctx := context.WithoutCancel(t.ctx)
	compacted, err := t.readyDeadLetters(ctx)
	if err != nil {
		return err
	}
	why := deadletter.Failure{Group: t.Group, Destination: t.DeadLetterTopic, Attempts: attempts, Cause: cause}
	var c command.Command
	err = t.store.Read(ctx, &query.Range{Queue: t.id.Queue, From: offset, To: offset + 1, Expect: 1}, func(m *commitlog.Record) bool {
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
	next := t.past(offset)
	if err := t.commit(&c, next, offset); err != nil {
		return err
	}
	t.settled = next
	return nil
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
