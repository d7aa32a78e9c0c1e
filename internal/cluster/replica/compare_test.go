package replica

import (
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/cluster/raftlog"
	"github.com/braidlog/braid/internal/engine/command"
)

func TestEntriesOfATermThatWasHeldTwiceAreToldApart(t *testing.T) {
	const index, at = firstIndex + 1, 1000
	leader := newSteppedFollower(t)
	own := &raftpb.Entry{Index: new(uint64(index)), Term: new(uint64(firstTerm)), Data: (&entry{clock: command.ClockAt(at)}).encode()}
	check(t, leader.log.Save(raftlog.Update{Entries: []*raftpb.Entry{own}}))
	for name, c := range map[string]struct {
		id            entryID
		has, mistakes bool
	}{
		"the same":            {entryID{index, firstTerm, new(commitlog.Stamp(at))}, true, false},
		"another leader's":    {entryID{index, firstTerm, new(commitlog.Stamp(at + 1))}, false, true},
		"an empty one":        {entryID{index, firstTerm, new(commitlog.Stamp)}, false, true},
		"one of another term": {entryID{index, firstTerm - 1, new(commitlog.Stamp(at))}, false, false},
		"one past the end":    {entryID{index + 1, firstTerm, new(commitlog.Stamp(at))}, false, false},
		"one that is trimmed": {entryID{firstIndex - 1, firstTerm, new(commitlog.Stamp(at))}, true, false},
		"another at the base": {entryID{firstIndex, firstTerm - 1, nil}, false, false},
	} {
		has, _, err := leader.hasEntry(c.id)
		check(t, err)
		mistakes, err := leader.conflictsWithAny([]entryID{c.id})
		check(t, err)
		if has != c.has || mistakes != c.mistakes {
			t.Errorf("%s: the leader has it: %t; Raft would mistake it: %t", name, has, mistakes)
		}
		base := entryID{Index: firstIndex, Term: firstTerm}
		answer, err := leader.node.handleCandidateCheck(t.Context(),
			compareRequest{Cluster: leader.roster.Cluster, Committed: base, Uncommitted: []entryID{c.id}})
		check(t, err)
		if answer.Lacks != c.mistakes {
			t.Errorf("%s: as a voter's uncommitted entry, it costs the candidate that vote: %t", name, answer.Lacks)
		}
	}
}
