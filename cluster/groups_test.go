package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

func TestMessageThatTakesLeadersDownBecomesADeadLetter(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, stop := context.WithCancel(t.Context())
	var groups sync.WaitGroup
	defer groups.Wait()
	defer stop()
	type death struct {
		node    *node
		attempt int
	}
	deaths := make(chan death, 2*len(r.nodes))
	r.nodes[0].put(t, "q", "before", "poison", "after")
	for _, n := range r.nodes {
		groups.Go(func() {
			opts := braid.GroupOptions{MaxAttempts: 1, Backoff: time.Nanosecond}
			err := n.Topic("t").Consume(ctx, "g", opts, func(_ context.Context, d *braid.Delivery) error {
				if string(d.Body) != "poison" {
					return d.Output.Append("t-out", "q", d.Message)
				}
				// To the others, a node that is cut off and never answers is one that has died.
				r.setCut(n, true)
				deaths <- death{n, d.Attempt}
				<-ctx.Done()
				return ctx.Err()
			})
			wantError(t, err, context.Canceled)
		})
	}
	first, second := <-deaths, <-deaths
	if first.attempt != 1 || second.attempt != 1 {
		t.Errorf("the deaths came in attempts %d and %d", first.attempt, second.attempt)
	}
	// The first node makes a majority again. Its log is behind, so it cannot lead.
	r.setCut(first.node, false)
	defer r.setCut(second.node, false)
	for topic, want := range map[string][]string{"g.dead-letters": {"poison"}, "t-out": {"before", "after"}} {
		clustertest.Eventually(t, topic, func() error {
			var got []string
			for m, err := range first.node.Queue(topic, "q").Read(ctx, braid.Start) {
				if err != nil {
					return err
				}
				got = append(got, string(m.Body))
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("got %q, want %q", got, want)
			}
			return nil
		})
	}
}

func TestResetOnOneNodeReachesALoopOnAnother(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, a, b := t.Context(), r.nodes[0], r.nodes[1]
	a.put(t, "q", "0", "1", "2", "3")
	must(t, a.Queue("t", "q").Cursor("g").Commit(ctx, 1))
	var got []braid.Offset
	for m, err := range b.Queue("t", "q").Cursor("g").Follow(ctx, braid.Limit(4)) {
		must(t, err)
		got = append(got, m.Offset)
		if len(got) == 2 {
			must(t, a.Queue("t", "q").Cursor("g").Commit(ctx, 1))
			_, err := b.Queue("t", "q").Info(ctx) // which waits until the node has the reset
			must(t, err)
		}
	}
	if want := []braid.Offset{1, 2, 1, 2}; !slices.Equal(got, want) {
		t.Errorf("got the offsets %v, want %v", got, want)
	}
	r.wantEqual()
}
