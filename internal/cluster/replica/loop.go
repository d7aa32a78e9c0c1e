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

// loop carries out what Raft asks for: save, then send, then hand over what is committed.
func (m *member) loop(ctx context.Context) error {
	var vote raftlog.Vote
	_, vote, _ = m.log.Saved()
	for {
		select {
		case <-m.stepped:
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
		if err == nil {
			err = m.save(ctx, &ready, vote, next)
		}
		if err != nil {
			return err
		}
		m.finishReady(&ready, next, changes)
	}
}

// takeReady returns Raft's next work. A leader's entries leave at once, so that its followers sync while it
// does; Raft counts its own copy only afterwards. All else waits until what it vouches for is durable.
func (m *member) takeReady(saved raftlog.Vote) (ready raft.Ready, found bool) {
	m.node.mu.Lock()
	defer m.node.mu.Unlock()
	if m.ctx.Err() != nil || !m.raft.HasReady() {
		return ready, false
	}
	m.drive(func() {
		ready, found, m.savingSince = m.raft.Ready(), true, time.Now()
		if s := m.raft.BasicStatus(); s.RaftState == raft.StateLeader && s.GetTerm() == saved.Term {
			m.send(ready.Messages)
			ready.Messages = nil
		}
	})
	return ready, found
}

// rosterAfter returns the members once a Ready has taken effect, and the changes that lead there. Only the
// loop replaces the roster, so it needs no lock to read it.
func (m *member) rosterAfter(ready *raft.Ready) (r roster, changes []change, _ error) {
	if r = m.roster; !raft.IsEmptySnap(ready.Snapshot) {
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
		r, changes = r.after(committed.GetIndex(), *e.change), append(changes, *e.change)
	}
	return r, changes, nil
}

// save makes a Ready durable. A commit index that comes alone is left for the next, since the leader knows it.
func (m *member) save(ctx context.Context, ready *raft.Ready, vote raftlog.Vote, r roster) error {
	u := raftlog.Update{Entries: ready.Entries, Vote: &vote}
	if !raft.IsEmptySnap(ready.Snapshot) {
		u.Restart = &raftlog.Point{Index: ready.Snapshot.GetMetadata().GetIndex(), Term: ready.Snapshot.GetMetadata().GetTerm()}
	}
	if r.Index != m.roster.Index {
		u.Members = encode(identity{m.id, r})
	}
	if !ready.MustSync && u.Restart == nil && u.Members == nil {
		return nil
	}
	// Without space or descriptors the node falls silent, and the others go on without it, until it has some again.
	return m.node.retry(ctx, "write the Raft log", func() error { return m.log.Save(u) })
}

func (m *member) finishReady(ready *raft.Ready, r roster, changes []change) {
	n := m.node
	n.mu.Lock()
	defer n.mu.Unlock()
	m.savingSince = time.Time{}
	n.saved.fire()
	m.drive(func() {
		m.send(ready.Messages)
		for _, c := range changes {
			m.raft.ApplyConfChange(c.confChange(nil))
		}
		m.raft.Advance(*ready)
		if r.Index != m.roster.Index {
			m.adopt(r)
		}
		committed := max(m.committed, ready.Snapshot.GetMetadata().GetIndex())
		if count := len(ready.CommittedEntries); count > 0 {
			committed = ready.CommittedEntries[count-1].GetIndex()
		}
		if committed > m.committed {
			m.committed = committed
			m.committing.ring()
		}
		m.observeLeader()
		for _, read := range ready.ReadStates {
			n.answerRead(read)
		}
	})
}

func (m *member) adopt(r roster) {
	m.roster = r
	m.node.shifted.fire()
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

// observeLeader notices a new term or leader.
func (m *member) observeLeader() {
	s := m.raft.BasicStatus()
	if s.GetTerm() == m.term && s.Lead == m.lead {
		return
	}
	m.resign()
	if m.term, m.lead = s.GetTerm(), s.Lead; m.lead != 0 {
		m.refusingSince = time.Time{}
		leader, _ := m.roster.byID(m.lead)
		m.node.logger.Info("the cluster has a leader", "leader", leader.Name, "term", m.term)
	}
	if m.lead == m.id {
		m.takeOffice()
	}
	m.node.shifted.fire()
	m.node.resend(true)
	m.node.askRead(true)
}

// keepTime drives Raft's clock, and tries again whatever may have been lost.
func (m *member) keepTime(ctx context.Context) error {
	n := m.node
	ticker := time.NewTicker(n.config.tick())
	defer ticker.Stop()
	for first := true; ; first = false {
		n.mu.Lock()
		m.drive(func() {
			if voters := m.roster.voters(); m.lead == 0 && len(voters) == 1 && voters[0] == m.id && first {
				m.campaign()
			}
			// Nothing is sent during a long save, so the silence that follows says nothing about the others.
			if m.savingSince.IsZero() || time.Since(m.savingSince) < n.config.tick() {
				m.raft.Tick()
			}
			if m.lead == m.id {
				m.govern()
			}
			n.resend(false)
			n.askRead(false)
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
	if err := m.raft.Campaign(); err != nil { // and the election timeout comes instead
		m.node.logger.Debug("cannot stand for election", "error", err)
	}
}
