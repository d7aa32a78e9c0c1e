package studies

import (
	"bytes"
	"context"
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

// A stream is endless messages that go round a dataset's keys, each key always to the same queue.
// So the versions of a key lie a whole lap apart, and message i gets the offset i/queues.
type stream struct {
	*harness.Dataset
	topic     string
	keyCount  int // a multiple of the number of queues
	bodyBytes int
}

func newStream(d *harness.Dataset, topic string, keys, bodyBytes int) *stream {
	return &stream{d, topic, keys / d.Queues * d.Queues, bodyBytes}
}

func (s *stream) message(i int) braid.Message {
	body := int64(i) * int64(s.bodyBytes) % int64(harness.PoolBytes-s.bodyBytes)
	return braid.Message{Key: s.Keys[i%s.keyCount*harness.KeyBytes:][:harness.KeyBytes], Body: s.Pool[body:][:s.bodyBytes]}
}

// appender returns a function that appends the stream's next message, and checks its offset.
func (s *stream) appender(db *braid.Store) func() error {
	queues := make([]*braid.Queue, s.Queues)
	for q, name := range s.Names {
		queues[q] = db.Queue(s.topic, name)
	}
	next := 0
	return func() error {
		i := next
		next++
		receipt, err := queues[i%len(queues)].Append(context.Background(), s.message(i))
		if err != nil {
			return fmt.Errorf("append: %w", err)
		}
		if want := i / len(queues); receipt.Offset != braid.Offset(want) {
			return harness.Wrongf("message %d got offset %d, want %d", i, receipt.Offset, want)
		}
		return nil
	}
}

// write appends the stream's first messages.
func (s *stream) write(db *braid.Store, messages int) error {
	appendNext := s.appender(db)
	for range messages {
		if err := appendNext(); err != nil {
			return err
		}
	}
	return nil
}

// check reads the topic, which must have all of the messages from..to-1, and none after them. It
// returns how many earlier ones it has too.
func (s *stream) check(db *braid.Store, from, to int) (earlier int, err error) {
	found := 0
	for q, name := range s.Names {
		last := -1
		for r, err := range db.Queue(s.topic, name).Read(context.Background(), braid.Start) {
			if err != nil {
				return 0, fmt.Errorf("read %s: %w", s.topic, err)
			}
			i := int(r.Offset)*s.Queues + q
			if want := s.message(i); i <= last || i >= to || !bytes.Equal(r.Key, want.Key) || !bytes.Equal(r.Body, want.Body) {
				return 0, harness.Wrongf("%s, queue %d, offset %d is not the message that was appended", s.topic, q, r.Offset)
			}
			last = i
			if i < from {
				earlier++
			} else {
				found++
			}
		}
	}
	if found != to-from {
		return 0, harness.Wrongf("%s has %d of its last %d messages", s.topic, found, to-from)
	}
	return earlier, nil
}

// checkOnly is check for a topic that must have no earlier message.
func (s *stream) checkOnly(db *braid.Store, from, to int) error {
	earlier, err := s.check(db, from, to)
	if err == nil && earlier > 0 {
		return harness.Wrongf("%s still has %d dead messages", s.topic, earlier)
	}
	return err
}
