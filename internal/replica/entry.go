package replica

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/wire"
)

var errMalformed = errors.New("the bytes pass their checksum, but are not what this release would send")

// A bundle is the commands that one node proposes together.
type bundle struct {
	// Its origin is the session, which is one membership in one process, and its place in that.
	session, serial int64
	// term is the only one in which it may enter the log.
	term uint64
	// commands are encoded. One that is empty has been refused by the leader, for the store's cap.
	commands [][]byte
}

func (b *bundle) appendTo(w wire.Buffer) wire.Buffer {
	w = w.Int(b.session).Int(b.serial).Int(int64(b.term)).Int(int64(len(b.commands)))
	for _, c := range b.commands {
		w = w.Nullable(c)
	}
	return w
}

func (b *bundle) bytes() (n int) {
	const framing = 64
	for _, c := range b.commands {
		n += len(c) + 4
	}
	return n + framing
}

func readBundle(r *wire.Reader) (b bundle, err error) {
	b.session, b.serial, b.term = r.Int(), r.Int(), uint64(r.Int())
	b.commands = make([][]byte, r.Count(bundleCommands))
	for i := range b.commands {
		b.commands[i] = r.Nullable()
	}
	if !r.OK() {
		return b, errMalformed
	}
	return b, nil
}

// forwarded returns the bundle as a follower sends it to its leader.
func (b *bundle) forwarded() []byte { return b.appendTo(make(wire.Buffer, 0, b.bytes())) }

// decodeForwarded is the inverse of that. It tries each command too: once in the log, one that cannot be read
// would stop every node, at every start.
func decodeForwarded(payload []byte) (b bundle, err error) {
	r := wire.Read(payload)
	if b, err = readBundle(&r); err == nil && len(r.Rest()) > 0 {
		err = errMalformed
	}
	var c command.Command
	for i := 0; i < len(b.commands) && err == nil; i++ {
		if c.Reset(); c.Decode(b.commands[i]) != nil {
			err = errMalformed
		}
	}
	return b, err
}

// An entry is what a leader puts in the log: a bundle, or a change of members, under its clock's reading.
type entry struct {
	at commitlog.Stamp
	// leaderHad is where the leader's store stood. A copy that has come as far must end at the same position.
	leaderHad engine.Replicated
	bundle
	change *change
}

func (e *entry) encode() []byte {
	const headerBytes = 32
	w := make(wire.Buffer, 0, headerBytes+e.bytes()).Int(int64(e.at)).Int(int64(e.leaderHad.Progress)).Int(int64(e.leaderHad.End))
	if w = e.appendTo(w); e.change != nil {
		w = append(w, encode(*e.change)...)
	}
	return w
}

func (c change) confChange(context []byte) *raftpb.ConfChange {
	return &raftpb.ConfChange{Type: new(c.raftType()), NodeId: new(c.Member.ID), Context: context}
}

// decodeEntry returns nil for an entry that Raft has made for itself. The result shares its bytes.
func decodeEntry(from *raftpb.Entry) (_ *entry, err error) {
	data, e := from.GetData(), new(entry)
	if from.GetType() == raftpb.EntryConfChange {
		var cc raftpb.ConfChange
		err = proto.Unmarshal(data, &cc)
		data, e.change = cc.GetContext(), new(change)
	} else if len(data) == 0 {
		return nil, nil
	}
	r := wire.Read(data)
	e.at, e.leaderHad.Progress, e.leaderHad.End = commitlog.Stamp(r.Int()), command.Progress(r.Int()), commitlog.Position(r.Int())
	if err == nil {
		e.bundle, err = readBundle(&r)
	}
	if err == nil && e.change != nil {
		err = json.Unmarshal(r.Rest(), e.change)
	}
	if err != nil {
		return nil, fmt.Errorf("entry %d: %w", from.GetIndex(), err)
	}
	return e, nil
}
