package model

import (
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/cursors"
)

func (s *State) hasMessage(queue commitlog.QueueName, offset commitlog.Offset) bool {
	return s.messageAt(queue, offset) != nil
}

// permitClearedRetries takes out of want the failures that an erasure has cleared, of messages that are gone.
func (c *Cleaning) permitClearedRetries(want *Messaging, after *State) {
	for id, v := range want.Cursors {
		if c.Erases && after.Cursors[id].Attempts == 0 && !after.hasMessage(id.Queue, v.Offset) {
			v.Retry = cursors.Retry{}
			want.Cursors[id] = v
		}
	}
}

// retriesCleared returns a failure that an erasure has left although its message was gone, or nil.
func (c *Cleaning) retriesCleared(after *State) error {
	for id, v := range after.Cursors {
		if c.Erases && v.Attempts > 0 && !c.Before.hasMessage(id.Queue, v.Offset) {
			return fmt.Errorf("the erasure has left the failures in the cursor %q", id.Key())
		}
	}
	return nil
}
