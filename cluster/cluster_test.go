package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

func TestElectionAndWritesOnEveryNode(t *testing.T) {
	r := newRig(t, 3, nil)
	var all []string
	for round := range 3 {
		for i, n := range r.nodes {
			all = append(all, fmt.Sprint(round, n.config.Name))
			receipt := n.put(t, "q", all[len(all)-1])
			other := r.nodes[(i+1)%3]
			if got, err := other.Get(t.Context(), receipt.ID()); err != nil || int(got.Offset) != len(all)-1 || !got.StoredAt.Equal(receipt.StoredAt) {
				t.Fatalf("another node has %+v, %v for %+v", got, err, receipt)
			}
		}
		for _, n := range r.nodes {
			r.stop(n)
		}
		for _, n := range r.nodes {
			r.start(n)
		}
	}
	r.nodes[2].want(t, "q", all...)
	r.wantEqual()
	roles := map[cluster.Role]int{}
	for _, m := range r.status() {
		roles[m.Role]++
	}
	if roles[cluster.Leader] != 1 || roles[cluster.Follower] != 2 {
		t.Errorf("the roles are %v", roles)
	}
}

func TestFailoverDeposesTheLeader(t *testing.T) {
	r := newRig(t, 3, nil)
	a, b := r.nodes[0], r.nodes[1]
	r.lead(a)
	a.put(t, "q", "before")
	r.setCut(a, true)
	// It takes itself for the leader a while longer, and must acknowledge neither a write nor a read.
	soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := a.Queue("t", "q").Append(soon, braid.Message{Body: []byte("given up")})
	wantError(t, err, context.DeadlineExceeded)
	retried := make(chan error, 1)
	go func() {
		_, err := a.Queue("t", "q").Append(t.Context(), braid.Message{Body: []byte("retried")})
		retried <- err
	}()
	b.put(t, "q", "after")
	soon, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = bodiesOf(soon, a.Store, "q")
	wantError(t, err, context.DeadlineExceeded)
	if stale, err := bodiesOf(cluster.Local(t.Context()), a.Store, "q"); err != nil || !slices.Equal(stale, []string{"before"}) || len(retried) > 0 {
		t.Fatalf("the node that is cut off has %q, %v, and has answered %d writes", stale, err, len(retried))
	}
	r.setCut(a, false)
	must(t, <-retried)
	a.want(t, "q", "before", "after", "retried")
	r.wantEqual()
}

func TestWritesAcrossChangesOfLeaderAreStoredOnce(t *testing.T) {
	r := newRig(t, 3, clustertest.SmallLogs)
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	sent := make([][]string, 9)
	for w := range sent {
		writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				receipt, err := r.nodes[w%3].Queue("t", fmt.Sprint(w)).Append(t.Context(), braid.Message{Body: fmt.Append(nil, i)})
				if errors.Is(err, braid.ErrOutcomeUnknown) { // on a node that has needed a snapshot
					next, err := r.nodes[w%3].Queue("t", fmt.Sprint(w)).Append(t.Context(), braid.Message{Body: fmt.Append(nil, i)}, braid.ExpectNext(braid.Offset(i)))
					receipt = next
					if errors.Is(err, braid.ErrConflict) {
						receipt.Offset = braid.Offset(i)
					}
				} else if err != nil || int(receipt.Offset) != i {
					t.Errorf("message %d of writer %d has offset %d: %v", i, w, receipt.Offset, err)
					return
				}
				sent[w] = append(sent[w], fmt.Sprint(i))
			}
		})
	}
	for round := range 6 {
		n := r.nodes[round%3]
		r.lead(n)
		if round%2 == 1 {
			r.setCut(n, true)
			r.nodes[(round+1)%3].put(t, "beside", "x")
			r.setCut(n, false)
		}
		n.put(t, "beside", "y")
	}
	stop()
	writers.Wait()
	for w, bodies := range sent {
		r.nodes[0].want(t, fmt.Sprint(w), bodies...)
	}
	r.wantEqual()
}

func TestWithoutAMajority(t *testing.T) {
	r := newRig(t, 3, func(c *replica.Config) {
		if c.Name == "a" {
			c.Timeout = time.Second
		}
	})
	a := r.nodes[0]
	r.nodes[1].put(t, "q", "kept")
	r.wantEqual()
	for _, n := range r.nodes {
		r.stop(n)
	}
	r.start(a)
	_, err := a.Queue("t", "q").Append(t.Context(), braid.Message{Body: []byte("refused")})
	if wantError(t, err, cluster.ErrUnavailable); errors.Is(err, braid.ErrOutcomeUnknown) || !strings.Contains(err.Error(), "no leader") {
		t.Errorf("a write that never left fails with %v", err)
	}
	if got, err := bodiesOf(cluster.Local(t.Context()), a.Store, "q"); err != nil || len(got) != 1 {
		t.Errorf("a local read gives %q, %v", got, err)
	}
	stats, err := a.Stats(t.Context())
	must(t, err)
	if stats.Health == nil {
		t.Error("the node calls itself healthy")
	}
	r.start(r.nodes[1])
	r.nodes[1].want(t, "q", "kept")
}

func TestRefusalsAreTheSameAsInOneStore(t *testing.T) {
	r := newRig(t, 3, nil)
	r.lead(r.nodes[0])
	ctx, b, c := t.Context(), r.nodes[1], r.nodes[2]
	must(t, b.Configure(ctx, "compacted", map[string]string{"cleanup.policy": "compact"}))
	// They travel in one bundle as a rule, and one's refusal must not touch its neighbours.
	var writers sync.WaitGroup
	for i := range 30 {
		writers.Go(func() {
			m, want := braid.Message{Key: []byte{byte(i)}, Body: []byte{}}, error(nil)
			if i%3 == 0 {
				m.Key, want = nil, braid.ErrInvalid
			}
			if _, err := c.Queue("compacted", "q").Append(ctx, m); !errors.Is(err, want) {
				t.Errorf("message %d: got %v, want %v", i, err, want)
			}
		})
	}
	writers.Wait()
	if info, err := b.Queue("compacted", "q").Info(ctx); err != nil || info.Next != 20 {
		t.Errorf("got %+v, %v", info, err)
	}
	first, err := b.Queue("t", "q").Append(ctx, braid.Message{Body: []byte("x")}, braid.DedupeKey("k"))
	must(t, err)
	again, err := c.Queue("t", "q").Append(ctx, braid.Message{Body: []byte("x")}, braid.DedupeKey("k"))
	must(t, err)
	if !again.Duplicate || again.ID() != first.ID() {
		t.Errorf("got %+v after %+v", again, first)
	}
	_, err = c.Queue("t", "q").Append(ctx, braid.Message{}, braid.ExpectNext(0))
	wantError(t, err, braid.ErrConflict)
	_, err = c.Commit(ctx, "never prepared")
	wantError(t, err, braid.ErrNotFound)
	r.wantEqual()
}

func TestOnlyTheClusterPackageLinksRaft(t *testing.T) {
	for pkg, links := range map[string]bool{"..": false, "../admin": false, "../metrics": false, ".": true} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		must(t, err)
		if strings.Contains(string(deps), "go.etcd.io/raft") != links {
			t.Errorf("%s links Raft: %t", pkg, !links)
		}
	}
}
