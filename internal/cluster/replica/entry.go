package replica

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/wire"
)

var errMalformed = errors.New("the bytes pass their checksum, but are not what this release would send")

// entryVersion starts each entry, and each bundle that is forwarded. It covers the encoding of the commands, and
// also how they are decided and cut into batches, since all nodes have to write the same bytes for them.
const entryVersion = 2

func readVersion(r *wire.Reader) (int64, error) {
	version := r.Int()
	switch {
	case version > entryVersion:
		return 0, fmt.Errorf("%w: the commands are in format version %d, "+
			"and this release of Braid reads up to version %d",
			errs.NewerFormat, version, entryVersion)
	case version < 1:
		return 0, errMalformed
	}
	return version, nil
}

// A bundle is the commands that one node proposes together.
type bundle struct {
	// session identifies one membership in one process, and serial numbers that session's bundles.
	session, serial int64
	// term is the only one in which it may enter the log.
	term uint64
	// commands are encoded. One that is empty has been refused by the leader, for the store's cap.
	commands [][]byte
}

func (b *bundle) appendTo(w wire.Buffer) wire.Buffer {
	w, last := b.appendHead(w)
	return append(w, last...)
}

// appendHead appends all of the bundle but the bytes of its last command, and returns those too.
func (b *bundle) appendHead(w wire.Buffer) (_ wire.Buffer, last []byte) {
	w = w.Int(b.session).Int(b.serial).Int(int64(b.term)).Int(int64(len(b.commands)))
	for _, c := range b.commands {
		w = append(w, last...).NullableLength(c)
		last = c
	}
	return w, last
}

func (b *bundle) bytes() (n int) {
	const framing = 64
	for _, c := range b.commands {
		n += len(c) + 4
	}
	return n + framing
}

func readBundle(r *wire.Reader) (b bundle, err error) {
	b.session = r.Int()
	b.serial = r.Int()
	b.term = uint64(r.Int())
	b.commands = make([][]byte, r.Count(bundleCommands))
	for i := range b.commands {
		b.commands[i] = r.Nullable()
	}
	if !r.OK() {
		return b, errMalformed
	}
	return b, nil
}

// forwarded returns the bundle as a follower sends it to its leader. A large bundle is one command, and that is not
// copied.
func (b *bundle) forwarded() transport.Frame {
	size := b.bytes() - len(b.commands[len(b.commands)-1])
	head, last := b.appendHead(make(wire.Buffer, 0, size).Int(entryVersion))
	return transport.Frame{Kind: bundleFrame, Payload: head, Tail: last}
}

// decodeForwarded decodes a bundle that a follower has sent. It also checks that each command decodes, because an
// unreadable command in the Raft log would stop every node at every start.
func decodeForwarded(payload []byte) (b bundle, err error) {
	r := wire.Read(payload)
	if _, err := readVersion(&r); err != nil {
		return b, err
	}
	if b, err = readBundle(&r); err != nil {
		return b, err
	}
	if len(r.Rest()) > 0 {
		return b, errMalformed
	}
	for _, encoded := range b.commands {
		if _, err := command.Scan(encoded, func(*commitlog.Record) {}); err != nil {
			return b, errMalformed
		}
	}
	return b, nil
}

// An entry is what a leader appends to the Raft log: a bundle or a change of membership, with the leader's time.
type entry struct {
	clock command.Clock
	// leaderHad is the state of the leader's store. A replica with that applied index must end at the same position.
	leaderHad appliedState
	bundle
	change  *change
	format1 bool // it has been read, and has version 1
}

func (e *entry) encode() []byte {
	const headerBytes = 32
	w := make(wire.Buffer, 0, headerBytes+e.bytes()).Int(entryVersion)
	w = w.Int(int64(e.clock.Now)).Int(int64(e.leaderHad.Index)).Int(int64(e.leaderHad.End))
	w = w.Int(int64(e.clock.Now - e.clock.Expiry)).Int(int64(e.clock.LeaptTo))
	w = e.appendTo(w)
	if e.change != nil {
		w = append(w, encode(*e.change)...)
	}
	return w
}

func (c change) confChange(context []byte) *raftpb.ConfChange {
	return &raftpb.ConfChange{Type: new(c.raftType()), NodeId: new(uint64(c.Member.ID)), Context: context}
}

// decodeEntry decodes a Raft entry, or returns nil for an empty one that Raft has made itself. The result shares the
// entry's bytes. It fails with errMalformed or errs.NewerFormat.
func decodeEntry(from *raftpb.Entry) (e *entry, err error) {
	switch kind, data := from.GetType(), from.GetData(); {
	case kind == raftpb.EntryNormal && len(data) == 0:
		return nil, nil
	case kind == raftpb.EntryNormal:
		e, err = readEntry(data, nil)
	case kind == raftpb.EntryConfChange:
		e, err = readChangeEntry(data)
	default:
		err = errMalformed
	}
	if err != nil {
		return nil, fmt.Errorf("entry %d of the Raft log: %w", from.GetIndex(), err)
	}
	return e, nil
}

// readChangeEntry decodes the data of an entry that changes the membership.
func readChangeEntry(data []byte) (*entry, error) {
	var cc raftpb.ConfChange
	if err := proto.Unmarshal(data, &cc); err != nil {
		return nil, errMalformed
	}
	return readEntry(cc.GetContext(), new(change))
}

// readEntry decodes an entry's data. If c is not nil, the data must end in a change of membership, which it stores
// there.
func readEntry(data []byte, c *change) (_ *entry, err error) {
	r := wire.Read(data)
	e := &entry{change: c}
	version, err := readVersion(&r)
	if err != nil {
		return nil, err
	}
	e.clock = command.ClockAt(commitlog.Stamp(r.Int()))
	e.leaderHad.Index = AppliedIndex(r.Int())
	e.leaderHad.End = commitlog.Position(r.Int())
	e.format1 = version == 1
	if !e.format1 {
		e.clock.Expiry -= commitlog.Stamp(r.Int())
		e.clock.LeaptTo = commitlog.Stamp(r.Int())
	}
	if e.bundle, err = readBundle(&r); err != nil {
		return nil, err
	}
	if c != nil {
		if err := json.Unmarshal(r.Rest(), c); err != nil {
			return nil, errMalformed
		}
	} else if len(r.Rest()) > 0 {
		return nil, errMalformed
	}
	return e, nil
}
