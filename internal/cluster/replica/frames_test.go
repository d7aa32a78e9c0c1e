package replica

import (
	"context"
	"errors"
	"slices"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/internal/cluster/transport"
)

func TestARelayedRequestLeavesTheLinkOpen(t *testing.T) {
	f := newSteppedFollower(t)
	read, transfer := fromLeader(raftpb.MsgReadIndex), fromLeader(raftpb.MsgTransferLeader)
	read.From, read.Term, read.Entries = new(uint64(3)), nil, []*raftpb.Entry{{Data: []byte("token")}}
	transfer.From = new(uint64(3))
	for _, message := range []*raftpb.Message{read, transfer} {
		if err, sent := f.hear(message), f.sent(); err != nil || len(sent) > 0 {
			t.Errorf("%v: got %v, and the node sends %v", message.GetType(), err, sent)
		}
	}
}

func TestMessagesThatNoNodeSendsNeverReachRaft(t *testing.T) {
	f := newSteppedFollower(t)
	for name, spoil := range map[string]func(*raftpb.Message){
		"a proposal":             func(m *raftpb.Message) { m.Type = new(raftpb.MsgProp) },
		"one of Raft's own":      func(m *raftpb.Message) { m.Type = new(raftpb.MsgForgetLeader) },
		"no term":                func(m *raftpb.Message) { m.Term = nil },
		"another sender":         func(m *raftpb.Message) { m.From = new(uint64(3)) },
		"another receiver":       func(m *raftpb.Message) { m.To = new(uint64(3)) },
		"a short count of reads": func(m *raftpb.Message) { m.Type, m.Context = new(raftpb.MsgHeartbeatResp), []byte{1} },
		"a read that has a term": func(m *raftpb.Message) { m.Type, m.Entries = new(raftpb.MsgReadIndex), []*raftpb.Entry{{}} },
		"a read without a token": func(m *raftpb.Message) { m.Type, m.Term = new(raftpb.MsgReadIndex), nil },
	} {
		message := fromLeader(raftpb.MsgHeartbeat)
		spoil(message)
		if err := f.hear(message); !errors.Is(err, errMalformed) || f.ctx.Err() != nil {
			t.Fatalf("%s: got %v, and the membership has ended with %v", name, err, context.Cause(f.ctx))
		}
	}
}

func TestAForwardedCommandThatCannotBeReadStaysOutOfTheLog(t *testing.T) {
	f, whole := newSteppedFollower(t), epochCommand(1, "b", 1).Encode()
	b := bundle{session: 1, serial: 1, term: firstTerm, commands: [][]byte{whole, whole}}
	check(t, f.handleFrame(2, received(b.forwarded())))
	b.commands[1] = whole[:len(whole)-1]
	if err := f.handleFrame(2, received(b.forwarded())); !errors.Is(err, errMalformed) {
		t.Errorf("got %v, want %v", err, errMalformed)
	}
}

// received returns a frame as it comes out of a link.
func received(f transport.Frame) transport.Frame {
	return transport.Frame{Kind: f.Kind, Payload: slices.Concat(f.Payload, f.Tail)}
}
