package chatstores

import (
	"bytes"
	"context"
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"sync"
	"unsafe"

	"github.com/braidlog/braid/bench/internal/chat"
)

// This file has what the peers share.

// A head is a conversation's row in a peer.
type head struct {
	id     uint32 // stands for the name in other rows; zero if the conversation has no head yet
	next   chat.Offset
	latest int64 // the greatest time so far
}

// add gives a message the next offset, and returns how far its time is behind the latest. The time plus that never
// falls from one message to the next, which a seek relies on.
func (h *head) add(m *chat.Message) (offset chat.Offset, behind int64) {
	offset = h.next
	h.next++
	h.latest = max(h.latest, m.UnixNanos)
	return offset, h.latest - m.UnixNanos
}

// encodeMessage returns a message's row. It has all but the conversation and the offset.
func encodeMessage(m *chat.Message, behind int64) []byte {
	b := make([]byte, 0, 20+len(m.Key)+len(m.Sender)+len(m.Body))
	b = binary.BigEndian.AppendUint64(b, uint64(m.UnixNanos))
	b = binary.AppendUvarint(b, uint64(behind))
	b = append(b, byte(len(m.Key)), byte(len(m.Sender)))
	b = append(b, m.Key...)
	b = append(b, m.Sender...)
	return append(b, m.Body...)
}

// decodeMessage returns a record that points into a row.
func decodeMessage(name string, offset chat.Offset, value []byte) (r chat.Record, behind int64) {
	r.Conversation = name
	r.Offset = offset
	r.UnixNanos = int64(binary.BigEndian.Uint64(value))
	lag, width := binary.Uvarint(value[8:])
	keyBytes, senderBytes := int(value[8+width]), int(value[9+width])
	content := value[10+width:]
	r.Key = content[:keyBytes]
	r.Sender = unsafe.String(&content[keyBytes], senderBytes)
	r.Body = content[keyBytes+senderBytes:]
	return r, int64(lag)
}

// loadedHeads are the heads of a store that is being loaded. Keeping them in memory only makes the load sooner.
type loadedHeads map[string]*head

// load gives each message of a batch its offset and calls insert, and then saves each head that has changed.
func (heads loadedHeads) load(
	batch []chat.Message, insert func(head, *chat.Message, chat.Offset, int64) error, save func(string, head) error,
) error {
	changed := map[string]bool{}
	for i := range batch {
		m := &batch[i]
		h := heads[m.Conversation]
		if h == nil {
			h = &head{id: uint32(len(heads) + 1)}
			heads[m.Conversation] = h
		}
		changed[m.Conversation] = true
		offset, behind := h.add(m)
		if err := insert(*h, m, offset, behind); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if err := save(name, *heads[name]); err != nil {
			return err
		}
	}
	return nil
}

// bisect returns the first offset below next by which a conversation has reached a time. firstFrom returns the first
// message from an offset on, and the greatest time up to it.
func bisect(
	next chat.Offset, unixNanos int64, firstFrom func(chat.Offset) (_ chat.Offset, latest int64, found bool, _ error),
) (answer chat.Offset, answered bool, _ error) {
	for low, high := chat.Offset(0), next; low < high; {
		middle := (low + high) / 2
		offset, latest, found, err := firstFrom(middle)
		if err != nil {
			return 0, false, err
		}
		if found && latest < unixNanos {
			low = offset + 1
			continue
		}
		high = middle
		if found {
			answer = offset
			answered = true
		}
	}
	return answer, answered, nil
}

// A feed passes committed messages to the follower.
type feed chan chat.Record

func newFeed() feed { return make(feed, 1024) }

func (f feed) publish(m chat.Message, offset chat.Offset) {
	m.Key = bytes.Clone(m.Key)
	m.Body = bytes.Clone(m.Body)
	f <- chat.Record{Message: m, Offset: offset}
}

func (f feed) Follow(ctx context.Context) (iter.Seq2[chat.Record, error], error) {
	return func(yield func(chat.Record, error) bool) {
		for {
			select {
			case r := <-f:
				if !yield(r, nil) {
					return
				}
			case <-ctx.Done():
				yield(chat.Record{}, ctx.Err())
				return
			}
		}
	}, nil
}

// A groupCommit shares transactions of type T among writers, in a store that has one at a time. Those who arrive during
// a commit share the next, which the first of them makes. No timer is involved.
type groupCommit[T any] struct {
	// transact calls write in a transaction, and commits that unless write fails.
	transact func(write func(T) error) error

	committing sync.Mutex
	mu         sync.Mutex // guards forming
	forming    *group[T]
}

type group[T any] struct {
	writes []func(T) error
	err    error
	done   chan struct{}
}

// do returns once a write has been committed. If one write fails, its whole group does.
func (c *groupCommit[T]) do(write func(T) error) error {
	c.mu.Lock()
	leads := c.forming == nil
	if leads {
		c.forming = &group[T]{done: make(chan struct{})}
	}
	g := c.forming
	g.writes = append(g.writes, write)
	c.mu.Unlock()
	if leads {
		c.lead(g)
	}
	<-g.done
	return g.err
}

func (c *groupCommit[T]) lead(g *group[T]) {
	c.committing.Lock()
	defer c.committing.Unlock()
	c.mu.Lock()
	c.forming = nil
	c.mu.Unlock()
	g.err = c.transact(func(tx T) error {
		for _, write := range g.writes {
			if err := write(tx); err != nil {
				return err
			}
		}
		return nil
	})
	close(g.done)
}
