package chat

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/braidlog/braid"
)

// Seen gives, for some users, the offset that each reads next.
type Seen map[User]braid.Offset

// offsetIn reads the body of a receipt. One that is no number says that nothing has been read.
func offsetIn(receipt []byte) braid.Offset {
	next, _ := strconv.ParseInt(string(receipt), 10, 64)
	return braid.Offset(next)
}

// Join puts a conversation in the user's inbox, unless it is there, and returns how far its members have read.
func (c *Chat) Join(ctx context.Context, in Conversation) (Seen, error) {
	cursor := c.messages(in).Cursor(string(in.user))
	own, err := cursor.Info(ctx)
	if err != nil {
		return nil, err
	}
	if own.Offset == braid.Start { // A member's stream carries all that follows the join, so that is near the end.
		info, err := c.messages(in).Info(ctx)
		if err != nil {
			return nil, err
		}
		own.Offset = max(info.Next-maxUnread, 0)
	}
	var b braid.Batch // It remembers what it refuses, so Write reports the errors of these calls.
	_ = b.AdvanceCursor(cursor, own.Offset)
	_ = b.AdvanceCursor(c.receipts(in).Cursor(string(in.user)), braid.Start)
	if _, err := c.store.Write(ctx, &b); err != nil {
		return nil, err
	}
	seen := Seen{}
	for receipt, err := range c.receipts(in).Keys(ctx) {
		if err != nil {
			return nil, err
		}
		seen[User(receipt.Key)] = offsetIn(receipt.Body)
	}
	seen[in.user] = own.Offset
	return seen, nil
}

// MarkRead notes that a member has read all messages below an offset. The cursor tells the user's other tabs,
// and the receipt the other members. Neither moves back, so several devices may report in any order.
func (c *Chat) MarkRead(ctx context.Context, in Conversation, next braid.Offset) error {
	receipt := braid.Message{Key: []byte(in.user), Body: fmt.Append(nil, next)}
	for {
		latest, err := c.receipts(in).Latest(ctx, receipt.Key)
		if err != nil || latest[0] != nil && offsetIn(latest[0].Body) >= next {
			return err
		}
		unchanged := braid.ExpectAbsent()
		if latest[0] != nil {
			unchanged = braid.ExpectLatest(latest[0].Offset)
		}
		var b braid.Batch
		_ = b.MarkRead(c.messages(in).Cursor(string(in.user)), next)
		_ = b.Append(receiptsTopic, in.queue, receipt, unchanged)
		if _, err := c.store.Write(ctx, &b); !errors.Is(err, braid.ErrConflict) {
			return err
		}
	}
}
