package harness

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	// KeyBytes is the length of every key.
	KeyBytes = 16
	// BodyBytes is the length of a body, unless a shape asks for large ones.
	BodyBytes = 128
	// Mebibyte is the unit in which sizes are reported.
	Mebibyte = 1 << 20

	// PoolBytes is the size of the pool of random bytes of which bodies are consecutive pieces. It is far larger than a block
	// that a store might compress, and its size is odd, so each lap cuts it in other places.
	PoolBytes = 4<<20 + 1

	firstUnixNanos = 1_700_000_000 * int64(time.Second)
	stepNanos      = int64(time.Millisecond) // from one message's time to the next
)

// A Shape is the size of a dataset: all its queues hold the same number of messages.
type Shape struct {
	Queues, Depth int
	LargeBody     int // the bytes in a body, or 0 for BodyBytes
}

// BodyLength returns the bytes in each body.
func (s Shape) BodyLength() int { return max(s.LargeBody, BodyBytes) }

// Spread deals up to so many messages out to queues. It uses fewer queues if they would otherwise
// get less than minDepth each.
func Spread(messages, queues, minDepth int) Shape {
	queues = min(queues, messages/minDepth)
	return Shape{Queues: queues, Depth: messages / queues}
}

// Messages returns the number of messages in all queues together.
func (s Shape) Messages() int { return s.Queues * s.Depth }

// A Dataset is messages numbered from 0, made in advance so that a timed loop only slices them.
// They come in rounds. Each round has one for every queue, in an order of its own, so that no store
// gains from meeting its queues in the order in which it made them.
type Dataset struct {
	Shape
	Seed    uint64
	Names   []string
	QueueOf []int32
	Keys    []byte
	Pool    []byte
}

// NewDataset generates a dataset. The same shape and seed always give the same messages.
func NewDataset(s Shape, seed uint64) *Dataset {
	d := &Dataset{
		Shape:   s,
		Seed:    seed,
		Names:   make([]string, s.Queues),
		QueueOf: make([]int32, 0, s.Messages()),
		Keys:    make([]byte, 0, s.Messages()*KeyBytes),
	}
	random := rand.New(rand.NewPCG(seed, 0))
	order := make([]int32, s.Queues)
	for q := range order {
		order[q], d.Names[q] = int32(q), strconv.Itoa(q)
	}
	for range s.Depth {
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		d.QueueOf = append(d.QueueOf, order...)
	}
	// The odds that two of 2³¹ random keys are the same are below 2⁻⁶⁶.
	d.Keys = appendRandom(d.Keys, s.Messages()*KeyBytes, random)
	d.Pool = appendRandom(nil, PoolBytes+s.BodyLength(), random)
	return d
}

// appendRandom appends n bytes, rounded up to a whole word.
func appendRandom(b []byte, n int, random *rand.Rand) []byte {
	for ; n > 0; n -= 8 {
		b = binary.LittleEndian.AppendUint64(b, random.Uint64())
	}
	return b
}

// Message returns message i, whose bytes belong to the dataset.
func (d *Dataset) Message(i int) Message {
	length := d.BodyLength()
	body := int64(i) * int64(length) % PoolBytes
	return Message{
		Queue:     int(d.QueueOf[i]),
		UnixNanos: TimeOf(i),
		Key:       d.Keys[i*KeyBytes:][:KeyBytes:KeyBytes],
		Body:      d.Pool[body:][:length:length],
	}
}

// TimeOf returns the time of the message with a number.
func TimeOf(message int) (unixNanos int64) { return firstUnixNanos + int64(message)*stepNanos }

// Random returns a generator for choosing queries, which gives every store the same ones.
func (d *Dataset) Random() *rand.Rand { return rand.New(rand.NewPCG(d.Seed, 1)) }

// Scramble is a bijection whose results look random.
func Scramble(x uint64) uint64 {
	const odd = 0xd6e8feb86659fd93
	x = (x ^ x>>32) * odd
	x = (x ^ x>>32) * odd
	return x ^ x>>32
}
