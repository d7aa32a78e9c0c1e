package crashtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// The churner is a writer that makes work for the cleaner. Its topics are its own, but its messages
// share their segments with those of the other writers, which have to survive every rewrite.
const (
	churner = writers // its number among them

	compactedTopic = "state"
	deletedTopic   = "private"
	boundedTopic   = "recent"
	expiringTopic  = "brief"

	churnKeys     = 12
	lastingKeys   = 4 // the first so many, which the compacted topic updates and never deletes
	churnUsers    = 4
	retainedBytes = 64 << 10

	// A lap is so many chores, of which the last is Compact or Erase.
	lapChores = 16

	// A message carries its secret, which no other has, in a header, a lookup key and its body.
	secretPrefix = "secret:"
	secretLayout = secretPrefix + "%d.%d;"
)

var (
	compactedQueue = refmodel.QueueName{Topic: compactedTopic, Queue: "0"}
	deletedQueue   = refmodel.QueueName{Topic: deletedTopic, Queue: "0"}
	boundedQueue   = refmodel.QueueName{Topic: boundedTopic, Queue: "0"}
	expiringQueue  = refmodel.QueueName{Topic: expiringTopic, Queue: "0"}
	churnQueues    = []refmodel.QueueName{compactedQueue, deletedQueue, boundedQueue, expiringQueue}

	churnSettings = map[string]map[string]string{
		compactedTopic: {"cleanup.policy": "compact", "delete.retention.ms": "10", "min.cleanable.dirty.ratio": "0.1"},
		deletedTopic:   {"cleanup.policy": "delete"},
		boundedTopic:   {"retention.bytes": strconv.Itoa(retainedBytes)},
		expiringTopic:  {"retention.ms": "10"},
	}
)

func isChurned(topic string) bool { return churnSettings[topic] != nil }

type verb int

const (
	appendMessage verb = iota
	deleteMessages
	compact
	erase
)

// A chore is one of the churner's operations.
type chore struct {
	id        opID
	verb      verb
	kind      refmodel.DeletionKind // if the verb is deleteMessages
	queue     refmodel.QueueName
	key, user string
	back      braid.Offset // from the queue's end to the offset that a deletion names
	tombstone bool
	padding   int // of the body
}

func churnKey(n int) string { return fmt.Sprint("key-", n) }

func (w workload) chore(session, seq int) chore {
	id := opID{session, churner, seq}
	rng := w.random(id)
	key := rng.IntN(churnKeys)
	c := chore{
		id: id, queue: deletedQueue, key: churnKey(key), user: fmt.Sprint("user-", rng.IntN(churnUsers)),
		back: braid.Offset(1 + rng.IntN(8)), padding: drawPadding(rng),
	}
	// A lap ends with a new message, its deletion, and cleaning. So there is always something to
	// erase, and an Erase that returns must have made that deletion, and all before it, durable.
	n := rng.IntN(20)
	left := lapChores - 1 - seq%lapChores
	switch {
	case left == 0:
		c.verb = []verb{compact, erase}[n%2]
	case left == 1:
		c.verb = deleteMessages
		c.kind = refmodel.DeleteAt
		c.back = 1
	case left == 2, n < 4:
	case n < 6:
		c.verb = deleteMessages
		c.kind = refmodel.DeletionKind(rng.IntN(int(refmodel.DeleteQueue) + 1))
	case n < 9:
		c.queue = boundedQueue
	case n < 11:
		c.queue = expiringQueue
	case n < 16 || key < lastingKeys:
		c.queue = compactedQueue
	case n < 19:
		c.queue = compactedQueue
		c.tombstone = true
	default:
		c.queue = compactedQueue
		c.verb = deleteMessages
		c.kind = refmodel.DeleteKey
	}
	return c
}

// drawPadding makes some segments mostly dead, which the background cleaner waits for.
func drawPadding(rng *rand.Rand) int {
	if rng.IntN(3) == 0 {
		return rng.IntN(128 << 10)
	}
	return rng.IntN(200)
}

func (c *chore) secret() string { return fmt.Sprintf(secretLayout, c.id.session, c.id.seq) }

// deletion returns what the chore deletes, given its queue's next offset.
func (c *chore) deletion(next braid.Offset) refmodel.Deletion {
	d := refmodel.Deletion{Kind: c.kind, Key: c.key, Offset: max(next-c.back, 0)}
	if c.kind == refmodel.DeleteLookupKey {
		d.Key = c.user
	}
	return d
}

func (c *chore) message() braid.Message {
	secret := []byte(c.secret())
	m := braid.Message{
		Key:        []byte(c.key),
		LookupKeys: [][]byte{[]byte(c.user), secret},
		Headers:    []braid.Header{{Key: idHeader, Value: secret}},
	}
	if !c.tombstone {
		m.Body = append(make([]byte, c.padding), secret...)
	}
	return m
}

func (c *chore) do(ctx context.Context, s *braid.Store) error {
	q := c.queue.In(s)
	info, err := q.Info(ctx)
	if err != nil {
		return err
	}
	switch c.verb {
	case appendMessage:
		_, err = q.Append(ctx, c.message())
	case deleteMessages:
		_, err = c.deletion(info.Next).Call(ctx, q)
	case compact:
		err = s.Compact(ctx, "")
	case erase:
		err = s.Erase(ctx)
	}
	return err
}

// choreOf returns the chore that appended a record, and fails unless the record is whole.
func (w workload) choreOf(r *braid.Record) (chore, error) {
	var session, seq int
	if len(r.Headers) > 0 {
		_, _ = fmt.Sscanf(string(r.Headers[0].Value), secretLayout, &session, &seq) // or else it differs below
	}
	c := w.chore(session, seq)
	if field := difference(&envelope{c.queue, c.message()}, r); field != "" {
		return c, fmt.Errorf("%v, from %v, has the wrong %s", refmodel.FingerprintOf(r), c.id, field)
	}
	return c, nil
}
