//go:build unix

package cluster_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/testkit/clustertest"
)

// TestTimeToFailOver logs how long after the signal to a leader a write on another node is acknowledged.
func TestTimeToFailOver(t *testing.T) {
	if *failoversFlag == 0 {
		t.Skip("only measures, and needs -failovers")
	}
	c, random := newTrio(t, asShipped), rand.New(rand.NewPCG(chooseSeed(t), 0))
	write := request{Call: &call{Kind: appendOne, Topic: "t", Messages: []draft{{Padding: 100}}}}
	for _, death := range []struct {
		signal       string
		strike, undo func(*process)
	}{
		{"SIGKILL", (*process).kill, (*process).start},
		{"SIGSTOP", (*process).pause, (*process).resume},
	} {
		var times []time.Duration
		for range *failoversFlag {
			c.awaitCaughtUp()
			// So that the links are up again, and the death falls anywhere between two heartbeats.
			time.Sleep(time.Duration(300+random.IntN(100)) * time.Millisecond)
			leader := c.leader()
			writer := c.besides(leader)[random.IntN(2)]
			_, err := writer.ask(write)
			must(t, err)
			began := time.Now()
			death.strike(leader)
			clustertest.Eventually(t, "a write", func() error {
				_, err := writer.ask(write)
				return err
			})
			times = append(times, time.Since(began).Round(time.Millisecond))
			death.undo(leader)
		}
		slices.Sort(times)
		t.Logf("%s: median %v, worst %v, of %v", death.signal, (times[(len(times)-1)/2]+times[len(times)/2])/2, slices.Max(times), times)
	}
	c.awaitCaughtUp()
	c.finish()
}
