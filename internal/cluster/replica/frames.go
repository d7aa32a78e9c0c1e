package replica

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/braidlog/braid/internal/cluster/transport"
)

// The kinds of frame on a link.
const (
	raftFrame   = 1 // a raftpb.Message
	bundleFrame = 2
)

// take is given each frame from a member. An error ends the link.
func (m *member) take(from memberID, f transport.Frame) (err error) {
	var step func()
	switch f.Kind {
	case raftFrame:
		step, err = m.stepForMessage(from, f.Payload)
	case bundleFrame:
		var b bundle
		b, err = decodeForwarded(f.Payload)
		step = func() { m.accept(b) }
	default:
		err = errMalformed
	}
	if err != nil {
		return err
	}
	m.node.mu.Lock()
	defer m.node.mu.Unlock()
	m.heard[from] = time.Now()
	m.drive(step)
	return context.Cause(m.ctx)
}

// stepForMessage returns what to do, inside drive, about one of Raft's messages.
func (m *member) stepForMessage(from memberID, payload []byte) (func(), error) {
	message := new(raftpb.Message)
	if err := proto.Unmarshal(payload, message); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	kind := message.GetType()
	if kind == raftpb.MsgTransferLeader || kind == raftpb.MsgReadIndex && message.GetFrom() != from {
		// A node that has just lost the lead passes these on under another's name. Whoever wants them asks again.
		return func() {}, nil
	}
	if message.GetFrom() != from || message.GetTo() != m.id || !wellFormed(message) {
		return nil, fmt.Errorf("%w: Raft's %v", errMalformed, kind)
	}
	if kind == raftpb.MsgPreVote && !m.maySupport(message) {
		return func() {}, nil
	}
	if comesFromLeader(kind) {
		follows, err := m.mayFollow(leadership{from, message.GetTerm()})
		if !follows {
			return func() {}, err
		}
	}
	if index := message.GetSnapshot().GetMetadata().GetIndex(); kind == raftpb.MsgSnap && !m.node.holds(index) {
		// To acknowledge a snapshot is to count towards a majority for all that it covers.
		return func() {
			// The store takes what is committed first, so that it is set aside with the rest if the copy lacks it.
			// The leader sends the snapshot again.
			if m.applied >= m.committed {
				m.needed = max(m.needed, index)
				m.committing.ring()
			}
		}, nil
	}
	return func() { _ = m.raft.Step(message) }, nil // which refuses only what comes from no member
}

// wellFormed reports whether a message is of a sort that nodes send. Raft checks little of that itself: it takes
// one without a term for its own, appends any proposal unseen, and panics at a field that is too short.
func wellFormed(message *raftpb.Message) bool {
	const readCountBytes = 8
	switch message.GetType() {
	case raftpb.MsgReadIndex:
		return message.GetTerm() == 0 && len(message.GetEntries()) == 1
	case raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp:
		length := len(message.GetContext())
		return message.GetTerm() != 0 && (length == 0 || length == readCountBytes)
	case raftpb.MsgApp, raftpb.MsgAppResp, raftpb.MsgPreVote, raftpb.MsgPreVoteResp, raftpb.MsgVote, raftpb.MsgVoteResp,
		raftpb.MsgSnap, raftpb.MsgTimeoutNow, raftpb.MsgReadIndexResp:
		return message.GetTerm() != 0
	default:
		return false
	}
}

// holds reports whether the store durably has all entries up to an index.
func (n *Node) holds(index uint64) bool {
	return n.progress().Index() >= index && n.store.Sync(n.ctx) == nil
}
