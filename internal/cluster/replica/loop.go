package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/internal/cluster/raftlog"
)

// readyLoop handles each of Raft's Readys in turn: it saves the state and the entries, sends the messages, and passes
// what is committed to the applier. It saves without Node.mu.
func (m *member) readyLoop(ctx context.Context) error {
	_, vote, _ := m.log.Saved()
	for {
		select {
		case <-m.wakeLoop:
		case <-ctx.Done():
			return nil
		}
		ready, found := m.takeReady(vote)
		if !found {
			continue
		}
		if !raft.IsEmptyHardState(ready.HardState) {
			vote = raftlog.Vote{Term: ready.GetTerm(), For: ready.GetVote(), Commit: ready.GetCommit()}
		}
		next, changes, err := m.rosterAfter(&ready)
		if err != nil {
			return err
		}
		if err := m.save(ctx, &ready, vote, next); err != nil {
			return err
		}
		m.finishReady(&ready, next, changes)
	}
}

// takeReady returns Raft's next Ready, if there is one. It takes Node.mu.
//
// A leader sends its messages here, before the save, so that its followers sync while it does. That is safe because
// Raft counts the leader's own entries only after Advance. All other messages wait until the Ready is durable.
func (m *member) takeReady(saved raftlog.Vote) (ready raft.Ready, found bool) {
	m.node.mu.Lock()
	defer m.node.mu.Unlock()
	if m.ctx.Err() != nil || !m.raft.HasReady() {
		return ready, false
	}
	m.withRaft(func() {
		ready = m.raft.Ready()
		found = true
		m.savingSince = time.Now()
		m.expectStall(dataBytes(ready.Entries))
		if s := m.raft.BasicStatus(); s.RaftState == raft.StateLeader && s.GetTerm() == saved.Term {
			m.send(ready.Messages)
			ready.Messages = nil
		}
	})
	return ready, found
}

func dataBytes(entries []*raftpb.Entry) (n int) {
	for _, e := range entries {
		n += len(e.GetData())
	}
	return n
}

// rosterAfter returns the roster as it will be after a Ready, and the committed changes that lead to it. It reads
// m.roster without the lock, because only readyLoop replaces it.
func (m *member) rosterAfter(ready *raft.Ready) (r roster, changes []change, _ error) {
	r = m.roster
	if !raft.IsEmptySnap(ready.Snapshot) {
		r = roster{}
		if err := json.Unmarshal(ready.Snapshot.GetData(), &r); err != nil {
			return r, nil, fmt.Errorf("the members in a snapshot: %w", err)
		}
	}
	for _, committed := range ready.CommittedEntries {
		if committed.GetType() != raftpb.EntryConfChange || committed.GetIndex() <= r.Index {
			continue
		}
		e, err := decodeEntry(committed)
		if err != nil {
			return r, nil, err
		}
		r = r.after(committed.GetIndex(), *e.change)
		changes = append(changes, *e.change)
	}
	return r, changes, nil
}

// save makes a Ready durable. If only the commit index has changed, it writes nothing: the next save includes the
// index, and after a crash the leader sends it again.
func (m *member) save(ctx context.Context, ready *raft.Ready, vote raftlog.Vote, r roster) error {
	u := raftlog.Update{Entries: ready.Entries, Vote: &vote}
	if !raft.IsEmptySnap(ready.Snapshot) {
		meta := ready.Snapshot.GetMetadata()
		u.Snapshot = &raftlog.Point{Index: meta.GetIndex(), Term: meta.GetTerm()}
	}
	if r.Index != m.roster.Index {
		u.Members = encode(identity{m.id, r})
	}
	if !ready.MustSync && u.Snapshot == nil && u.Members == nil {
		return nil
	}
	// Without space or descriptors the node falls silent, and the others go on without it, until it has some again.
	return m.node.retry(ctx, "write the Raft log", func() error {
		err := m.log.Save(u)
		if err != nil {
			m.keepalives.Store(nil)
		}
		return err
	})
}

// finishReady acts on a Ready that has been saved: it sends the messages, applies changes of membership, wakes the
// applier and answers reads. It takes Node.mu.
func (m *member) finishReady(ready *raft.Ready, r roster, changes []change) {
	n := m.node
	n.mu.Lock()
	defer n.mu.Unlock()
	m.savingSince = time.Time{}
	n.saved.broadcast()
	m.withRaft(func() {
		m.send(ready.Messages)
		for _, c := range changes {
			m.raft.ApplyConfChange(c.confChange(nil))
		}
		m.raft.Advance(*ready)
		if r.Index != m.roster.Index {
			m.setRoster(r)
		}
		committed := max(m.committed, ready.Snapshot.GetMetadata().GetIndex())
		if count := len(ready.CommittedEntries); count > 0 {
			committed = ready.CommittedEntries[count-1].GetIndex()
		}
		if committed > m.committed {
			m.committed = committed
			m.wakeApplier.notify()
		}
		m.observeLeader()
		for _, read := range ready.ReadStates {
			n.handleReadState(read)
		}
	})
}

// setRoster installs a new roster and closes the links to addresses that it no longer lists. It ends the membership if
// the member itself has been removed.
func (m *member) setRoster(r roster) {
	m.roster = r
	m.node.stateChanged.broadcast()
	for id, l := range m.links {
		if listed, _ := r.byID(id); listed.Addr != l.addr {
			l.close()
			delete(m.links, id)
		}
	}
	if _, listed := r.byID(m.id); !listed {
		m.end(errRemoved)
	}
}

// tickLoop advances Raft's clock, and on each tick resends the bundle and the read request if they are overdue. A sole
// voter campaigns at once, without waiting for the election timeout.
func (m *member) tickLoop(ctx context.Context) error {
	n := m.node
	ticker := time.NewTicker(n.config.tick())
	defer ticker.Stop()
	for first := true; ; first = false {
		n.mu.Lock()
		m.withRaft(func() {
			if voters := m.roster.voters(); m.lead == 0 && len(voters) == 1 && voters[0] == m.id && first {
				m.campaign()
			}
			// Raft sends nothing during a long save, so the silence that follows says nothing about the others.
			if !m.inLongSave() {
				m.raft.Tick()
			}
			if m.lead == m.id {
				m.leaderTick()
			}
			n.resend(false)
			n.requestReadIndex(false)
		})
		n.mu.Unlock()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *member) campaign() {
	if err := m.raft.Campaign(); err != nil { // The election timeout will start one instead.
		m.node.logger.Debug("cannot stand for election", "error", err)
	}
}
