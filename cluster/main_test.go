//go:build unix

package cluster_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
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
