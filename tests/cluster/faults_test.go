//go:build unix

package cluster_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/braidlog/braid/internal/testkit/clustertest"
)

// A nemesis injects faults into a trio while its clients work.
type nemesis struct {
	*trio
	work   *workload
	random *rand.Rand
}

// A fault is over when its function returns, though the nodes may have yet to recover.
type fault struct {
	name   string
	inject func(s *nemesis, victim *process)
}

// faults come in shuffled rounds, and a round that is cut short has the first of them.
var faults = []fault{
	{"kill", (*nemesis).kill},
	{"pause", (*nemesis).pause},
	{"silence", func(s *nemesis, p *process) { s.isolate(p, silent); s.heal() }},
	{"transfer", (*nemesis).transfer},
	{"mute", func(s *nemesis, p *process) { s.setRoutes([]*process{p}, s.nodes, s.cut()); s.heal() }},
	{"wipe", (*nemesis).wipe},
	{"deafen", func(s *nemesis, p *process) { s.setRoutes(s.nodes, []*process{p}, s.cut()); s.heal() }},
	{"kill all", (*nemesis).killAll},
	{"sever", func(s *nemesis, p *process) { s.isolate(p, severed); s.heal() }},
	{"kill twice", (*nemesis).killTwice},
	{"part two", (*nemesis).partitionTwo},
	{"silence and kill another", (*nemesis).silenceAndKill},
}

func TestHistoriesUnderFaultsAreLinearizable(t *testing.T) {
	c, seed := newTrio(t, forFaults), chooseSeed(t)
	s := &nemesis{c, startWorkload(c, seed), rand.New(rand.NewPCG(seed, 0))}
	struck, ofLeader := map[string]int{}, 0
	for total(struck) < *faultsFlag && !t.Failed() {
		round := slices.Clone(faults[:min(len(faults), *faultsFlag-total(struck))])
		s.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		for _, f := range round {
			if s.random.IntN(4) > 0 { // or else it strikes while the nodes recover from the last
				s.awaitCaughtUp()
				s.sleepUpTo(300 * time.Millisecond)
			}
			victim := s.leader()
			if s.random.IntN(3) == 0 {
				victim = s.another(victim)
			} else {
				ofLeader++
			}
			s.logf("%s: %s", f.name, victim.Name)
			f.inject(s, victim)
			s.logf("over")
			struck[f.name]++
		}
	}
	c.awaitCaughtUp()
	s.work.stop()
	lasted, v := time.Since(s.work.began), maps.Clone(s.work.verdicts)
	members, err := c.admin.Status(t.Context())
	must(t, err)
	s.work.check(c.nodes[0])
	messages := c.finish().Messages
	t.Logf("%d faults in %v, %d of them at the leader: %v", total(struck), lasted.Round(time.Second), ofLeader, struck)
	t.Logf("calls: %d done, %d conflicts, %d unavailable, %d unknown", v[done], v[conflict], v[unavailable], v[unknown])
	t.Logf("%d terms, %d snapshots installed, %d messages on each node", members[0].Term, len(c.logged("has installed a snapshot")), messages)
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

// sleepUpTo lets up to so much time pass. That shapes the history, and nothing relies on it.
func (s *nemesis) sleepUpTo(most time.Duration) {
	time.Sleep(time.Duration(s.random.Int64N(int64(most))))
}

// sleepDuringFault lets a fault last: from less than an election's timeout to more than a call's and a link's,
// after which the leader trims what the victim lacks.
func (s *nemesis) sleepDuringFault() { s.sleepUpTo(1800 * time.Millisecond) }

func (s *nemesis) another(p *process) *process { return s.besides(p)[s.random.IntN(2)] }

func (s *nemesis) cut() condition { return []condition{severed, silent}[s.random.IntN(2)] }

// heal ends a cut after a while. What a silence has held back arrives then, or is lost.
func (s *nemesis) heal() {
	s.sleepDuringFault()
	loses := s.random.IntN(2) == 0
	for _, r := range s.routes {
		r.heal(loses)
	}
}

func (s *nemesis) kill(p *process) {
	p.kill()
	s.sleepDuringFault()
	p.start()
}

// killTwice aims the second at the node's recovery and catching up.
func (s *nemesis) killTwice(p *process) {
	s.kill(p)
	s.sleepUpTo(300 * time.Millisecond)
	p.kill()
	p.start()
}

func (s *nemesis) killAll(first *process) {
	for _, p := range append([]*process{first}, s.besides(first)...) {
		p.kill()
	}
	for _, i := range s.random.Perm(len(s.nodes)) {
		s.nodes[i].start()
		s.sleepUpTo(300 * time.Millisecond)
	}
}

// pause has reads wait for the node, which it meets before it can have heard of another leader.
func (s *nemesis) pause(p *process) {
	p.pause()
	s.sleepDuringFault()
	var reads []func() result
	for i := range 3 {
		reads = append(reads, s.work.begin(clientsPerNode*len(s.nodes)+i, p, s.work.choose(s.random, true)))
	}
	p.resume()
	for _, await := range reads {
		await()
	}
}

func (s *nemesis) transfer(from *process) {
	to := s.another(from)
	clustertest.Eventually(s.t, "the transfer", func() error { return s.admin.Transfer(s.t.Context(), to.Name) })
}

// wipe waits for the others to be whole, since no cluster of three outlives the loss of two directories.
func (s *nemesis) wipe(p *process) {
	s.awaitCaughtUp()
	p.wipe()
	p.start()
	if s.random.IntN(2) == 0 { // in the middle of joining
		s.sleepUpTo(500 * time.Millisecond)
		p.kill()
		p.start()
	}
}

// partitionTwo leaves the third node in touch with both.
func (s *nemesis) partitionTwo(p *process) {
	pair := []*process{p, s.another(p)}
	s.setRoutes(pair, pair, s.cut())
	s.heal()
}

// silenceAndKill makes the node that has been away, with whatever it has not committed, part of the only majority.
func (s *nemesis) silenceAndKill(p *process) {
	s.isolate(p, silent)
	s.heal()
	s.kill(s.another(p))
}

func TestStaleReadsAreNotLinearizable(t *testing.T) {
	c, h := newTrio(t, forFaults), newHistory(t)
	const topic = "t"
	behind, writer := c.nodes[0], c.nodes[1]
	c.isolate(behind, severed)
	serial := 0
	clustertest.Eventually(t, "an append", func() error {
		serial++
		return h.begin(0, writer, &call{Kind: appendOne, Topic: topic, Messages: []draft{{Serial: serial}}})().err()
	})
	h.retry(writer, call{Kind: commitCursor, Topic: topic, Offset: 1})
	var reads []func() result
	for i, kind := range readKinds {
		reads = append(reads, h.begin(i, behind, &call{Kind: kind, Topic: topic}), h.begin(i, behind, &call{Kind: kind, Topic: topic, Local: true}))
	}
	for _, await := range reads {
		await()
	}
	c.isolate(behind, flowing)
	end := h.readEnd(behind, topic)
	all := resolve(h.topics[topic], end)
	for _, stale := range append([]kind{"none"}, readKinds...) {
		ops := slices.DeleteFunc(slices.Clone(all), func(op porcupine.Operation) bool {
			return op.Input.(*call).Local && op.Input.(*call).Kind != stale
		})
		if got, want := porcupine.CheckOperations(topicModel, ops), stale == "none"; got != want {
			t.Errorf("with local reads of the sort %q, linearizable is %t", stale, got)
		}
	}
}
