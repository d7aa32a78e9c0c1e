//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/braidlog/braid"
)

const (
	// clientsPerNode includes one that only reads, so that reads go on where writes are held up.
	clientsPerNode = 4
	// callsPerTopic is when the clients move on to a new topic, since the checker's cost grows faster than its input.
	callsPerTopic = 500
)

// A workload is clients on all nodes that contend for the queues of one topic.
type workload struct {
	*history
	stop func() // and waits for them

	choosing      sync.Mutex
	calls, serial int
	next          [queueCount]braid.Offset // that the queues of the present topic are known to have reached
	unanswered    []draft                  // with dedupe keys, to be sent again
}

func startWorkload(c *trio, seed uint64) *workload {
	w := &workload{history: newHistory(c.t)}
	ctx, cancel := context.WithCancel(c.t.Context())
	var clients sync.WaitGroup
	for id := range clientsPerNode * len(c.nodes) {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(seed, uint64(1+id))); ctx.Err() == nil; {
				call := w.choose(random, id%clientsPerNode == 0)
				w.learn(call, w.begin(id, c.nodes[id/clientsPerNode], call)())
				time.Sleep(time.Duration(random.IntN(25)) * time.Millisecond)
			}
		})
	}
	w.stop = func() {
		cancel()
		clients.Wait()
	}
	c.t.Cleanup(func() {
		for _, p := range c.nodes {
			p.kill() // since a client of one that is stopped would wait for ever
		}
		w.stop()
	})
	return w
}

func (w *workload) topic() string { return fmt.Sprintf("t%04d", w.calls/callsPerTopic) }

func (w *workload) choose(random *rand.Rand, onlyReads bool) *call {
	w.choosing.Lock()
	defer w.choosing.Unlock()
	w.calls++
	if w.calls%callsPerTopic == 0 {
		w.next, w.unanswered = [queueCount]braid.Offset{}, nil
	}
	c := &call{Topic: w.topic(), Queue: random.IntN(queueCount), Key: random.IntN(keyCount)}
	c.Offset = max(w.next[c.Queue]-braid.Offset(random.IntN(8)), 0)
	if random.IntN(25) == 0 {
		c.Deadline = time.Duration(1+random.IntN(3000)) * time.Microsecond
	}
	switch n := random.IntN(20); {
	case onlyReads || n < 5:
		c.Kind = readKinds[random.IntN(len(readKinds))]
	case n == 5:
		c.Kind = commitCursor
	case n == 6:
		c.Kind = advanceCursor
	case n < 11:
		c.Kind, c.Moves = writeBatch, random.IntN(2) == 0
		for _, queue := range random.Perm(queueCount)[:2+random.IntN(queueCount-1)] {
			c.Messages = append(c.Messages, w.draft(random, queue, random.IntN(8) == 0))
		}
	case n < 17:
		c.Kind, c.Messages = appendOne, []draft{w.draft(random, c.Queue, n < 13)}
	default:
		d := w.draft(random, c.Queue, random.IntN(4) == 0)
		d.DedupeKey = fmt.Sprint(w.calls/30, "-", random.IntN(2))
		if len(w.unanswered) > 0 {
			d.Queue, d.DedupeKey = w.unanswered[0].Queue, w.unanswered[0].DedupeKey
			w.unanswered = w.unanswered[1:]
		}
		c.Kind, c.Messages = appendOne, []draft{d}
	}
	return c
}

func (w *workload) draft(random *rand.Rand, queue int, expects bool) draft {
	w.serial++
	return draft{Serial: w.serial, Queue: queue, Key: random.IntN(keyCount), Padding: random.IntN(300), Expects: expects, Next: w.next[queue]}
}

func (w *workload) learn(c *call, r result) {
	w.choosing.Lock()
	defer w.choosing.Unlock()
	if c.Topic != w.topic() {
		return
	}
	for _, m := range r.Messages {
		w.next[m.Queue] = max(w.next[m.Queue], m.Offset+1)
	}
	if r.Verdict == unknown && c.Kind == appendOne && c.Messages[0].DedupeKey != "" {
		w.unanswered = append(w.unanswered, c.Messages[0])
	}
}
