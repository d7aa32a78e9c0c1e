//go:build unix

package cluster_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// A saboteur does harm to a trio while its clients work.
type saboteur struct {
	*trio
	work   *workload
	random *rand.Rand
}

// A fault is over when its function returns, though the nodes may have yet to recover.
type fault struct {
	name   string
	strike func(s *saboteur, victim *process)
}

// faults come in shuffled rounds, and a round that is cut short has the first of them.
var faults = []fault{
	{"kill", (*saboteur).kill},
	{"pause", (*saboteur).pause},
	{"silence", func(s *saboteur, p *process) { s.isolate(p, silent); s.mend() }},
	{"transfer", (*saboteur).transfer},
	{"mute", func(s *saboteur, p *process) { s.setRoutes([]*process{p}, s.nodes, s.cut()); s.mend() }},
	{"wipe", (*saboteur).wipe},
	{"deafen", func(s *saboteur, p *process) { s.setRoutes(s.nodes, []*process{p}, s.cut()); s.mend() }},
	{"kill all", (*saboteur).killAll},
	{"sever", func(s *saboteur, p *process) { s.isolate(p, severed); s.mend() }},
	{"kill twice", (*saboteur).killTwice},
	{"part two", (*saboteur).partTwo},
	{"silence and kill another", (*saboteur).silenceAndKill},
}

func TestHistoriesUnderFaultsAreLinearizable(t *testing.T) {
	c, seed := newTrio(t, forFaults), chooseSeed(t)
	s := &saboteur{c, startWorkload(c, seed), rand.New(rand.NewPCG(seed, 0))}
	struck, ofLeader := map[string]int{}, 0
	for total(struck) < *faultsFlag && !t.Failed() {
		round := slices.Clone(faults[:min(len(faults), *faultsFlag-total(struck))])
		s.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		for _, f := range round {
			if s.random.IntN(4) > 0 { // or else it strikes while the nodes recover from the last
				s.settle()
				s.lapse(300 * time.Millisecond)
			}
			victim := s.leader()
			if s.random.IntN(3) == 0 {
				victim = s.another(victim)
			} else {
				ofLeader++
			}
			s.note("%s: %s", f.name, victim.Name)
			f.strike(s, victim)
			s.note("over")
			struck[f.name]++
		}
	}
	c.settle()
	s.work.stop()
	lasted, v := time.Since(s.work.began), maps.Clone(s.work.verdicts)
	members, err := c.admin.Status(t.Context())
	must(t, err)
	s.work.check(c.nodes[0])
	messages := c.finish().Messages
	t.Logf("%d faults in %v, %d of them at the leader: %v", total(struck), lasted.Round(time.Second), ofLeader, struck)
	t.Logf("calls: %d done, %d conflicts, %d unavailable, %d unknown", v[done], v[conflict], v[unavailable], v[unknown])
	t.Logf("%d terms, %d copies taken, %d messages on each node", members[0].Term, len(c.logged("has installed a snapshot")), messages)
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

// lapse lets up to so much time pass. That shapes the history, and nothing relies on it.
func (s *saboteur) lapse(most time.Duration) { time.Sleep(time.Duration(s.random.Int64N(int64(most)))) }

// hold is how long a fault lasts: from less than an election's timeout to more than a call's and a link's,
// after which the leader trims what the victim lacks.
func (s *saboteur) hold() { s.lapse(1800 * time.Millisecond) }

func (s *saboteur) another(p *process) *process { return s.besides(p)[s.random.IntN(2)] }

func (s *saboteur) cut() condition { return []condition{severed, silent}[s.random.IntN(2)] }

// mend ends a cut after a while. What a silence has held back arrives then, or is lost.
func (s *saboteur) mend() {
	s.hold()
	loses := s.random.IntN(2) == 0
	for _, r := range s.routes {
		r.mend(loses)
	}
}

func (s *saboteur) kill(p *process) {
	p.kill()
	s.hold()
	p.start()
}

// killTwice aims the second at the node's recovery and catching up.
func (s *saboteur) killTwice(p *process) {
	s.kill(p)
	s.lapse(300 * time.Millisecond)
	p.kill()
	p.start()
}

func (s *saboteur) killAll(first *process) {
	for _, p := range append([]*process{first}, s.besides(first)...) {
		p.kill()
	}
	for _, i := range s.random.Perm(len(s.nodes)) {
		s.nodes[i].start()
		s.lapse(300 * time.Millisecond)
	}
}

// pause has reads wait for the node, which it meets before it can have heard of another leader.
func (s *saboteur) pause(p *process) {
	p.pause()
	s.hold()
	var reads []func() result
	for i := range 3 {
		reads = append(reads, s.work.begin(clientsPerNode*len(s.nodes)+i, p, s.work.choose(s.random, true)))
	}
	p.resume()
	for _, await := range reads {
		await()
	}
}

func (s *saboteur) transfer(from *process) {
	to := s.another(from)
	eventually(s.t, "the transfer", func() error { return s.admin.Transfer(s.t.Context(), to.Name) })
}

// wipe waits for the others to be whole, since no cluster of three outlives the loss of two directories.
func (s *saboteur) wipe(p *process) {
	s.settle()
	p.wipe()
	p.start()
	if s.random.IntN(2) == 0 { // in the middle of joining
		s.lapse(500 * time.Millisecond)
		p.kill()
		p.start()
	}
}

// partTwo leaves the third node in touch with both.
func (s *saboteur) partTwo(p *process) {
	pair := []*process{p, s.another(p)}
	s.setRoutes(pair, pair, s.cut())
	s.mend()
}

// silenceAndKill makes the node that has been away, with whatever it has not committed, part of the only majority.
func (s *saboteur) silenceAndKill(p *process) {
	s.isolate(p, silent)
	s.mend()
	s.kill(s.another(p))
}

func TestStaleReadsAreNotLinearizable(t *testing.T) {
	c, h := newTrio(t, forFaults), newHistory(t)
	const topic = "t"
	behind, writer := c.nodes[0], c.nodes[1]
	c.isolate(behind, severed)
	serial := 0
	eventually(t, "an append", func() error {
		serial++
		return h.begin(0, writer, &call{Kind: appendOne, Topic: topic, Messages: []draft{{Serial: serial}}})().err()
	})
	h.insist(writer, call{Kind: commitCursor, Topic: topic, Offset: 1})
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
