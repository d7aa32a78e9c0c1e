//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/testkit/clustertest"
)

func TestAWipedNodeRejoinsWhileWritesGoOn(t *testing.T) {
	c := newTrio(t, asShipped)
	leader := c.leader()
	began := time.Now()
	_, err := leader.ask(request{FillBytes: *rejoinFlag << 20})
	must(t, err)
	c.awaitCaughtUp()
	t.Logf("%d MiB written in %v", *rejoinFlag, time.Since(began).Round(time.Millisecond))

	wiped := c.besides(leader)[0]
	others := c.besides(wiped)
	w := startWriters(t, others)
	time.Sleep(time.Second) // for a rate to compare with
	t.Logf("before: %s", w.lap())
	wiped.wipe()
	for _, p := range others {
		t.Logf("before: node %s, peak heap %d MiB", p.Name, peakHeapMiB(p))
	}
	w.lap()
	began = time.Now()
	wiped.start()
	_, err = wiped.ask(request{Call: &call{Kind: readInfo, Topic: "none"}}) // which waits for Open, and so for its vote
	must(t, err)
	c.awaitCaughtUp()
	t.Logf("rejoined in %v; meanwhile: %s", time.Since(began).Round(time.Millisecond), w.lap())
	snapshots := c.logged("has installed a snapshot.* node=" + wiped.Name)
	_, last, _ := strings.Cut(snapshots[len(snapshots)-1], "from=")
	t.Logf("snapshots since it first joined: %d, the last from %s", len(snapshots)-1, last)
	for _, p := range c.nodes {
		t.Logf("meanwhile: node %s, peak heap %d MiB (leader %t, sender %t, receiver %t)", p.Name, peakHeapMiB(p), p == leader, strings.Contains(last, p.Addr), p == wiped)
	}

	w.stop()
	if got, want := c.finish().Messages, int64(*rejoinFlag<<10+w.total); got != want {
		t.Errorf("the nodes have %d messages, and have acknowledged %d", got, want)
	}
}

// peakHeapMiB is since the last time that it was asked, or else the start of the process.
func peakHeapMiB(p *process) uint64 {
	answer, err := p.ask(request{})
	must(p.t, err)
	return answer.PeakHeapBytes >> 20
}

// writers append 1 KiB at a time, as fast as that is acknowledged.
type writers struct {
	stop func() // and waits for them

	mu           sync.Mutex
	total, count int
	since        time.Time
	longest      time.Duration
}

func startWriters(t *testing.T, nodes []*process) *writers {
	w := &writers{since: time.Now()}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for id := range 8 {
		running.Go(func() {
			for serial := 0; ctx.Err() == nil; serial++ {
				d := draft{Serial: serial, Queue: id, Padding: 1 << 10, DedupeKey: fmt.Sprint(serial)}
				w.write(t, nodes[id%len(nodes)], d)
			}
		})
	}
	w.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(w.stop)
	return w
}

// write tries again, under the draft's dedupe key, what a slow machine has let time out.
func (w *writers) write(t *testing.T, p *process, d draft) {
	began := time.Now()
	for t.Context().Err() == nil {
		answer, err := p.ask(request{Call: &call{Kind: appendOne, Topic: "t", Messages: []draft{d}}})
		if err == nil {
			break
		}
		if answer.Result.Verdict == failed || time.Since(began) > clustertest.Timeout {
			t.Error(err)
			return
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.total++
	w.count++
	w.longest = max(w.longest, time.Since(began))
}

// lap describes the writes since the last lap.
func (w *writers) lap() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	text := fmt.Sprintf("%.0f writes/s, the longest %v", float64(w.count)/time.Since(w.since).Seconds(), w.longest.Round(time.Millisecond))
	w.count, w.longest = 0, 0
	w.since = time.Now()
	return text
}
