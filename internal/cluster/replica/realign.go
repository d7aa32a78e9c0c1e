package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/raftlog"
)

// A member whose logs have diverged from its leader's keeps its identity and its vote. It cannot join as a new member,
// because that needs a majority without it, and the majority may have diverged too. Instead it takes these steps:
//
//  1. It applies every entry that it knows to be committed, so that the store has every write that it may have
//     acknowledged. If that is in doubt, as it is with a corrupt store, it sets the Raft log aside too.
//  2. It empties its Raft log to go on from the leader's snapshot, and sets NeedsSnapshot in the same update.
//  3. It fetches the snapshot, which sets the store's log aside (install.go).
//  4. It clears NeedsSnapshot.
//
// While NeedsSnapshot is set, even after a crash, the store does not match the Raft log, so the node takes no part in
// Raft.

// A divergence is the error that ends a membership whose logs do not match its leader's.
type divergence struct {
	leader leadership
	compareAnswer
	// stored says that the store is known to have all of the Raft log's committed entries.
	stored bool
}

func (d *divergence) Error() string {
	return fmt.Sprintf("the node's log does not fit that of the leader of term %d", d.leader.term)
}

// A savedIdentity is an identity as the Raft log stores it while the node recovers from a divergence.
type savedIdentity struct {
	identity
	NeedsSnapshot bool `json:"needs_copy,omitempty"`
}

// diverge ends the membership with a divergence. It first waits, up to Config.Timeout, for the store to apply what is
// committed.
func (m *member) diverge(leader leadership, logs compareRequest, answer compareAnswer) {
	n := m.node
	ctx, cancel := n.withTimeout(m.ctx)
	defer cancel()
	var whole bool
	err := n.await(ctx, &n.progressed, func() bool {
		whole = n.corruption == nil && !n.snapshotUnchecked // After a snapshot, entries may have been skipped.
		return m.applied >= logs.Committed.Index
	})
	d := &divergence{leader: leader, compareAnswer: answer}
	if err == nil && whole && logs.Store != nil {
		d.stored, _, _ = m.hasEntry(logs.Store.Entry) // A failure leaves it in doubt.
	}
	m.end(d)
}

// realign recovers from a divergence by steps 2 to 4 above, and returns the new membership.
func (n *Node) realign(old *member, d *divergence) (*member, error) {
	n.logger.Warn("the node's log has diverged from the leader's, so the node fetches a snapshot",
		"term", d.leader.term)
	who := identity{old.id, d.Snapshot.Roster}
	if _, listed := who.Roster.byID(who.Self); !listed {
		return nil, errRemoved
	}
	// Until the leader's log is known to lack something of the store's, a snapshot must have all that the store has.
	own := n.appliedIndex()
	if d.Lacks {
		own = 0
	}
	if d.Lacks && !d.stored {
		if err := n.setAsideRaftLog(); err != nil {
			return nil, err
		}
	}
	err := n.withLog(func(log *raftlog.Log) error { return n.emptyLog(log, who, d) })
	if err != nil {
		return nil, err
	}
	err = n.withLog(func(log *raftlog.Log) error {
		return n.fetchNeededSnapshot(n.ctx, log, who, d.leader.id, own)
	})
	if err != nil {
		return nil, err
	}
	return n.resume()
}

// setAsideRaftLog preserves the Raft log, because it has committed entries that the store may lack.
func (n *Node) setAsideRaftLog() error {
	label := labelOf(n.config.Store.Now()) + "-raft"
	return n.retry(n.ctx, "set the Raft log aside", func() error {
		path, err := n.dir.SetAsideRaft(label)
		if err == nil {
			n.logger.Error("the Raft log has committed entries that the cluster lacks, so it is set aside",
				"path", path)
		}
		return err
	})
}

// withLog opens the Raft log between two memberships, runs a step on it and closes it. The step must be idempotent,
// because it is retried while descriptors or disk space are short.
func (n *Node) withLog(step func(*raftlog.Log) error) error {
	return n.retry(n.ctx, "write the Raft log", func() error {
		log, _, err := n.openLog()
		if err != nil {
			return err
		}
		err = step(log)
		return errors.Join(err, log.Close())
	})
}

// emptyLog empties the Raft log so that it continues from the leader's snapshot, and sets NeedsSnapshot.
func (n *Node) emptyLog(log *raftlog.Log, who identity, d *divergence) error {
	if err := n.store.Sync(n.ctx); err != nil {
		return err
	}
	_, vote, _ := log.Saved()
	if vote.Term < d.leader.term {
		vote = raftlog.Vote{Term: d.leader.term}
	}
	vote.Commit = d.Snapshot.Point.Index
	return log.Save(raftlog.Update{Snapshot: &d.Snapshot.Point, Vote: &vote, Members: encode(savedIdentity{who, true})})
}

// needsSnapshot reports whether NeedsSnapshot is set in a Raft log that openLog has accepted.
func needsSnapshot(log *raftlog.Log) bool {
	_, _, members := log.Saved()
	var saved savedIdentity
	err := json.Unmarshal(members, &saved)
	return err == nil && saved.NeedsSnapshot
}

// fetchNeededSnapshot fetches a snapshot that reaches the Raft log's base, and then clears NeedsSnapshot. It asks the
// member first before the others, unless that is zero. It prefers a snapshot that also reaches own, the applied
// index of the node's own log.
func (n *Node) fetchNeededSnapshot(
	ctx context.Context, log *raftlog.Log, who identity, first memberID, own AppliedIndex,
) error {
	base, _, _ := log.Saved()
	sources := who.Roster.addrsBesides(who.Self, first)
	if err := n.awaitSnapshot(ctx, sources, who, indexThrough(base.Index), own); err != nil {
		return repairError(errs.Diverged, err)
	}
	return n.retry(ctx, "write the Raft log", func() error { return log.Save(raftlog.Update{Members: encode(who)}) })
}
