package crashtest

import (
	"context"
	"fmt"

	"github.com/braidlog/braid"
)

// auditChurn checks that the churner's queues are as some history of the sessions would leave them,
// and returns the model of that. The store must be at rest, with no cleaner running.
func auditChurn(ctx context.Context, s *braid.Store, m churnModel, w workload, journals []*journal) (churnModel, error) {
	found := map[queueName]holding{}
	for _, name := range churnQueues {
		q := s.Queue(name.topic, name.queue)
		h, err := readHolding(ctx, q, w)
		if err == nil {
			err = checkIndexes(ctx, q, w, h)
		}
		if err != nil {
			return m, violationf("%v: %w", name, err)
		}
		found[name] = h
	}
	m, err := explainChurn(m, w, journals, found)
	if err != nil {
		return m, violationf("no history explains the cleaned topics; with every acknowledged call, %w", err)
	}
	return m, nil
}

// explainChurn looks for the chores that survived: of each session the first so many, from all that
// are owed to all that were begun. If there are none, the error is about those acknowledged.
func explainChurn(m churnModel, w workload, journals []*journal, found map[queueName]holding) (_ churnModel, failure error) {
	if len(journals) == 0 {
		return m.narrowedTo(found)
	}
	j := journals[0]
	acked, owed := j.acked[churner], j.owed(journals[1:])[churner]
	for seq := owed; seq < acked; seq++ {
		if w.chore(j.session, seq).verb == erase {
			owed = seq + 1
		}
	}
	for seq := 0; seq <= j.begun(churner); seq++ {
		if seq >= owed {
			explained, err := explainChurn(m, w, journals[1:], found)
			if err == nil {
				return explained, nil
			}
			if seq == acked {
				failure = err
			}
		}
		m = m.after(w.chore(j.session, seq), seq < acked)
	}
	return m, failure
}

// readHolding reads a queue, and checks that its messages are whole and in order.
func readHolding(ctx context.Context, q *braid.Queue, w workload) (h holding, err error) {
	for r, err := range q.Read(ctx, braid.Start) {
		if err != nil {
			return h, fmt.Errorf("read: %w", err)
		}
		c, err := w.choreOf(&r)
		if err != nil {
			return h, err
		}
		if r.Offset < h.next {
			return h, fmt.Errorf("%v follows offset %d", sight(&r), h.next-1)
		}
		h.items, h.next = append(h.items, item{c, r.Offset}), r.Offset+1
	}
	info, err := q.Info(ctx)
	h.next = info.Next
	return h, err
}

// checkIndexes holds a queue's count, and each key's value, against what reading it gave.
func checkIndexes(ctx context.Context, q *braid.Queue, w workload, h holding) error {
	info, err := q.Info(ctx)
	if err != nil {
		return err
	}
	if info.Messages != int64(len(h.items)) {
		return fmt.Errorf("it counts %d messages, and gives %d", info.Messages, len(h.items))
	}
	for n := range churnKeys {
		want, _ := h.latest(churnKey(n))
		if want.tombstone {
			want = item{}
		}
		got, err := latestItem(ctx, q, w, churnKey(n))
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("the latest %s is %v and not %v as read", churnKey(n), got, want)
		}
	}
	return nil
}

// latestItem returns the zero item if the key has no value.
func latestItem(ctx context.Context, q *braid.Queue, w workload, key string) (item, error) {
	records, err := q.Latest(ctx, []byte(key))
	if err != nil {
		return item{}, fmt.Errorf("get the latest %s: %w", key, err)
	}
	if records[0] == nil {
		return item{}, nil
	}
	c, err := w.choreOf(records[0])
	return item{c, records[0].Offset}, err
}
