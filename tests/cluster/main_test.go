//go:build unix

package cluster_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/braidlog/braid/internal/base/childproc"
)

var (
	faultsFlag    = flag.Int("faults", 8, "faults in the history of three processes")
	seedFlag      = flag.Uint64("seed", 0, "seed of the faults and the clients (default random)")
	failoversFlag = flag.Int("failovers", 0, "deaths of the leader to time, of each sort")
	rejoinFlag    = flag.Int("rejoin-mib", 8, "size of the store that a wiped node rejoins")
)

// TestMain runs the tests, or else one node for a test in another process.
func TestMain(m *testing.M) {
	childproc.AnswerIfAsked(childVariable, runChild)
	os.Exit(m.Run())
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

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
