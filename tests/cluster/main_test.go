//go:build unix

package cluster_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

var (
	faultsFlag    = flag.Int("faults", 8, "faults in the history of three processes")
	seedFlag      = flag.Uint64("seed", 0, "seed of the faults and the clients (default random)")
	failoversFlag = flag.Int("failovers", 0, "deaths of the leader to time, of each sort")
	rejoinFlag    = flag.Int("rejoin-mib", 8, "size of the store that a wiped node rejoins")
)

// TestMain runs the tests, or else one node for a test in another process.
func TestMain(m *testing.M) {
	description := os.Getenv(childVariable)
	if description == "" {
		os.Exit(m.Run())
	}
	if err := runChild(description); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// chooseSeed returns what a test draws its choices from. How processes interleave is not among those.
func chooseSeed(t *testing.T) uint64 {
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("-seed=%d", seed)
	return seed
}

// waitTimeout is how long a test waits for what has to happen. No test passes or fails by being quick.
const waitTimeout = time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until check succeeds, and fails the test after waitTimeout.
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

// collect returns the body of a loop that gathers an iterator's items and its error.
func collect[T any](into *[]T, failure *error) func(T, error) bool {
	return func(item T, err error) bool {
		*into = append(*into, item)
		*failure = errors.Join(*failure, err)
		return err == nil
	}
}

// freeAddrs returns loopback addresses that stay free while their node is down. Their ports are below those of outgoing
// connections, and below those of the public package's tests, which may run at the same time.
func freeAddrs(t testing.TB, count int) (addrs []string) {
	for port := 7500 + os.Getpid()%200*10; port < 10_000 && len(addrs) < count; port++ {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			continue
		}
		addrs = append(addrs, l.Addr().String())
		must(t, l.Close())
	}
	if len(addrs) < count {
		t.Fatal("no port is free")
	}
	return addrs
}
