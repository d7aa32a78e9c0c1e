package replica

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
)

// Raft assumes that a leader has every committed entry, and that an index and a term identify one entry. Neither holds
// once a node has been restored from an older copy of its directory: a majority may then lack an entry, and two leaders
// may have held the same term. Raft would let a follower acknowledge entries that it does not have, drop entries that
// it has applied, or continue with a mixture. So before a member accepts anything from a leader, it asks that leader
// to compare their logs.

// maxCompared bounds the uncommitted entries that are compared. There are seldom more than one for each node.
const maxCompared = 1024

// A leadership is a leader in one of its terms.
type leadership struct {
	id   memberID
	term uint64
}

// An entryID distinguishes an entry from one that another leader of the same term has put at the same index.
type entryID struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	// At is the leader's clock, or zero in an empty entry. It is nil if only the term is known.
	At *commitlog.Stamp `json:"at"`
}

func entryIDOf(from *raftpb.Entry) entryID {
	id := entryID{Index: from.GetIndex(), Term: from.GetTerm()}
	switch e, err := decodeEntry(from); {
	case err != nil: // The applier reports that, if the entry is ever committed.
	case e == nil:
		id.At = new(commitlog.Stamp)
	default:
		id.At = &e.clock.Now
	}
	return id
}

func (id entryID) equals(other entryID) bool {
	return id.Term == other.Term && (id.At == nil || other.At == nil || *id.At == *other.At)
}

// A compareRequest describes a member's logs to the leader of a term.
type compareRequest struct {
	Cluster uint64 `json:"cluster"`
	Term    uint64 `json:"term"`
	// Committed is the last entry that the member knows to be committed, and Uncommitted are those after it.
	Committed   entryID   `json:"committed"`
	Uncommitted []entryID `json:"uncommitted"`
	// Store is nil if the member's store cannot tell.
	Store *storeTip `json:"store"`
}

// A storeTip is the last entry that has left a record in a store, and the store's lineage up to there.
type storeTip struct {
	Entry   entryID `json:"entry"`
	Lineage lineage `json:"lineage"`
}

// A compareAnswer is the result of comparing logs. It is empty if Raft itself can bring the member's log in line.
type compareAnswer struct {
	// Snapshot is the one from which the member must start again, if its logs have diverged.
	Snapshot *snapshotMeta `json:"restart"`
	// Lacks says that the leader lacks what the member knows to be committed.
	Lacks bool `json:"lacks"`
}

// comesFromLeader reports whether a message is of a kind that only a leader sends.
func comesFromLeader(kind raftpb.MessageType) bool {
	switch kind {
	case raftpb.MsgApp, raftpb.MsgHeartbeat, raftpb.MsgSnap, raftpb.MsgTimeoutNow, raftpb.MsgReadIndexResp:
		return true
	default:
		return false
	}
}

