package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/raftlog"
	"github.com/braidlog/braid/internal/engine/command"
)

// A member whose logs have diverged from its leader's keeps its identity and its vote. It cannot join anew, since
// that takes a majority without it, and the majority may have diverged. It goes through these steps:
//
//  1. It applies all that it knows to be committed, so that the store has every write that it may have acknowledged.
//     If that is in doubt, as it is with a damaged store, it sets the Raft log aside too.
//  2. It drops its Raft log for a snapshot of the leader's, and notes in the same update that it needs a copy.
//  3. It takes the copy, which sets the store's log aside (install.go).
//  4. It clears the note.
//
// It takes no part in Raft while the note is there, after a crash too, since its store does not fit its Raft log.

// A divergence ends a membership whose logs do not fit its leader's.
type divergence struct {
	leader leadership
	compareAnswer
	// stored says that the store is known to have all of the Raft log's committed entries.
	stored bool
}

func (d *divergence) Error() string {
	return fmt.Sprintf("the node's log does not fit that of the leader of term %d", d.leader.term)
}

// A savedIdentity is an identity with the note of a divergence.
type savedIdentity struct {
	identity
	NeedsCopy bool `json:"needs_copy,omitempty"`
}

// diverge ends the membership, once the store has what is committed or it is clear that it will not soon.
func (m *member) diverge(leader leadership, logs compareRequest, answer compareAnswer) {
	n := m.node
	ctx, cancel := n.withTimeout(m.ctx)
	defer cancel()
	var whole bool
	err := n.await(ctx, &n.progressed, func() bool {
		whole = n.damage == nil && !n.copied // A copy skips the entries that it seems to have.
		return m.applied >= logs.Committed.Index
	})
	d := &divergence{leader: leader, compareAnswer: answer}
	if err == nil && whole && logs.Store != nil {
		d.stored, _, _ = m.hasEntry(logs.Store.Entry) // A failure leaves it in doubt.
	}
	m.end(d)
}

// realign returns the membership that follows one which has diverged.
func (n *Node) realign(old *member, d *divergence) (*member, error) {
	n.logger.Warn("the node's log has diverged from the leader's, so the node takes a copy from another", "term", d.leader.term)
	who := identity{old.id, d.Restart.Roster}
	if _, listed := who.Roster.byID(who.Self); !listed {
		return nil, errRemoved
	}
	// Until the leader's log is known to lack something of the store's, a copy that falls short is not good enough.
	held := n.progress()
	if d.Lacks {
		held = 0
	}
	if d.Lacks && !d.stored {
		if err := n.setAsideRaftLog(); err != nil {
			return nil, err
		}
	}
	err := n.withLog(func(log *raftlog.Log) error { return n.restartLog(log, who, d) })
	if err != nil {
		return nil, err
	}
	err = n.withLog(func(log *raftlog.Log) error { return n.takeNeededCopy(n.ctx, log, who, d.leader.id, held) })
	if err != nil {
		return nil, err
	}
	return n.resume()
}

// setAsideRaftLog keeps committed entries that the store may not have.
func (n *Node) setAsideRaftLog() error {
	label := labelOf(n.config.Store.Now()) + "-raft"
	return n.retry(n.ctx, "set the Raft log aside", func() error {
		path, err := n.dir.SetAsideRaft(label)
		if err == nil {
			n.logger.Error("the Raft log has committed entries that the cluster lacks, so it is set aside", "path", path)
		}
		return err
	})
}

// withLog runs a step that can be repeated on the Raft log, which no membership has open.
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

func (n *Node) restartLog(log *raftlog.Log, who identity, d *divergence) error {
	if err := n.store.Sync(n.ctx); err != nil {
		return err
	}
	_, vote, _ := log.Saved()
	if vote.Term < d.leader.term {
		vote = raftlog.Vote{Term: d.leader.term}
	}
	vote.Commit = d.Restart.Point.Index
	return log.Save(raftlog.Update{Restart: &d.Restart.Point, Vote: &vote, Members: encode(savedIdentity{who, true})})
}

// needsCopy reports whether a Raft log, which openLog has accepted, has the note of a divergence.
func needsCopy(log *raftlog.Log) bool {
	_, _, members := log.Saved()
	var saved savedIdentity
	return json.Unmarshal(members, &saved) == nil && saved.NeedsCopy
}

// takeNeededCopy takes the copy that the note asks for, and clears the note. It asks one member first, unless that
// is zero. held is as for awaitCopy.
func (n *Node) takeNeededCopy(ctx context.Context, log *raftlog.Log, who identity, first memberID, held command.AppliedIndex) error {
	base, _, _ := log.Saved()
	sources := who.Roster.addrsBesides(who.Self, first)
	if err := n.awaitCopy(ctx, sources, who, command.Through(base.Index), held); err != nil {
		return unmended(errs.Diverged, err)
	}
	return n.retry(ctx, "write the Raft log", func() error { return log.Save(raftlog.Update{Members: encode(who)}) })
}
