package cluster_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func TestDeletionThroughAFollowerReachesTransactionsDeadLettersAndReceipts(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, leader, follower := t.Context(), r.nodes[0], r.nodes[1]
	r.lead(leader)
	m := braid.Message{Key: []byte(secret), Body: []byte(secret)}
	letter := m
	letter.Headers = []braid.Header{{Key: "dead-letter.topic", Value: []byte("t")}, {Key: "dead-letter.offset", Value: []byte("0")}}
	var written, prepared braid.Batch
	must(t, errors.Join(written.Append("t", "gone", m), written.Append("failed", "gone", letter), written.SetDedupeKey("k")))
	must(t, errors.Join(prepared.Append("t", "gone", m), prepared.Append("t", "q", braid.Message{Body: []byte("kept")})))
	_, err := follower.Write(ctx, &written)
	must(t, err)
	must(t, follower.Prepare(ctx, "tx", &prepared, time.Hour))

	must(t, follower.Queue("t", "gone").Delete(ctx))
	must(t, follower.Erase(ctx))
	for _, n := range r.nodes {
		if paths := holders(t, n.dir, secret); len(paths) > 0 {
			t.Errorf("it is still in %v", paths)
		}
	}
	receipts, err := r.nodes[2].Commit(ctx, "tx")
	if err != nil || len(receipts) != 2 || !receipts[0].Deleted || receipts[1].Deleted {
		t.Errorf("the commit gives %+v, %v", receipts, err)
	}
	receipts, err = leader.Write(ctx, &written)
	if err != nil || len(receipts) != 2 || !receipts[0].Deleted || !receipts[0].Duplicate {
		t.Errorf("the duplicate gives %+v, %v", receipts, err)
	}
	leader.want(t, "q", "kept")
	r.wantEqual()
}

func TestDeletionsAtOnceThroughAllNodesCountAMessageOnce(t *testing.T) {
	const messages = 20
	r := newRig(t, 3, nil)
	for range messages {
		r.nodes[0].put(t, "q", "x")
	}
	var deleted atomic.Int64
	for offset := range braid.Offset(messages) {
		var running sync.WaitGroup
		for _, n := range r.nodes {
			running.Go(func() {
				count, err := n.Queue("t", "q").DeleteAt(t.Context(), offset)
				if err != nil {
					t.Error(err)
				}
				deleted.Add(count)
			})
		}
		running.Wait()
	}
	if deleted.Load() != messages {
		t.Errorf("the deletions count %d of %d messages", deleted.Load(), messages)
	}
}
