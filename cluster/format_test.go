package cluster_test

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

// A fixture is a directory with three nodes of one cluster, as a release wrote them. It never changes.
//
//	a  was closed.
//	b  lost power. Its Raft log has committed entries, of every kind, that its store lacks.
//	c  joined late and was killed. It has what an interrupted swap of Raft logs leaves.
type fixture string

const (
	format1 fixture = "testdata/format1"
	format2 fixture = "testdata/format2"
)

func (x fixture) nodes() string   { return filepath.Join(string(x), "nodes.tar.gz") }
func (x fixture) answers() string { return filepath.Join(string(x), "answers.txt") }

var fixtureTime = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// A fixtureRig is a rig whose nodes know each other by addresses that do not exist. A call to one goes to that
// node's own port while it is up, and otherwise nowhere.
type fixtureRig struct {
	*rig
	up sync.Map // of loopback addresses, by storedAddr
}

func storedAddr(name string) string { return name + ".invalid:7420" }

// newFixtureRig has the clocks start at a time, and hardly move, so that nothing comes due.
func newFixtureRig(t *testing.T, start time.Time, adjust func(*replica.Config)) *fixtureRig {
	f := new(fixtureRig)
	var readings atomic.Int64
	f.rig = newRig(t, 0, func(c *replica.Config) {
		c.Listen, c.Addr, c.Peers, c.Security = c.Addr, storedAddr(c.Name), []string{storedAddr("a")}, f.security()
		c.Store.Now = func() time.Time { return start.Add(time.Duration(readings.Add(1)) * time.Microsecond) }
		adjust(c)
	})
	return f
}

func (f *fixtureRig) security() transport.Security {
	return transport.Security{PlainTCP: true, Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		own, up := f.up.Load(addr)
		if !up {
			return nil, errors.New("the node is down")
		}
		return new(net.Dialer).DialContext(ctx, network, own.(string))
	}}
}

// connect lets the others call a node.
func (f *fixtureRig) connect(n *node) { f.up.Store(storedAddr(n.config.Name), n.config.Addr) }

// open returns a copy of the fixture's nodes, none of which is started.
func (x fixture) open(t *testing.T) *fixtureRig {
	f, dir := newFixtureRig(t, fixtureTime.Add(time.Minute), func(*replica.Config) {}), t.TempDir()
	unpack(t, x.nodes(), dir)
	for range 3 {
		n := f.add()
		n.dir = filepath.Join(dir, n.config.Name)
	}
	t.Cleanup(f.up.Clear) // before any node gives up its port
	return f
}

func unpack(t *testing.T, path, dir string) {
	file, err := os.Open(path)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	plain, err := gzip.NewReader(file)
	must(t, err)
	for archive := tar.NewReader(plain); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		data, err := io.ReadAll(archive)
		must(t, err)
		if to := filepath.Join(dir, h.Name); h.Typeflag == tar.TypeDir {
			must(t, os.MkdirAll(to, 0o700))
		} else {
			must(t, os.WriteFile(to, data, 0o600))
		}
	}
}

// transcript puts a store's answers in words that do not depend on which fields its types have.
func transcript(ctx context.Context, s *braid.Store) (string, error) {
	a, err := answersOf(ctx, s)
	var open []braid.Transaction
	s.Transactions(ctx, "")(clustertest.Collect(&open, &err))
	var text strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	at := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	for _, q := range a.Queues {
		say("queue %s/%s first %d next %d messages %d", q.Topic, q.Queue, q.First, q.Next, q.Messages)
	}
	for _, r := range a.Records {
		say("message %s/%s %d id %s stored %s time %s key %q lookup %q tag %q body %.24q bytes %d crc %08x tombstone %t",
			r.Topic, r.Queue, r.Offset, r.ID(), at(r.StoredAt), at(r.Time), r.Key, r.LookupKeys, r.Tag,
			r.Body, len(r.Body), crc32.ChecksumIEEE(r.Body), r.Body == nil)
		for _, h := range r.Headers {
			say("  header %q %q null %t", h.Key, h.Value, h.Value == nil)
		}
	}
	for _, c := range a.Cursors {
		say("cursor %s %s/%s offset %d committed %s", c.Group, c.Topic, c.Queue, c.Offset, at(c.CommittedAt))
	}
	for _, m := range a.Scheduled {
		say("scheduled %s/%s id %s due %s", m.Topic, m.Queue, m.ID, at(m.DeliverAt))
	}
	for _, tx := range open {
		say("transaction %s messages %d deadline %s", tx.Name, tx.Messages, at(tx.Deadline))
	}
	return text.String(), err
}

func wantTranscript(ctx context.Context, n *node, want string) error {
	got, err := transcript(ctx, n.Store)
	if err == nil && got != want {
		err = fmt.Errorf("node %s answers\n%s\nwant\n%s", n.config.Name, got, want)
	}
	return err
}

func TestNodesOfFormat1StillOpen(t *testing.T) { testNodesStillOpen(t, format1) }
func TestNodesOfFormat2StillOpen(t *testing.T) { testNodesStillOpen(t, format2) }

func testNodesStillOpen(t *testing.T, x fixture) {
	f, ctx := x.open(t), t.Context()
	want, err := os.ReadFile(x.answers())
	must(t, err)
	b := f.nodes[1]
	behind, err := braid.Open(b.dir, braid.Options{ReadOnly: true})
	must(t, err)
	had, err := transcript(ctx, behind)
	must(t, errors.Join(err, behind.Close()))
	if had == string(want) {
		t.Fatal("node b has nothing left to apply")
	}
	for _, n := range f.nodes { // each from its own files, since none can call another yet
		f.start(n)
		clustertest.Eventually(t, "alone", func() error {
			return wantTranscript(cluster.Local(ctx), n, string(want))
		})
	}
	for _, n := range f.nodes {
		f.connect(n)
	}
	for _, n := range f.nodes {
		must(t, wantTranscript(ctx, n, string(want)))
	}
	if again, err := b.Queue("t", "once").Append(ctx, braid.Message{}, braid.DedupeKey("k")); err != nil || !again.Duplicate {
		t.Errorf("a repeated dedupe key gives %+v, %v", again, err)
	}
	_, err = b.Commit(ctx, "open")
	must(t, err)
	f.nodes[2].want(t, "tx", "committed", "open")
	// Node b has written with this release what the others had from the fixture, and each record is where theirs is.
	f.wantEqual()
	f.wantNoSnapshots()
}

func TestARaftLogOfANewerFormatIsRefused(t *testing.T) {
	const versionAt, checksumAt, newer = 8, 36, 1 << 20 // in a segment's header
	f := format2.open(t)
	for _, n := range f.nodes {
		segments, err := filepath.Glob(filepath.Join(n.dir, "raft", "0*"))
		must(t, err)
		last := segments[len(segments)-1] // as after an upgrade
		data, err := os.ReadFile(last)
		must(t, err)
		binary.LittleEndian.PutUint32(data[versionAt:], newer)
		binary.LittleEndian.PutUint32(data[checksumAt:], crc32.Checksum(data[:checksumAt], crc32.MakeTable(crc32.Castagnoli)))
		must(t, os.WriteFile(last, data, 0o600))
		wantError(t, f.open(n), braid.ErrNewerFormat)
		if len(holders(t, last, string(data))) == 0 {
			t.Errorf("node %s has changed the segment", n.config.Name)
		}
	}
}
