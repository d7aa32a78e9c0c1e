package crashtest

import (
	"context"
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// auditChurn checks that the churner's queues are as some history of the sessions would leave them,
// and returns the model of that. The store must be at rest, with no cleaner running.
func auditChurn(
	ctx context.Context, s *braid.Store, m churnModel, w workload, journals []*journal,
) (churnModel, error) {
	found := churnContents{}
	for _, name := range churnQueues {
		contents, err := readContents(ctx, name.In(s), w)
		if err != nil {
			return m, violationf("%v: %w", name, err)
		}
		if err := checkIndexes(ctx, name.In(s), w, contents); err != nil {
			return m, violationf("%v: %w", name, err)
		}
		found[name] = contents
	}
	m, err := explainChurn(m, w, journals, found)
	if err != nil {
		return m, violationf("no history explains the cleaned topics; with every acknowledged call, %w", err)
	}
	return m, nil
}

// explainChurn looks for the chores that survived: of each session the first so many, from all that
// are owed to all that were begun. If there are none, the error is about those acknowledged.
func explainChurn(m churnModel, w workload, journals []*journal, found churnContents) (_ churnModel, failure error) {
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

// readContents reads a queue, and checks that its messages are whole and in order.
func readContents(ctx context.Context, q *braid.Queue, w workload) (*refmodel.Queue[*item], error) {
	contents := &refmodel.Queue[*item]{}
	for r, err := range q.Read(ctx, braid.Start) {
		if err != nil {
			return nil, fmt.Errorf("read: %w", err)
		}
		c, err := w.choreOf(&r)
		if err != nil {
			return nil, err
		}
		if r.Offset < contents.Next {
			return nil, fmt.Errorf("%v follows offset %d", refmodel.FingerprintOf(&r), contents.Next-1)
		}
		contents.Add(newItem(c, r.Offset))
	}
	info, err := q.Info(ctx)
	if err != nil {
		return nil, err
	}
	contents.Next = info.Next
	return contents, nil
}

// checkIndexes compares a queue's count, and each key's value, with what reading it gave.
func checkIndexes(ctx context.Context, q *braid.Queue, w workload, contents *refmodel.Queue[*item]) error {
	info, err := q.Info(ctx)
	if err != nil {
		return err
	}
	if info.Messages != int64(len(contents.Messages)) {
		return fmt.Errorf("it counts %d messages, and gives %d", info.Messages, len(contents.Messages))
	}
	for n := range churnKeys {
		want, found := contents.Newest(churnKey(n))
		if found && want.Tombstone {
			want = nil
		}
		got, err := latestItem(ctx, q, w, churnKey(n))
		if err != nil {
			return err
		}
		if !sameItem(got, want) {
			return fmt.Errorf("the latest %s is %v and not %v as read", churnKey(n), got, want)
		}
	}
	return nil
}

// latestItem returns a key's value, or nil if the key has no value.
func latestItem(ctx context.Context, q *braid.Queue, w workload, key string) (*item, error) {
	records, err := q.Latest(ctx, []byte(key))
	if err != nil {
		return nil, fmt.Errorf("get the latest %s: %w", key, err)
	}
	if records[0] == nil {
		return nil, nil
	}
	c, err := w.choreOf(records[0])
	if err != nil {
		return nil, err
	}
	return newItem(c, records[0].Offset), nil
}
