//go:build unix

package cluster_test

import (
	"maps"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

// A history is every call that a test has made, timed by the test's own clock.
type history struct {
	t     *testing.T
	began time.Time

	mu       sync.Mutex
	topics   map[string][]porcupine.Operation
	verdicts map[verdict]int
}

func newHistory(t *testing.T) *history {
	return &history{t: t, began: time.Now(), topics: map[string][]porcupine.Operation{}, verdicts: map[verdict]int{}}
}

// begin sends a call, and returns a function that waits for its result and records it.
func (h *history) begin(client int, p *process, c *call) (await func() result) {
	called := time.Since(h.began)
	replied := p.send(request{Call: c})
	return func() result {
		r := replied().Result
		op := porcupine.Operation{ClientId: client, Input: c, Output: r, Call: int64(called), Return: int64(time.Since(h.began)), Metadata: p.Name}
		if r.Verdict == failed {
			h.t.Errorf("node %s, %+v: %s", p.Name, c, r.Error)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.topics[c.Topic] = append(h.topics[c.Topic], op)
		h.verdicts[r.Verdict]++
		return r
	}
}

// retry makes a call until it is done.
func (h *history) retry(p *process, c call) (r result) {
	h.t.Helper()
	clustertest.Eventually(h.t, string(c.Kind), func() error {
		r = h.begin(0, p, &c)()
		return r.err()
	})
	return r
}

// check reads what each topic has come to, once all clients have stopped, and checks its calls against that.
func (h *history) check(p *process) {
	h.t.Helper()
	for _, topic := range slices.Sorted(maps.Keys(h.topics)) {
		end := h.readEnd(p, topic)
		h.audit(topic, end)
		ops := resolve(h.topics[topic], end)
		if verdict := porcupine.CheckOperationsTimeout(topicModel, ops, 0); verdict != porcupine.Ok {
			_, info := porcupine.CheckOperationsVerbose(topicModel, ops, clustertest.Timeout)
			path := filepath.Join(h.t.ArtifactDir(), topic+".html")
			must(h.t, porcupine.VisualizePath(topicModel, info, path))
			h.t.Fatalf("the history of topic %s is not linearizable; -artifacts keeps %s", topic, path)
		}
	}
}

// An ending is the messages that a topic is left with.
type ending struct {
	queues   [queueCount][]observation
	bySerial map[int]observation
}

func (h *history) readEnd(p *process, topic string) ending {
	h.t.Helper()
	end := ending{bySerial: map[int]observation{}}
	for queue := range queueCount {
		h.retry(p, call{Kind: readCursor, Topic: topic, Queue: queue})
		end.queues[queue] = h.retry(p, call{Kind: readFrom, Topic: topic, Queue: queue, Offset: braid.Start}).Messages
		for _, m := range end.queues[queue] {
			if first, twice := end.bySerial[m.Serial]; twice {
				h.t.Errorf("topic %s has %+v again as %+v", topic, first, m)
			}
			end.bySerial[m.Serial] = m
		}
	}
	return end
}

// audit checks that every message which a receipt or a read has shown is still there, with the same ID and
// time, and that nothing is there of a write that was refused.
func (h *history) audit(topic string, end ending) {
	h.t.Helper()
	for _, op := range h.topics[topic] {
		c, r := op.Input.(*call), op.Output.(result)
		for _, seen := range r.Messages {
			var kept observation
			if queue := end.queues[seen.Queue]; int(seen.Offset) < len(queue) {
				kept = queue[seen.Offset]
			}
			if seen.Duplicate {
				kept.Serial, kept.Duplicate = seen.Serial, true
			}
			if kept != seen {
				h.t.Errorf("node %s has answered %+v with %+v, and in the end there is %+v", op.Metadata, c, seen, kept)
			}
		}
		if kept := end.of(c); len(kept) > 0 && r.Verdict != done && r.Verdict != unknown {
			h.t.Errorf("node %s has refused %+v with %q, and in the end there is %+v", op.Metadata, c, r.Error, kept)
		}
	}
}

// of returns those of a call's messages that have been stored.
func (e ending) of(c *call) (kept []observation) {
	for _, d := range c.Messages {
		if m, found := e.bySerial[d.Serial]; found {
			kept = append(kept, m)
		}
	}
	return kept
}

// resolve returns the calls that have had an effect or an answer, or may have. One whose outcome is unknown
// never returns, and each such call doubles the search. So a write of messages is given the outcome that the
// ending shows: none, or those very offsets. That takes batches whose messages have no dedupe keys.
func resolve(ops []porcupine.Operation, end ending) (resolved []porcupine.Operation) {
	for _, op := range ops {
		c, r := op.Input.(*call), op.Output.(result)
		kept := end.of(c)
		switch {
		case r.Verdict == done, r.Verdict == conflict:
		case r.Verdict != unknown, slices.Contains(readKinds, c.Kind), len(c.Messages) > 0 && len(kept) == 0:
			continue
		case len(kept) > 0:
			op.Output, op.Return = result{Messages: kept}, math.MaxInt64
		default:
			op.Return = math.MaxInt64
		}
		resolved = append(resolved, op)
	}
	return resolved
}