// mayFollow reports whether Raft may be given a message from a leader. Once for each term and link, it first has the
// leader compare their logs, and the link is not read meanwhile. If the logs have diverged, it ends the membership. It
// takes Node.mu, but does not hold it during the call.
func (m *member) mayFollow(leader leadership) (bool, error) {
	n := m.node
	n.mu.Lock()
	checked := m.following == leader
	stale := leader.term < m.raft.BasicStatus().GetTerm() // Raft itself rejects such a message.
	link := m.inbound[leader.id]
	n.mu.Unlock()
	if checked || stale {
		return true, nil
	}
	if link == nil {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(m.ctx, n.config.idleTimeout())
	defer cancel()
	request, err := m.describeLogs(ctx, leader.term)
	if err != nil {
		return false, err
	}
	answer, err := compareCall.Call(ctx, n.client, link.Addr, request)
	if errors.Is(err, transport.ErrNotLeader) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if answer.Snapshot != nil {
		m.diverge(leader, request, answer)
		return false, context.Cause(m.ctx)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if m.inbound[leader.id] != link {
		return false, nil
	}
	m.following = leader
	n.snapshotUnchecked = false
	return true, nil
}

// describeLogs summarises the member's Raft log and store for the leader or candidate of a term. It takes Node.mu.
func (m *member) describeLogs(ctx context.Context, term uint64) (r compareRequest, err error) {
	base, vote, _ := m.log.Saved()
	m.node.mu.Lock()
	committed := max(m.committed, vote.Commit, base.Index)
	r = compareRequest{Cluster: m.roster.Cluster, Term: term}
	m.node.mu.Unlock()
	if r.Committed, err = m.entryAt(committed); err != nil {
		return r, err
	}
	last, _ := m.log.LastIndex()
	for index := committed + 1; index <= min(last, committed+maxCompared); index++ {
		id, err := m.entryAt(index)
		if err != nil {
			return r, err
		}
		r.Uncommitted = append(r.Uncommitted, id)
	}
	r.Store, err = m.node.storeTip(ctx)
	if r.Store != nil && r.Store.Entry.Term > term {
		r.Store = nil // It is a snapshot from a later term, which this leader need not know of.
	}
	return r, err
}

// entryAt identifies the Raft log's entry at an index. It fails with raft.ErrCompacted before the log's base, and with
// raft.ErrUnavailable past its end.
func (m *member) entryAt(index uint64) (entryID, error) {
	entries, err := m.log.Entries(index, index+1, 0)
	if errors.Is(err, raft.ErrCompacted) {
		term, err := m.log.Term(index)
		return entryID{Index: index, Term: term}, err
	}
	if errors.Is(err, errs.Damaged) {
		m.end(fmt.Errorf("%w: %w", errLogLost, err))
	}
	if err != nil {
		return entryID{}, err
	}
	return entryIDOf(entries[0]), nil
}

// storeTip describes the end of the node's store. It returns nil if the store is corrupt or is being replaced. The
// snapshot that follows is then compared with the store when it is installed.
func (n *Node) storeTip(ctx context.Context) (*storeTip, error) {
	tip, found, err := n.store.lastBatch(ctx)
	if errors.Is(err, errs.Damaged) {
		n.Damaged(err)
		return nil, nil
	}
	if !found || err != nil {
		return nil, err
	}
	index, _ := tip.Index.Split()
	last := epochOf(&tip.Epoch)
	return &storeTip{entryID{index, last.Term, &tip.StoredAt}, lineage{last, tip.End}}, nil
}

// handleCompare runs on the leader. It compares a member's logs with its own, and answers with a snapshot to start
// from if they have diverged.
func (n *Node) handleCompare(ctx context.Context, r compareRequest) (compareAnswer, error) {
	m, err := n.memberOf(r.Cluster)
	if err != nil {
		return compareAnswer{}, err
	}
	if err := m.awaitSent(ctx, r); err != nil {
		return compareAnswer{}, err
	}
	has, err := m.hasCommitted(ctx, r)
	if err != nil {
		return compareAnswer{}, err
	}
	conflicts, err := m.conflictsWithAny(r.Uncommitted)
	if err != nil {
		return compareAnswer{}, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	// The log of a leader only grows, so what has been read is right if it still leads in that term.
	if !m.isRaftLeader() || m.term != r.Term {
		return compareAnswer{}, transport.NotLeader("")
	}
	if has && !conflicts {
		return compareAnswer{}, nil
	}
	start, err := m.latestSnapshot()
	return compareAnswer{Snapshot: &start, Lacks: !has}, err
}

// awaitSent waits until the Raft log has every entry that the member can have received from this leader. That may take
// one save, because a leader sends its entries before it has saved them.
func (m *member) awaitSent(ctx context.Context, r compareRequest) error {
	n := m.node
	furthest := r.Committed.Index + uint64(len(r.Uncommitted))
	if r.Store != nil {
		furthest = max(furthest, r.Store.Entry.Index)
	}
	n.mu.Lock()
	saving := m.savingSince
	n.mu.Unlock()
	return n.await(ctx, &n.saved, func() bool {
		last, _ := m.log.LastIndex()
		return last >= furthest || saving.IsZero() || !m.savingSince.Equal(saving)
	})
}

// hasCommitted reports whether the leader has all that a member knows to be committed, as far as it can tell.
func (m *member) hasCommitted(ctx context.Context, r compareRequest) (bool, error) {
	has, _, err := m.hasEntry(r.Committed)
	if !has || err != nil || r.Store == nil {
		return has, err
	}
	has, certain, err := m.hasEntry(r.Store.Entry)
	if certain || err != nil {
		return has, err
	}
	if m.node.appliedIndex().Index() < r.Store.Entry.Index {
		return true, nil // The leader's own store is waiting for a snapshot.
	}
	return r.Store.Lineage.within(ctx, m.node.store)
}

// hasEntry reports whether the Raft log has an entry, and whether that answer is certain. An entry that has been
// trimmed is assumed to match.
func (m *member) hasEntry(id entryID) (has, certain bool, _ error) {
	own, err := m.entryAt(id.Index)
	switch {
	case errors.Is(err, raft.ErrCompacted):
		return true, false, nil
	case errors.Is(err, raft.ErrUnavailable):
		return false, true, nil
	case err != nil:
		return false, false, err
	}
	has = own.equals(id)
	return has, !has || own.At != nil, nil
}

// conflictsWithAny reports whether any of the entries differs from the leader's entry of the same index and term. Raft
// would take the two for the same.
func (m *member) conflictsWithAny(ids []entryID) (bool, error) {
	for _, id := range ids {
		own, err := m.entryAt(id.Index)
		if errors.Is(err, raft.ErrCompacted) || errors.Is(err, raft.ErrUnavailable) {
			continue
		}
		if err != nil {
			return false, err
		}
		if own.Term == id.Term && !own.equals(id) {
			return true, nil
		}
	}
	return false, nil
}
