//go:build unix

package cluster_test

import (
	"fmt"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/braidlog/braid"
)

// topicModel is one topic of a store that is not replicated. A batch joins its queues, so they are checked together.
var topicModel = porcupine.Model{
	Init: func() any {
		var s topicState
		for queue := range s.cursors {
			s.cursors[queue] = braid.Start
		}
		return s
	},
	Step: func(state, input, output any) (bool, any) {
		c, got := input.(*call), output.(result)
		next, want := state.(topicState).step(c)
		return got.Verdict == unknown || got.Verdict == want.Verdict && got.Number == want.Number && slices.EqualFunc(got.Messages, want.Messages, samePlace), next
	},
	Equal: func(a, b any) bool {
		x, y := a.(topicState), b.(topicState)
		return x.cursors == y.cursors && slices.EqualFunc(x.queues[:], y.queues[:], slices.Equal)
	},
	DescribeOperation: func(input, output any) string { return fmt.Sprintf("%+v: %+v", input, output) },
}

// samePlace leaves out IDs and times, which the model cannot foresee.
func samePlace(a, b observation) bool {
	return a.Serial == b.Serial && a.Duplicate == b.Duplicate && a.Queue == b.Queue && a.Offset == b.Offset
}

type topicState struct {
	queues  [queueCount][]*draft // by offset
	cursors [queueCount]braid.Offset
}

// step returns the state after a call, and the call's result.
func (s topicState) step(c *call) (_ topicState, r result) {
	switch c.Kind {
	case appendOne, writeBatch:
		return s.write(c)
	case commitCursor:
		s.cursors[c.Queue] = c.Offset
	case advanceCursor:
		s.cursors[c.Queue] = max(s.cursors[c.Queue], c.Offset)
	case readCursor:
		r.Number = int64(s.cursors[c.Queue])
	case readInfo:
		r.Number = int64(len(s.queues[c.Queue]))
	case readCount:
		r.Number = max(int64(len(s.queues[c.Queue]))-int64(c.Offset), 0)
	case readFrom:
		r.Messages = s.from(c.Queue, int(c.Offset))
	case readNewest:
		r.Messages = s.from(c.Queue, len(s.queues[c.Queue])-pageSize)
	case readKey:
		r.Messages = s.withKey(c.Queue, c.Key, pageSize)
	case readLatest:
		for queue := range queueCount {
			r.Messages = append(r.Messages, s.withKey(queue, c.Key, 1)...)
		}
	}
	return s, r
}

func (s topicState) write(c *call) (next topicState, r result) {
	next = s
	for i := range c.Messages {
		d := &c.Messages[i]
		queue := next.queues[d.Queue]
		offset := slices.IndexFunc(queue, func(old *draft) bool { return d.DedupeKey != "" && old.DedupeKey == d.DedupeKey })
		duplicate := offset >= 0
		if !duplicate {
			offset = len(queue)
			if d.Expects && d.Next != braid.Offset(offset) {
				return s, result{Verdict: conflict}
			}
			next.queues[d.Queue] = append(slices.Clip(queue), d)
		}
		r.Messages = append(r.Messages, observation{Serial: d.Serial, Duplicate: duplicate, Queue: d.Queue, Offset: braid.Offset(offset)})
	}
	if c.Moves {
		next.cursors[c.Queue] = c.Offset
	}
	return next, r
}

func (s topicState) at(queue, offset int) observation {
	return observation{Serial: s.queues[queue][offset].Serial, Queue: queue, Offset: braid.Offset(offset)}
}

func (s topicState) from(queue, first int) (seen []observation) {
	for offset := max(first, 0); offset < len(s.queues[queue]); offset++ {
		seen = append(seen, s.at(queue, offset))
	}
	return seen
}

func (s topicState) withKey(queue, key, limit int) (seen []observation) {
	for offset, d := range slices.Backward(s.queues[queue]) {
		if d.Key == key && len(seen) < limit {
			seen = append(seen, s.at(queue, offset))
		}
	}
	return seen
}
