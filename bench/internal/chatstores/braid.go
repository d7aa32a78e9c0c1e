package chatstores

import (
	"context"
	"iter"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/harness"
)

const topic = "chat"

// braidStore is Braid with its default options and settings. A conversation is a queue, a message's key is also its
// dedupe key, its sender is its tag, and a user is a group.
type braidStore struct {
	*braid.Store
	ctx context.Context
}

func openBraid(c chat.Config) (chat.Store, error) {
	s, err := braid.Open(c.Dir, braid.Options{Async: c.Loading})
	if err != nil {
		return nil, err
	}
	return braidStore{s, context.Background()}, nil
}

func toBraid(m chat.Message) braid.Message {
	return braid.Message{Key: m.Key, Tag: m.Sender, Body: m.Body, Time: time.Unix(0, m.UnixNanos)}
}

func fromBraid(r *braid.Record) chat.Record {
	m := chat.Message{Conversation: r.Queue, Key: r.Key, Sender: r.Tag, Body: r.Body, UnixNanos: r.Time.UnixNano()}
	return chat.Record{Message: m, Offset: chat.Offset(r.Offset)}
}

func (s braidStore) Send(m chat.Message) (chat.Offset, bool, error) {
	receipt, err := s.Queue(topic, m.Conversation).Append(s.ctx, toBraid(m), braid.DedupeKey(string(m.Key)))
	return chat.Offset(receipt.Offset), receipt.Duplicate, err
}

func (s braidStore) Edit(m chat.Message) (chat.Offset, error) {
	receipt, err := s.Queue(topic, m.Conversation).Append(s.ctx, toBraid(m))
	return chat.Offset(receipt.Offset), err
}

func (s braidStore) Delete(conversation string, offset chat.Offset) error {
	_, err := s.Queue(topic, conversation).DeleteAt(s.ctx, braid.Offset(offset))
	return err
}

func (s braidStore) cursor(c chat.Cursor) *braid.Cursor {
	return s.Queue(topic, c.Conversation).Cursor(c.User)
}

func (s braidStore) MarkRead(c chat.Cursor) error {
	return s.cursor(c).Commit(s.ctx, braid.Offset(c.Next))
}

func (s braidStore) Load(messages []chat.Message, cursors []chat.Cursor) error {
	var b braid.Batch
	for _, m := range messages {
		if err := b.Append(topic, m.Conversation, toBraid(m), braid.DedupeKey(string(m.Key))); err != nil {
			return err
		}
	}
	for _, c := range cursors {
		if err := b.CommitCursor(s.cursor(c), braid.Offset(c.Next)); err != nil {
			return err
		}
	}
	_, err := s.Write(s.ctx, &b)
	return err
}

func (s braidStore) Page(conversation string, before chat.Offset, page *chat.Page) ([]chat.Record, error) {
	p := bufferOf[braid.Page](page)
	err := s.Queue(topic, conversation).ReadBefore(s.ctx, p, min(braid.Offset(before), braid.End), chat.PageLength)
	for i := range p.Records {
		page.Records[i] = fromBraid(&p.Records[i])
	}
	return page.Records[:len(p.Records)], err
}

func (s braidStore) Inbox(user string, visit func(string, int64)) error {
	for cursor, err := range s.Cursors(s.ctx, user, topic) {
		if err != nil {
			return err
		}
		visit(cursor.Queue, cursor.Lag)
	}
	return nil
}

func (s braidStore) Lookup(conversation string, key []byte) (chat.Record, bool, error) {
	latest, err := s.Queue(topic, conversation).Latest(s.ctx, key)
	if err != nil || latest[0] == nil {
		return chat.Record{}, false, err
	}
	return fromBraid(latest[0]), true, nil
}

func (s braidStore) Seek(conversation string, unixNanos int64) (chat.Offset, bool, error) {
	offset, found, err := s.Queue(topic, conversation).OffsetAt(s.ctx, time.Unix(0, unixNanos))
	return chat.Offset(offset), found, err
}

func (s braidStore) Follow(ctx context.Context) (iter.Seq2[chat.Record, error], error) {
	now, err := s.Token(ctx)
	if err != nil {
		return nil, err
	}
	return func(yield func(chat.Record, error) bool) {
		for change, err := range s.Topic(topic).Follow(ctx, now) {
			if !yield(fromBraid(&change.Record), err) {
				return
			}
		}
	}, nil
}

func (s braidStore) Owed() (int64, error) { return harness.BraidOwed(s.Store) }

func (s braidStore) Settle(quietPeriod time.Duration) error {
	return harness.AwaitQuiet(s.Store, quietPeriod)
}

func (s braidStore) Compact() error { return s.Store.Compact(s.ctx, "") }

// FreeBytes returns zero, since Close gives back the space that is allocated ahead.
func (braidStore) FreeBytes() (int64, error) { return 0, nil }
