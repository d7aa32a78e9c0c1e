package crashtest

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

const (
	writers      = 4 // goroutines in a session that only append
	segmentBytes = 1 << 20
	maxBatch     = 8
	busyQueues   = 4  // in each topic
	sharedKeys   = 24 // that are overwritten again and again

	idHeader = "id"
	idLayout = "%d.%d.%d.%d"
)

var (
	topics = []string{"chat", "orders"}
	tags   = []string{"", "text", "image", "reçu"}

	// epoch lies ahead of the clock. Otherwise the first message to take the stored time would be
	// the answer to nearly every seek.
	epoch = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// An opID names one call of Append or Write. Each writer numbers its own from 0, and starts the next
// only after it has reported the last.
type opID struct{ session, writer, seq int }

func (id opID) String() string {
	return fmt.Sprintf("write %d of writer %d in session %d", id.seq, id.writer, id.session)
}

// A messageID names one message of an operation. The message carries it in its first header.
type messageID struct {
	op   opID
	part int
}

func (id messageID) String() string {
	return fmt.Sprintf(idLayout, id.op.session, id.op.writer, id.op.seq, id.part)
}

// identify returns what a message says that it is.
func identify(m *braid.Message) (id messageID, ok bool) {
	if len(m.Headers) == 0 {
		return id, false
	}
	_, err := fmt.Sscanf(string(m.Headers[0].Value), idLayout, &id.op.session, &id.op.writer, &id.op.seq, &id.part)
	return id, err == nil
}

// An envelope is a message and the queue that it is for.
type envelope struct {
	to refmodel.QueueName
	braid.Message
}

// A workload is a seed, from which the writer and the checker both derive every operation.
type workload uint64

func (w workload) random(id opID) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(w), uint64(id.session)<<40|uint64(id.writer)<<32|uint64(id.seq)))
}

// op returns the messages of an operation.
func (w workload) op(id opID) []envelope {
	rng := w.random(id)
	parts := 1
	if rng.IntN(4) == 0 {
		parts = 2 + rng.IntN(maxBatch-1)
	}
	op := make([]envelope, parts)
	for part := range op {
		op[part] = envelope{drawQueue(rng, id), drawMessage(rng, messageID{id, part})}
	}
	return op
}

func drawQueue(rng *rand.Rand, id opID) refmodel.QueueName {
	topic := topics[rng.IntN(len(topics))]
	if rng.IntN(20) == 0 { // born in this session, and idle ever after
		return refmodel.QueueName{Topic: topic, Queue: fmt.Sprint("session-", id.session)}
	}
	return refmodel.QueueName{Topic: topic, Queue: fmt.Sprint(rng.IntN(busyQueues))}
}

func drawMessage(rng *rand.Rand, id messageID) braid.Message {
	name := id.String()
	m := braid.Message{
		Headers: []braid.Header{{Key: idHeader, Value: []byte(name)}},
		Tag:     tags[rng.IntN(len(tags))],
		Time:    drawTime(rng, id.op),
		Body:    drawBody(rng),
	}
	switch n := rng.IntN(10); {
	case n < 5:
		m.Key = []byte("message-" + name)
	case n < 9:
		m.Key = fmt.Append(nil, "shared-", rng.IntN(sharedKeys))
	}
	if rng.IntN(3) == 0 {
		m.LookupKeys = append(m.LookupKeys, []byte("order-"+name))
	}
	if rng.IntN(3) == 0 {
		m.LookupKeys = append(m.LookupKeys, fmt.Append(nil, "sender-", rng.IntN(sharedKeys)))
	}
	if rng.IntN(8) == 0 {
		m.Headers = append(m.Headers, braid.Header{Key: "null"}, braid.Header{Key: "empty", Value: []byte{}})
	}
	return m
}

// drawTime returns times that rise on the whole, so that seeks end among the newest messages, but
// that are out of order with their neighbours.
func drawTime(rng *rand.Rand, id opID) time.Time {
	t := epoch.Add(time.Duration(id.session)*time.Hour + time.Duration(id.seq)*time.Second)
	switch rng.IntN(20) {
	case 0:
		return time.Time{}
	case 1:
		return t.AddDate(-rng.IntN(2000), 0, 0)
	}
	return t.Add(-time.Duration(rng.Int64N(int64(3 * time.Second))))
}

func drawBody(rng *rand.Rand) []byte {
	var size int
	switch n := rng.IntN(1000); {
	case n < 30:
		return nil
	case n < 50:
		return []byte{}
	case n < 720:
		size = rng.IntN(200)
	case n < 970: // across a page or two
		size = 1<<10 + rng.IntN(8<<10)
	case n < 998:
		size = rng.IntN(64 << 10)
	default: // at times more than a segment
		size = rng.IntN(segmentBytes * 3 / 2)
	}
	body := make([]byte, 0, size+8)
	for len(body) < size {
		body = binary.LittleEndian.AppendUint64(body, rng.Uint64())
	}
	return body[:size]
}
