package command

import (
	"encoding/hex"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/deadletter"
)

// DeadLetterFlag returns the name of an internal queue that exists if a group has written a dead letter to a topic
// since that was last deleted. The queue holds only a stub, so it outlasts the dead letters. Its name has a digest
// of the topic's name, which an erasure may have to remove.
func DeadLetterFlag(topic string) commitlog.QueueName {
	digest := dedupe.InQueue(commitlog.JoinName(topic, ""), "")
	return commitlog.InternalPrefix + "dead-letter topics\x00" + commitlog.QueueName(hex.EncodeToString(digest[:]))
}

// flagDeadLetterTopics creates the DeadLetterFlag of each topic to which a command writes a dead letter.
func (b *Batch) flagDeadLetterTopics(c *Command) error {
	for i := range c.Records {
		r := &c.Records[i]
		if deadletter.Origins(r) == nil {
			continue
		}
		flag := DeadLetterFlag(r.Queue.Topic())
		state, err := b.Views.Marks.State(flag)
		if err != nil {
			return err
		}
		// The stub is left out if the queue exists, since its next offset is then past Dropped.
		err = b.addMark(commitlog.Record{Kind: commitlog.KindStub, Queue: flag, Offset: state.Dropped + 1})
		if err != nil {
			return err
		}
	}
	return nil
}
