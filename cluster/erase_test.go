package cluster_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/cluster/replica"
)

const secret = "a-secret-to-be-erased"

func TestErasureReachesEveryFile(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, a, b, c := t.Context(), r.nodes[0], r.nodes[1], r.nodes[2]
	r.lead(a)
	b.put(t, "q", "kept", secret, "too")
	r.wantEqual()
	for _, n := range r.nodes {
		if len(holders(t, filepath.Join(n.dir, "raft"), secret)) == 0 || len(holders(t, filepath.Join(n.dir, "commitlog"), secret)) == 0 {
			t.Fatalf("node %s never had it", n.config.Name)
		}
	}
	r.stop(c)
	_, err := b.DeleteKey(ctx, "t", []byte(secret))
	must(t, err)
	wantError(t, b.Erase(ctx), cluster.ErrUnavailable)
	if stats, err := b.Stats(ctx); err != nil || !stats.Erasing {
		t.Errorf("with a node down, got %+v, %v", stats, err)
	}
	r.start(c)
	must(t, b.Erase(ctx))
	joiner := r.add()
	r.start(joiner)
	for _, n := range r.nodes {
		if paths := holders(t, n.dir, secret); len(paths) > 0 {
			t.Errorf("it is still in %v", paths)
		}
		r.stop(n)
	}
	for _, n := range r.nodes {
		r.start(n)
	}
	c.put(t, "q", "more")
	joiner.want(t, "q", "kept", "too", "more")
	r.wantEqual()
}

// A watchedConn tells when it is closed.
type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// Node b leads, c has erased, and a has yet to. A snapshot comes from the first member, which is a.
func TestErasureReachesASnapshotThatIsFetchedMeanwhile(t *testing.T) {
	for name, copier := range map[string]func(*rig) *node{
		"by a joiner": (*rig).add,
		"by a member that has erased already": func(r *rig) *node {
			c := r.nodes[2]
			r.stop(c)
			must(r.t, os.RemoveAll(filepath.Join(c.dir, "commitlog")))
			return c
		},
	} {
		t.Run(name, func(t *testing.T) { eraseDuringSnapshot(t, copier) })
	}
}

func eraseDuringSnapshot(t *testing.T, copier func(*rig) *node) {
	type heldAddr struct{} // in the context of the erasure's calls
	answered, answer := context.WithCancel(t.Context())
	defer answer()
	copied, release := context.WithCancel(t.Context())
	r := newRig(t, 3, func(c *replica.Config) {
		dial := c.Security.Dial
		c.ElectionTimeout = 2 * time.Second // so that the lead stays where it is
		c.Security.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			held := ctx.Value(heldAddr{})
			if held == addr {
				<-copied.Done()
			}
			conn, err := dial(ctx, network, addr)
			if held != nil && err == nil {
				conn = watchedConn{conn, answer}
			}
			return conn, err
		}
	})
	a, b := r.nodes[0], r.nodes[1]
	r.lead(b)
	b.put(t, "q", "kept", secret)
	_, err := b.DeleteKey(t.Context(), "t", []byte(secret))
	must(t, err)
	var erasing sync.WaitGroup
	defer erasing.Wait()
	defer release()
	erasing.Go(func() {
		defer answer()
		err = b.Erase(context.WithValue(t.Context(), heldAddr{}, a.config.Addr))
	})
	<-answered.Done()
	n := copier(r)
	if r.start(n); len(holders(t, n.dir, secret)) == 0 {
		t.Fatal("the snapshot never had it")
	}
	release()
	erasing.Wait()
	must(t, err)
	if paths := holders(t, n.dir, secret); len(paths) > 0 {
		t.Errorf("it is still in %v", paths)
	}
}
