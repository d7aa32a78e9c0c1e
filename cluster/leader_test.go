package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

func TestWhatComesDueHappensOnceUnderANewLeader(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, a, b, c := t.Context(), r.nodes[0], r.nodes[1], r.nodes[2]
	r.lead(a)
	must(t, b.Configure(ctx, "", map[string]string{"log.cleaner.backoff.ms": "20"}))
	must(t, b.Configure(ctx, "brief", map[string]string{"retention.ms": "300"}))
	var batch braid.Batch
	must(t, batch.Append("t", "prepared", braid.Message{Body: []byte("committed")}))
	must(t, b.Prepare(ctx, "kept", &batch, time.Hour))
	must(t, b.Prepare(ctx, "left", &batch, 300*time.Millisecond))
	_, err := b.Queue("brief", "q").Append(ctx, braid.Message{Body: []byte("expires")})
	must(t, err)
	_, err = b.Queue("t", "q").Append(ctx, braid.Message{Body: []byte("later")}, braid.DeliverAt(time.Now().Add(300*time.Millisecond)))
	must(t, err)
	r.stop(a)
	for _, err := range c.Queue("t", "q").Follow(ctx, braid.Start, braid.Limit(1)) {
		must(t, err)
	}
	clustertest.Eventually(t, "the timeout and retention", func() error {
		var open []braid.Transaction
		info, err := c.Queue("brief", "q").Info(ctx)
		c.Transactions(ctx, "")(clustertest.Collect(&open, &err))
		if err == nil && (len(open) != 1 || info.Messages > 0) {
			return fmt.Errorf("there are %+v and %+v", open, info)
		}
		return err
	})
	_, err = c.Commit(ctx, "kept")
	must(t, err)
	r.start(a)
	a.want(t, "q", "later")
	a.want(t, "prepared", "committed")
	r.wantEqual()
}

func TestAGroupOnEveryNodeHandlesEachMessageOnce(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, stop := context.WithCancel(t.Context())
	var groups sync.WaitGroup
	for _, n := range r.nodes {
		groups.Go(func() {
			err := n.Topic("t").Consume(ctx, "g", braid.GroupOptions{}, func(_ context.Context, d *braid.Delivery) error {
				return d.Output.Append("out", "q", braid.Message{Body: fmt.Append(d.Body, " on ", n.config.Name)})
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("the group has ended with %v", err)
			}
		})
	}
	for i, n := range append(r.nodes[:3:3], r.nodes[0]) {
		r.lead(n)
		r.nodes[1].put(t, "q", fmt.Sprint(i))
		for out, err := range r.nodes[2].Queue("out", "q").Follow(ctx, braid.Offset(i), braid.Limit(1)) {
			must(t, err)
			if string(out.Body) != fmt.Sprint(i, " on ", n.config.Name) {
				t.Errorf("output %d is %q", i, out.Body)
			}
		}
	}
	stop()
	groups.Wait()
}

func TestTheLeaderKeepsTheCap(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, b := t.Context(), r.nodes[1]
	r.lead(r.nodes[0])
	must(t, b.Configure(ctx, "", map[string]string{"store.max.bytes": "16777216", "segment.bytes": "1048576"}))
	q, m := b.Queue("t", "q"), braid.Message{Body: make([]byte, 1<<20-1<<10)}
	var stored braid.Offset
	var err error
	for ; err == nil && stored < 20; stored++ {
		_, err = q.Append(ctx, m)
	}
	wantError(t, err, braid.ErrStoreFull)
	must(t, b.Configure(ctx, "", map[string]string{"store.full.policy": "drop.oldest"}))
	receipt, err := q.Append(ctx, m)
	must(t, err)
	if info, err := q.Info(ctx); err != nil || info.First == 0 || receipt.Offset != stored-1 {
		t.Errorf("after %d messages, got %+v, %+v, %v", stored-1, receipt, info, err)
	}
	r.wantEqual()
}
