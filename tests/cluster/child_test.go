//go:build unix

package cluster_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/testkit/clustertest"
	"github.com/braidlog/braid/internal/view/settings"
)

// childVariable holds a childConfig, in the environment of a process that is to be a node.
const childVariable = "BRAID_TEST_NODE"

type childConfig struct {
	Name, Addr, Dir             string
	Peers                       []string
	Authority, Certificate, Key string            // files
	Routes                      map[string]string // what to dial in place of each peer, if anything
	// SegmentBytes, unless zero, comes with a small Raft log and short timeouts in place of the defaults.
	SegmentBytes int64
}

func (c childConfig) loadTLS() (*tls.Config, error) {
	return cluster.LoadTLS(c.Authority, c.Certificate, c.Key)
}

// create makes the node's directory the first member of a new cluster.
func (c childConfig) create() error {
	if c.SegmentBytes == 0 {
		return cluster.Create(c.Dir, cluster.Config{Name: c.Name, Addr: c.Addr})
	}
	return replica.Create(c.forFaults())
}

// open starts the node. One that has the defaults goes through the public API.
func (c childConfig) open(ctx context.Context) (*braid.Store, error) {
	certificates, err := c.loadTLS()
	if err != nil {
		return nil, err
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if c.SegmentBytes == 0 {
		return cluster.Open(ctx, c.Dir, cluster.Config{
			Name: c.Name, Addr: c.Addr, Peers: c.Peers, TLS: certificates, Options: braid.Options{Logger: logger},
		})
	}
	config := c.forFaults()
	config.Store.Logger = logger
	config.Security.TLS = certificates
	e, err := replica.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	s := new(braid.Store)
	engine.Bind(s, e)
	return s, nil
}

// forFaults returns a configuration that cluster.Config cannot express: both logs are small, so that they roll and are
// trimmed after a few writes, and connections go through the routes.
func (c childConfig) forFaults() replica.Config {
	config := replica.Config{
		Store: engine.Defaults(c.Dir), Name: c.Name, Addr: c.Addr, Peers: c.Peers,
		Timeout: 700 * time.Millisecond, ElectionTimeout: 200 * time.Millisecond,
	}
	clustertest.SmallLogs(&config)
	config.Store.BuiltIn[settings.SegmentBytes] = settings.Value(c.SegmentBytes)
	config.Security.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, cmp.Or(c.Routes[addr], addr))
	}
	return config
}

// A request asks a child for one of these, or else for nothing but a reply.
type request struct {
	ID        int64
	Call      *call
	FillBytes int
	Summary   bool
	// DenyDescriptors takes away the right to open any more files, and AllowDescriptors gives it back.
	DenyDescriptors, AllowDescriptors bool
}

// A reply answers the request with the same ID.
type reply struct {
	ID            int64
	Result        result
	Summary       summary
	PeakHeapBytes uint64 // since the last request for nothing
}

// runChild serves requests side by side until they end, and then closes the node.
func runChild(ctx context.Context, c childConfig, requests <-chan request, send func(reply)) error {
	var heap heapGauge
	go heap.watch(ctx)
	s, err := c.open(ctx)
	if err != nil {
		return err
	}
	var serving sync.WaitGroup
	for r := range requests {
		serving.Go(func() { send(r.serve(ctx, s, &heap)) })
	}
	serving.Wait()
	return s.Close()
}

func (r request) serve(ctx context.Context, s *braid.Store, heap *heapGauge) reply {
	answer := reply{ID: r.ID}
	var err error
	switch {
	case r.Call != nil:
		answer.Result, err = r.Call.perform(ctx, s)
	case r.FillBytes > 0:
		err = fillStore(ctx, s, r.FillBytes)
	case r.DenyDescriptors || r.AllowDescriptors:
		err = allowDescriptors(r.AllowDescriptors)
	case r.Summary:
		answer.Summary, err = summarize(ctx, s)
	default:
		answer.PeakHeapBytes = heap.take()
	}
	if err != nil {
		answer.Result = result{Verdict: verdictOf(err), Error: err.Error()}
	}
	return answer
}

// fillStore appends about so many bytes that do not compress, in messages of 1 KiB over a thousand queues.
func fillStore(ctx context.Context, s *braid.Store, bytes int) error {
	var b braid.Batch
	noise, body := rand.NewChaCha8([32]byte{}), make([]byte, 1<<10)
	for i := range bytes / len(body) {
		_, _ = noise.Read(body) // which cannot fail
		if err := b.Append("filler", fmt.Sprint(i%1000), braid.Message{Key: body[:8], Body: body}); err != nil {
			return err
		}
		if b.Len() == 1<<10 || i+1 == bytes/len(body) {
			if _, err := s.Write(ctx, &b); err != nil {
				return err
			}
			b.Reset()
		}
	}
	return nil
}

// A summary stands for the answers of a store of any size.
type summary struct {
	Messages int64
	Digest   string // of all queues and cursors, and of all messages with their offsets, IDs and times
	Token    braid.Token
}

func summarize(ctx context.Context, s *braid.Store) (sum summary, err error) {
	var queues []braid.QueueInfo
	var cursors []braid.CursorInfo
	s.Queues(ctx, "")(clustertest.Collect(&queues, &err))
	s.Cursors(ctx, "", "")(clustertest.Collect(&cursors, &err))
	digest := sha256.New()
	line := fmt.Appendln(nil, queues, cursors)
	digest.Write(line)
	for i := 0; i < len(queues) && err == nil; i++ {
		err = s.Queue(queues[i].Topic, queues[i].Queue).Scan(ctx, braid.Start, func(r *braid.Record) bool {
			sum.Messages++
			line = fmt.Appendln(line[:0], r.Offset, r.ID(), r.StoredAt.UnixNano(), r.Time.UnixNano(), len(r.Key), len(r.Body))
			line = append(append(line, r.Key...), r.Body...)
			digest.Write(line)
			return true
		})
	}
	if err != nil {
		return sum, err
	}
	sum.Digest = fmt.Sprintf("%x", digest.Sum(nil))
	sum.Token, err = s.Token(ctx)
	return sum, err
}

// A heapGauge samples the bytes of the heap's objects, those that wait to be collected included.
type heapGauge struct {
	mu   sync.Mutex
	peak uint64
}

func (g *heapGauge) watch(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
		metrics.Read(sample)
		g.mu.Lock()
		g.peak = max(g.peak, sample[0].Value.Uint64())
		g.mu.Unlock()
	}
}

func (g *heapGauge) take() (peak uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	peak, g.peak = g.peak, 0
	return peak
}
