// Package clustertest has what the tests of a cluster share, whether its nodes run in one process or in several.
package clustertest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/view/settings"
)

// Timeout is how long a test waits for what has to happen. No test passes or fails by being quick.
const Timeout = time.Minute

// Eventually polls until check succeeds, and fails the test after [Timeout].
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); ; time.Sleep(5 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: %v", what, err)
		}
	}
}

// Collect returns the body of a loop that gathers an iterator's items and its error.
func Collect[T any](into *[]T, failure *error) func(T, error) bool {
	return func(item T, err error) bool {
		*into = append(*into, item)
		*failure = errors.Join(*failure, err)
		return err == nil
	}
}

// SmallLogs makes both of a node's logs roll, and its Raft log be trimmed, after a few writes.
func SmallLogs(c *replica.Config) {
	c.KeepBytes = 32 << 10
	c.Store.CheckpointBytes = 64 << 10
	c.Store.BuiltIn = map[settings.ID]settings.Value{settings.SegmentBytes: 64 << 10}
}

// Each test binary has its own range of ports, since they may run at the same time. The ranges lie below that of
// outgoing connections, so a port stays free while its node is down.
var (
	// InProcessPorts are for the tests of package cluster.
	InProcessPorts = &Ports{first: 10_000, count: 22_000}
	// ChildPorts are for the tests in tests/cluster.
	ChildPorts = &Ports{first: 7500, count: 2500}
)

// Ports is a range of loopback ports, which are given out in turn. It is safe for concurrent use.
type Ports struct {
	first, count int
	tried        atomic.Int64
}

// FreeAddr returns the address of the next port that is free.
func (p *Ports) FreeAddr(t testing.TB) string {
	t.Helper()
	start := os.Getpid() % 100 * (p.count / 100) // so that two runs of one binary seldom meet
	for range p.count {
		port := p.first + (start+int(p.tried.Add(1)))%p.count
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			continue
		}
		if err := l.Close(); err != nil {
			t.Fatal(err)
		}
		return l.Addr().String()
	}
	t.Fatal("no port is free")
	return ""
}
