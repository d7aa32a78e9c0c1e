package main

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	keyBytes  = 16
	bodyBytes = 128

	// Bodies are consecutive pieces of a pool of random bytes. The pool is far larger than a block
	// that a store might compress, and its size is odd, so each lap cuts it in other places.
	poolBytes = 4<<20 + 1

	firstUnixNanos = 1_700_000_000 * int64(time.Second)
	stepNanos      = int64(time.Millisecond) // from one message's time to the next
)

// A shape is the size of a dataset: all its queues hold the same number of messages.
type shape struct {
	queues, depth int
	largeBody     int // the bytes in a body, or 0 for bodyBytes
}

func (s shape) bodyLength() int { return max(s.largeBody, bodyBytes) }

// spread deals up to so many messages out to queues. It uses fewer queues if they would otherwise
// get less than minDepth each.
func spread(messages, queues, minDepth int) shape {
	queues = min(queues, messages/minDepth)
	return shape{queues: queues, depth: messages / queues}
}

func (s shape) messages() int { return s.queues * s.depth }

// A dataset is messages numbered from 0, made in advance so that a timed loop only slices them.
// They come in rounds. Each round has one for every queue, in an order of its own, so that no store
// gains from meeting its queues in the order in which it made them.
type dataset struct {
	shape
	seed    uint64
	names   []string
	queueOf []int32
	keys    []byte
	pool    []byte
}

func newDataset(s shape, seed uint64) *dataset {
	d := &dataset{
		shape:   s,
		seed:    seed,
		names:   make([]string, s.queues),
		queueOf: make([]int32, 0, s.messages()),
		keys:    make([]byte, 0, s.messages()*keyBytes),
	}
	random := rand.New(rand.NewPCG(seed, 0))
	order := make([]int32, s.queues)
	for q := range order {
		order[q], d.names[q] = int32(q), strconv.Itoa(q)
	}
	for range s.depth {
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		d.queueOf = append(d.queueOf, order...)
	}
	// The odds that two of 2³¹ random keys are the same are below 2⁻⁶⁶.
	d.keys = appendRandom(d.keys, s.messages()*keyBytes, random)
	d.pool = appendRandom(nil, poolBytes+s.bodyLength(), random)
	return d
}

// appendRandom appends n bytes, rounded up to a whole word.
func appendRandom(b []byte, n int, random *rand.Rand) []byte {
	for ; n > 0; n -= 8 {
		b = binary.LittleEndian.AppendUint64(b, random.Uint64())
	}
	return b
}

func (d *dataset) message(i int) message {
	length := d.bodyLength()
	body := int64(i) * int64(length) % poolBytes
	return message{
		queue:     int(d.queueOf[i]),
		unixNanos: timeOf(i),
		key:       d.keys[i*keyBytes:][:keyBytes:keyBytes],
		body:      d.pool[body:][:length:length],
	}
}

func timeOf(message int) (unixNanos int64) { return firstUnixNanos + int64(message)*stepNanos }

// random returns a generator for choosing queries, which gives every store the same ones.
func (d *dataset) random() *rand.Rand { return rand.New(rand.NewPCG(d.seed, 1)) }
