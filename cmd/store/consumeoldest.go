package main

import (
	"container/heap"
	"errors"
	"time"

	"github.com/braidlog/braid"
)

// printOldestFirst merges the queues by the times at which their messages were stored, so that a run with
// a limit cannot pass over the same queue for ever.
func (k *consumer) printOldestFirst() error {
	var waiting backlogHeap
	for b, err := range k.backlogs() {
		if err != nil {
			return err
		}
		found, err := k.peek(b)
		if err != nil {
			return err
		}
		if found {
			heap.Push(&waiting, b)
		} else if err := k.printBacklog(b, nil); err != nil { // which passes offsets that have no messages
			return err
		}
	}
	for len(waiting) > 0 && k.left > 0 {
		b := heap.Pop(&waiting).(*queueBacklog)
		err := k.printBacklog(b, func(r *braid.Record) bool {
			b.oldest = sortTime(r)
			return len(waiting) == 0 || b.before(waiting[0])
		})
		if errors.Is(err, errNotNext) {
			heap.Push(&waiting, b)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// peek finds when a backlog's first message was stored, if it has one.
func (k *consumer) peek(b *queueBacklog) (found bool, _ error) {
	for r, err := range b.queue.Read(k.ctx, max(b.next, b.info.First), braid.Limit(1)) {
		if errors.Is(err, braid.ErrTrimmed) { // since it was listed, which printing will report
			return true, nil
		}
		b.oldest = sortTime(&r)
		return true, err
	}
	return false, nil
}

// sortTime returns the time by which a message takes its turn. One from the future was stored before the
// clock was put right, and would otherwise wait behind all that has come since.
func sortTime(r *braid.Record) time.Time {
	if r.StoredAt.After(time.Now()) {
		return time.Time{}
	}
	return r.StoredAt
}

// before orders backlogs by their first messages. Those of one batch go by their queues' names.
func (b *queueBacklog) before(other *queueBacklog) bool {
	if !b.oldest.Equal(other.oldest) {
		return b.oldest.Before(other.oldest)
	}
	return b.info.Queue < other.info.Queue
}

// A backlogHeap is a heap.Interface with the oldest first.
type backlogHeap []*queueBacklog

func (h backlogHeap) Len() int           { return len(h) }
func (h backlogHeap) Less(i, j int) bool { return h[i].before(h[j]) }
func (h backlogHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *backlogHeap) Push(b any)        { *h = append(*h, b.(*queueBacklog)) }

func (h *backlogHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
