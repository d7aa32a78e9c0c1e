package replica

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/wire"
)

// The kinds of frame on a link.
const (
	raftFrame   = 1 // a raftpb.Message
	bundleFrame = 2
	entryFrame  = 3 // a raftpb.Message with one large entry, whose data follows it
)

// hasLargeEntry reports whether a message appends a large entry. Raft sends such an entry by itself.
func hasLargeEntry(message *raftpb.Message) bool {
	entries := message.GetEntries()
	return message.GetType() == raftpb.MsgApp && len(entries) == 1 && len(entries[0].GetData()) > bundleBytes
}

// withEntries returns a copy of a MsgApp that has other entries.
func withEntries(m *raftpb.Message, entries []*raftpb.Entry) *raftpb.Message {
	return &raftpb.Message{
		Type: m.Type, From: m.From, To: m.To, Term: m.Term, LogTerm: m.LogTerm, Index: m.Index, Commit: m.Commit,
		Entries: entries,
	}
}

// frameOf encodes a Raft message. The data of a large entry stays outside the protobuf, so that neither end copies it.
//
// Heartbeats and their answers are urgent. Their order does not matter, since a heartbeat commits only what its
// receiver has acknowledged.
func frameOf(message *raftpb.Message) (transport.Frame, error) {
	if !hasLargeEntry(message) {
		payload, err := proto.Marshal(message)
		urgent := message.GetType() == raftpb.MsgHeartbeat || message.GetType() == raftpb.MsgHeartbeatResp
		return transport.Frame{Kind: raftFrame, Payload: payload, Urgent: urgent}, err
	}
	e := message.GetEntries()[0]
	head, err := proto.Marshal(withEntries(message, []*raftpb.Entry{{Term: e.Term, Index: e.Index, Type: e.Type}}))
	return transport.Frame{Kind: entryFrame, Payload: wire.Buffer(nil).Nullable(head), Tail: e.GetData()}, err
}

// messageOf is the inverse of frameOf. A large entry shares the frame's bytes.
func messageOf(f transport.Frame) (*raftpb.Message, error) {
	head := f.Payload
	r := wire.Read(f.Payload)
	if f.Kind == entryFrame {
		head = r.Nullable()
	}
	message := new(raftpb.Message)
	if err := proto.Unmarshal(head, message); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	if f.Kind != entryFrame {
		return message, nil
	}
	if message.GetType() != raftpb.MsgApp || len(message.GetEntries()) != 1 {
		return nil, errMalformed
	}
	message.Entries[0].Data = r.Rest()
	return message, nil
}

// handleFrame handles one frame from another member. An error closes the link. It takes Node.mu.
func (m *member) handleFrame(from memberID, f transport.Frame) (err error) {
	var step func()
	switch f.Kind {
	case raftFrame, entryFrame:
		step, err = m.stepForMessage(from, f)
	case bundleFrame:
		var b bundle
		b, err = decodeForwarded(f.Payload)
		step = func() { m.proposeBundle(b) }
	default:
		err = errMalformed
	}
	if err != nil {
		return err
	}
	m.node.mu.Lock()
	defer m.node.mu.Unlock()
	m.lastHeard[from] = time.Now()
	m.withRaft(step)
	return context.Cause(m.ctx)
}

// stepForMessage decodes and checks a Raft message, and returns the step to run for it inside withRaft. It runs without
// Node.mu, because it may call the sender or sync the store.
func (m *member) stepForMessage(from memberID, f transport.Frame) (func(), error) {
	message, err := messageOf(f)
	if err != nil {
		return nil, err
	}
	kind := message.GetType()
	forwarded := memberID(message.GetFrom()) != from
	if kind == raftpb.MsgTransferLeader || kind == raftpb.MsgReadIndex && forwarded {
		// A node that has just lost leadership forwards these in another's name. Their sender retries.
		return func() {}, nil
	}
	if forwarded || memberID(message.GetTo()) != m.id || !wellFormed(message) {
		return nil, fmt.Errorf("%w: Raft's %v", errMalformed, kind)
	}
	if kind == raftpb.MsgPreVote && !m.mayGrantPreVote(message) {
		return func() {}, nil
	}
	if comesFromLeader(kind) {
		follows, err := m.mayFollow(leadership{from, message.GetTerm()})
		if !follows {
			return func() {}, err
		}
	}
	index := message.GetSnapshot().GetMetadata().GetIndex()
	if kind == raftpb.MsgSnap && !m.node.hasDurably(index) {
		// Raft would acknowledge the snapshot, and so count towards a majority for entries that the store lacks. Have
		// the applier fetch the data instead. The leader repeats the message.
		return func() {
			// The store must first apply what is committed, so that it is set aside too if the snapshot lacks it.
			if m.applied >= m.committed {
				m.snapshotNeeded = max(m.snapshotNeeded, index)
				m.wakeApplier.notify()
			}
		}, nil
	}
	return func() {
		if !m.wouldPileUp(message) {
			_ = m.raft.Step(message) // It fails only for a sender that is no member.
		}
	}, nil
}

// wellFormed reports whether a message is one that a node would send. Raft checks little of this itself: it treats a
// message without a term as local, appends any proposal unchecked, and panics on a field that is too short.
func wellFormed(message *raftpb.Message) bool {
	const readCountBytes = 8
	switch message.GetType() {
	case raftpb.MsgReadIndex:
		return message.GetTerm() == 0 && len(message.GetEntries()) == 1
	case raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp:
		length := len(message.GetContext())
		return message.GetTerm() != 0 && (length == 0 || length == readCountBytes)
	case raftpb.MsgApp, raftpb.MsgAppResp, raftpb.MsgPreVote, raftpb.MsgPreVoteResp,
		raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgSnap, raftpb.MsgTimeoutNow, raftpb.MsgReadIndexResp:
		return message.GetTerm() != 0
	default:
		return false
	}
}

// hasDurably reports whether the store has all entries up to an index, and syncs the store if so.
func (n *Node) hasDurably(index uint64) bool {
	if n.appliedIndex().Index() < index {
		return false
	}
	err := n.store.Sync(n.ctx)
	return err == nil
}
