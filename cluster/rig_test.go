package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/cluster/certs"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/testkit/clustertest"
	"github.com/braidlog/braid/internal/testkit/decoded"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// A rig is a cluster in this process, on loopback and under TLS, whose nodes can be cut off.
type rig struct {
	t         *testing.T
	authority certs.Pair
	nodes     []*node
	adjust    func(*replica.Config)

	mu     sync.Mutex
	conns  map[net.Conn][2]*node
	logged []byte
}

type node struct {
	*braid.Store // nil while it is down
	dir          string
	config       cluster.Config
	cut          bool // under the rig's lock
}

// newRig starts so many nodes. adjust may be nil.
func newRig(t *testing.T, nodes int, adjust func(*replica.Config)) *rig {
	t.Parallel()
	return newSerialRig(t, nodes, adjust)
}

// newSerialRig is newRig for a test that has the process to itself.
func newSerialRig(t *testing.T, nodes int, adjust func(*replica.Config)) *rig {
	authority, err := certs.NewAuthority()
	must(t, err)
	r := &rig{t: t, authority: authority, adjust: adjust, conns: map[net.Conn][2]*node{}}
	for i := range nodes {
		n := r.add()
		if i == 0 {
			must(t, cluster.Create(n.dir, n.config))
		}
		r.start(n)
	}
	return r
}

// add describes one more node, and does not start it.
func (r *rig) add() *node {
	n := &node{dir: filepath.Join(r.t.TempDir(), "store")}
	n.config = cluster.Config{
		Name: string(rune('a' + len(r.nodes))), Addr: clustertest.InProcessPorts.FreeAddr(r.t), Timeout: clustertest.Timeout, ElectionTimeout: 300 * time.Millisecond,
	}
	n.config.Options.Logger = slog.New(slog.NewTextHandler(r, nil))
	var err error
	n.config.TLS, err = r.authority.TLS(n.config.Name, "127.0.0.1")
	must(r.t, err)
	cluster.Adjust(&n.config, func(c *replica.Config) {
		c.Security.Dial = func(ctx context.Context, _, addr string) (net.Conn, error) { return r.dial(ctx, n, addr) }
		if r.adjust != nil {
			r.adjust(c)
		}
	})
	r.mu.Lock()
	r.nodes = append(r.nodes, n)
	r.mu.Unlock()
	r.t.Cleanup(func() { r.stop(n) })
	return n
}

// Write takes the nodes' logs.
func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logged = append(r.logged, line...)
	return r.t.Output().Write(line)
}

func (r *rig) hasLogged(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Contains(r.logged, []byte(text))
}

// wantNoSnapshots checks that no node has repaired itself, which would hide that it had diverged.
func (r *rig) wantNoSnapshots() {
	r.t.Helper()
	if r.hasLogged("fetches a snapshot") {
		r.t.Error("a node has fetched a snapshot")
	}
}

func (r *rig) addrs() (addrs []string) {
	for _, n := range r.nodes {
		addrs = append(addrs, n.config.Addr)
	}
	return addrs
}

func (r *rig) open(n *node) (err error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), clustertest.Timeout)
	defer cancel()
	c := n.config
	c.Peers = r.addrs()
	n.Store, err = cluster.Open(ctx, n.dir, c)
	return err
}

func (r *rig) start(n *node) {
	r.t.Helper()
	must(r.t, r.open(n))
}

func (r *rig) stop(n *node) {
	r.t.Helper()
	if s := n.Store; s != nil {
		n.Store = nil
		must(r.t, s.Close())
	}
}

func (r *rig) dial(ctx context.Context, from *node, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.Index(r.addrs(), addr)
	if i < 0 || from.cut || r.nodes[i].cut {
		return nil, errors.Join(errors.New("the network is cut"), conn.Close())
	}
	r.conns[conn] = [2]*node{from, r.nodes[i]}
	return conn, nil
}

// setCut takes a node off the network, or puts it back.
func (r *rig) setCut(n *node, cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n.cut = cut
	for conn, ends := range r.conns {
		if ends[0].cut || ends[1].cut {
			_ = conn.Close() // perhaps for the second time
			delete(r.conns, conn)
		}
	}
}

