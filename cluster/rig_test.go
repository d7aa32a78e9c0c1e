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
	"github.com/braidlog/braid/internal/view/settings"
)

// waitTimeout is how long a test waits for what has to happen. None passes or fails by being quick.
const waitTimeout = time.Minute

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

// eventually polls for what no call waits for.
func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(5 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: %v", what, err)
		}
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

// hosts gives each node of the process a loopback port that no other has had.
var hosts struct {
	sync.Mutex
	used map[string]bool
}

func freeAddr(t testing.TB) string {
	hosts.Lock()
	defer hosts.Unlock()
	// Ports from below the range that outgoing connections take theirs from stay free while a node is down.
	for port := 10_000 + os.Getpid()%100*200; port < 32_000; port++ {
		addr := fmt.Sprint("127.0.0.1:", port)
		if hosts.used[addr] {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil {
			if hosts.used == nil {
				hosts.used = map[string]bool{}
			}
			hosts.used[addr] = true
			must(t, l.Close())
			return addr
		}
	}
	t.Fatal("no port is free")
	return ""
}

// add describes one more node, and does not start it.
func (r *rig) add() *node {
	n := &node{dir: filepath.Join(r.t.TempDir(), "store")}
	n.config = cluster.Config{Name: string(rune('a' + len(r.nodes))), Addr: freeAddr(r.t), Timeout: waitTimeout, ElectionTimeout: 300 * time.Millisecond}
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

// wantNoSnapshots checks that no node has repaired itself, which would hide that it had diverged.
func (r *rig) wantNoSnapshots() {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if bytes.Contains(r.logged, []byte("fetches a snapshot")) {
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
	ctx, cancel := context.WithTimeout(r.t.Context(), waitTimeout)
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
	eventually(r.t, "the transfer", func() error { return r.client().Transfer(r.t.Context(), n.config.Name) })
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
	if must(t, err); !slices.Equal(got, want) {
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

func collect[T any](into *[]T, failure *error) func(T, error) bool {
	return func(item T, err error) bool {
		*into, *failure = append(*into, item), errors.Join(*failure, err)
		return err == nil
	}
}

func answersOf(ctx context.Context, s *braid.Store) (a answers, err error) {
	var topics []string
	s.Topics(ctx)(collect(&topics, &err))
	for _, topic := range topics {
		s.Queues(ctx, topic)(collect(&a.Queues, &err))
	}
	for _, q := range a.Queues {
		s.Queue(q.Topic, q.Queue).Read(ctx, braid.Start)(collect(&a.Records, &err))
	}
	s.Cursors(ctx, "", "")(collect(&a.Cursors, &err))
	s.Scheduled(ctx, "")(collect(&a.Scheduled, &err))
	if err == nil {
		a.Token, err = s.Token(ctx)
	}
	return a, err
}

// wantEqual checks that all nodes that are up give the same answers, and so have logs of the same length.
func (r *rig) wantEqual() {
	r.t.Helper()
	eventually(r.t, "equal answers", func() error { // a leader's background work may come between two nodes' turns
		var first *answers
		for _, n := range r.nodes {
			if n.Store == nil {
				continue
			}
			a, err := answersOf(r.t.Context(), n.Store)
			if must(r.t, err); first == nil {
				first = &a
			} else if !reflect.DeepEqual(&a, first) {
				return fmt.Errorf("node %s has %d messages to %s, and another %d to %s", n.config.Name, len(a.Records), a.Token, len(first.Records), first.Token)
			}
		}
		return nil
	})
}

// smallLogs makes both logs roll, and the Raft log be trimmed, after a few writes.
func smallLogs(c *replica.Config) {
	c.KeepBytes, c.Store.CheckpointBytes = 32<<10, 64<<10
	c.Store.BuiltIn = map[settings.ID]settings.Value{settings.SegmentBytes: 64 << 10}
}

// holders returns the files under a directory that hold some text.
func holders(t testing.TB, dir, text string) (paths []string) {
	must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		if bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
		if errors.Is(err, os.ErrNotExist) { // as a file that has been merged is
			return nil
		}
		return err
	}))
	return paths
}
