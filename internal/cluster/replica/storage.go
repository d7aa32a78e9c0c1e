package replica

import (
	"errors"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/internal/cluster/raftlog"
)

// snapshotPoint returns the earliest entry from which a member can start. It seldom moves, so a snapshot that was
// requested for it is still good when it has arrived.
func (m *member) snapshotPoint() (p raftlog.Point, err error) {
	base, _, _ := m.log.Saved()
	if base.Index >= m.roster.Index {
		return base, nil
	}
	p.Index = m.roster.Index
	if p.Term, err = m.log.Term(p.Index); errors.Is(err, raft.ErrCompacted) { // It has just been trimmed.
		return m.snapshotPoint()
	}
	return p, err
}

// latestSnapshot returns the latest point from which a member can start with a snapshot of this node's store.
func (m *member) latestSnapshot() (s snapshotMeta, err error) {
	base, _, _ := m.log.Saved()
	s.Roster = m.roster
	s.Point.Index = max(min(m.node.appliedIndex().Index(), m.committed), m.roster.Index, base.Index)
	s.Point.Term, err = m.log.Term(s.Point.Index)
	return s, err
}

// storage is the Raft log as a raft.Storage. Raft calls it under the node's lock.
type storage struct {
	*raftlog.Log
	m *member
}

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	base, vote, _ := s.Saved()
	state := &raftpb.HardState{Term: &vote.Term, Vote: &vote.For, Commit: new(max(vote.Commit, base.Index))}
	return state, s.m.roster.confState(), nil
}

// Entries may read a large entry from the disk, for a member that is behind.
func (s storage) Entries(low, high, maxBytes uint64) ([]*raftpb.Entry, error) {
	s.m.expectStall(s.EntryBytes(low))
	return s.Log.Entries(low, high, maxBytes)
}

func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	p, err := s.m.snapshotPoint()
	return &raftpb.Snapshot{
		Data:     encode(s.m.roster),
		Metadata: &raftpb.SnapshotMetadata{Index: &p.Index, Term: &p.Term, ConfState: s.m.roster.confState()},
	}, err
}