func (r *rig) client() cluster.Client {
	return cluster.Client{Peers: r.addrs(), TLS: r.nodes[0].config.TLS}
}

func (r *rig) status() []cluster.Member {
	r.t.Helper()
	members, err := r.client().Status(r.t.Context())
	must(r.t, err)
	return members
}

// lead makes a node the leader.
func (r *rig) lead(n *node) {
	r.t.Helper()
	clustertest.Eventually(r.t, "the transfer", func() error {
		return r.client().Transfer(r.t.Context(), n.config.Name)
	})
}

func (n *node) put(t testing.TB, queue string, bodies ...string) (last braid.Receipt) {
	t.Helper()
	for _, body := range bodies {
		var err error
		last, err = n.Queue("t", queue).Append(t.Context(), braid.Message{Key: []byte(body), Body: []byte(body)})
		must(t, err)
	}
	return last
}

// fill appends about so many bytes, in many entries.
func (n *node) fill(t testing.TB, bytes int) {
	t.Helper()
	for i := range bytes >> 12 {
		_, err := n.Queue("filler", "q").Append(t.Context(), braid.Message{Key: fmt.Append(nil, i%7), Body: make([]byte, 1<<12)})
		must(t, err)
	}
}

func bodiesOf(ctx context.Context, s *braid.Store, queue string) (bodies []string, _ error) {
	for r, err := range s.Queue("t", queue).Read(ctx, braid.Start) {
		if err != nil {
			return nil, err
		}
		bodies = append(bodies, string(r.Body))
	}
	return bodies, nil
}

func (n *node) want(t testing.TB, queue string, want ...string) {
	t.Helper()
	got, err := bodiesOf(t.Context(), n.Store, queue)
	must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("node %s has %q, want %q", n.config.Name, got, want)
	}
}

// answers is all that a store has to say.
type answers struct {
	Queues    []braid.QueueInfo
	Records   []braid.Record
	Cursors   []braid.CursorInfo
	Scheduled []braid.ScheduledMessage
	Token     braid.Token
}

func answersOf(ctx context.Context, s *braid.Store) (a answers, err error) {
	var topics []string
	s.Topics(ctx)(clustertest.Collect(&topics, &err))
	for _, topic := range topics {
		s.Queues(ctx, topic)(clustertest.Collect(&a.Queues, &err))
	}
	for _, q := range a.Queues {
		s.Queue(q.Topic, q.Queue).Read(ctx, braid.Start)(clustertest.Collect(&a.Records, &err))
	}
	s.Cursors(ctx, "", "")(clustertest.Collect(&a.Cursors, &err))
	s.Scheduled(ctx, "")(clustertest.Collect(&a.Scheduled, &err))
	if err == nil {
		a.Token, err = s.Token(ctx)
	}
	return a, err
}

// wantEqual checks that all nodes that are up give the same answers, and so have logs of the same length.
func (r *rig) wantEqual() {
	r.t.Helper()
	// A leader's background work may come between two nodes' turns.
	clustertest.Eventually(r.t, "equal answers", func() error {
		var first *answers
		for _, n := range r.nodes {
			if n.Store == nil {
				continue
			}
			a, err := answersOf(r.t.Context(), n.Store)
			must(r.t, err)
			if first == nil {
				first = &a
			} else if !reflect.DeepEqual(&a, first) {
				return fmt.Errorf("node %s has %d messages to %s, and another %d to %s", n.config.Name, len(a.Records), a.Token, len(first.Records), first.Token)
			}
		}
		return nil
	})
}

// holders returns the files under a directory that hold some text.
func holders(t testing.TB, dir, text string) (paths []string) {
	must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		if bytes.Contains(decoded.File(path, data), []byte(text)) {
			paths = append(paths, path)
		}
		if errors.Is(err, os.ErrNotExist) { // as a file that has been merged is
			return nil
		}
		return err
	}))
	return paths
}
