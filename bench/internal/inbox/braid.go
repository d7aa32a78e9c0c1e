package inbox

import (
	"errors"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

const topic = "chat"

// braidStore is Braid with its default options and settings. A conversation is a queue, a user is a group, and a
// message's sender is its tag.
type braidStore struct {
	*braid.Store
	reader string
}

func openBraid(dir string) (store, error) {
	db, err := braid.Open(dir, braid.Options{})
	return braidStore{db, userName(reader)}, err
}

func (it *item) setRecord(r *braid.Record) {
	it.conversation = r.Queue
	it.offset = int64(r.Offset)
	if it.kind == braid.ChangeMessage {
		it.key = r.Key
		it.sender = r.Tag
		it.body = r.Body
		it.unixNanos = r.Time.UnixNano()
	}
}

func (s braidStore) list(into []item) ([]item, error) {
	for c, err := range s.Topic(topic).Inbox(s.reader).List(ctx, braid.Limit(pageLength)) {
		if err != nil {
			return nil, err
		}
		if c.Last == nil {
			return nil, harness.Wrongf("%s is listed without a message", c.Queue)
		}
		into = append(into, item{kind: braid.ChangeMessage, unread: c.Unread})
		into[len(into)-1].setRecord(c.Last)
	}
	return into, nil
}

func (s braidStore) sync(into []item, after string, limit int) ([]item, string, error) {
	changes, err := s.Topic(topic).Inbox(s.reader).Changes(ctx, braid.Token(after), limit)
	if err != nil {
		return nil, "", err
	}
	if !changes.CaughtUp {
		return nil, "", harness.Wrongf("there are more than %d changes", limit)
	}
	for i := range changes.List {
		c := &changes.List[i]
		if c.Kind != braid.ChangeDeleted {
			into = append(into, item{kind: c.Kind})
			into[len(into)-1].setRecord(&c.Record)
		}
		for _, r := range c.Deleted {
			for offset := r.First; offset <= r.Last; offset++ {
				into = append(into, item{kind: c.Kind, conversation: c.Queue, offset: int64(offset)})
			}
		}
	}
	return into, string(changes.Next), nil
}

// A braidLoader writes events in batches.
type braidLoader struct {
	*history
	db    *braid.Store
	batch braid.Batch
}

// fillBraid opens a new store for fill, and then waits until its background has nothing more to do.
func fillBraid(dir string, quietPeriod time.Duration, fill func(*braid.Store) error) error {
	db, err := braid.Open(dir, braid.Options{Async: true})
	if err != nil {
		return err
	}
	if err = fill(db); err == nil {
		err = harness.AwaitQuiet(db, quietPeriod)
	}
	return errors.Join(err, db.Close())
}

func loadBraid(dir string, h *history, quietPeriod time.Duration) (t tokens, err error) {
	err = fillBraid(dir, quietPeriod, func(db *braid.Store) error {
		l := braidLoader{history: h, db: db}
		t, err = h.replay(&l)
		return errors.Join(err, l.flush())
	})
	return t, err
}

func (l *braidLoader) apply(e event) error {
	it := l.itemOf(e)
	if l.batch.Len() == batchLength || e.kind == braid.ChangeDeleted {
		if err := l.flush(); err != nil {
			return err
		}
	}
	switch e.kind {
	case braid.ChangeMessage:
		m := braid.Message{Key: it.key, Tag: it.sender, Body: it.body, Time: time.Unix(0, it.unixNanos)}
		return l.batch.Append(topic, it.conversation, m)
	case braid.ChangeDeleted:
		_, err := l.db.Queue(topic, it.conversation).DeleteAt(ctx, braid.Offset(e.offset))
		return err
	default:
		return l.batch.CommitCursor(l.db.Queue(topic, it.conversation).Cursor(userName(e.user)), braid.Offset(e.offset))
	}
}

func (l *braidLoader) flush() error {
	_, err := l.db.Write(ctx, &l.batch)
	l.batch.Reset()
	return err
}

func (l *braidLoader) token() (string, error) {
	if err := l.flush(); err != nil {
		return "", err
	}
	t, err := l.db.Token(ctx)
	return string(t), err
}
