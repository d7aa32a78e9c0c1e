package replica

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/raftlog"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/wire"
)

func TestCommandsOfANewerFormatAreRefused(t *testing.T) {
	e := entry{bundle: bundle{commands: [][]byte{epochCommand(1, "a", 1).Encode()}}}
	newer := func(data []byte) []byte { return append(wire.Buffer(nil).Int(entryVersion+1), data[1:]...) }
	if _, err := decodeForwarded(newer(received(e.forwarded()).Payload)); !errors.Is(err, errs.NewerFormat) {
		t.Errorf("a forwarded bundle gives %v", err)
	}
	// The node stops at such an entry, and does not try again for ever.
	f := newSteppedFollower(t)
	a := openReplica(t, simfs.New(1, 256))
	_, _, err := a.store.apply(t.Context(), &command.Command{Order: &command.Order{Trailer: indexThrough(firstIndex).Record(0), Always: true}})
	check(t, err)
	check(t, f.log.Save(raftlog.Update{Entries: []*raftpb.Entry{{Index: new(uint64(firstIndex + 1)), Term: new(uint64(firstTerm)), Data: newer(e.encode())}}}))
	f.node.store, f.committed = a.store, firstIndex+1
	if err := f.applyLoop(t.Context()); !errors.Is(err, errs.NewerFormat) || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("an entry gives %v", err)
	}
}

// Nodes of other releases send and expect these bytes, so a change needs a new version of the protocol.
func TestWhatNodesSendEachOther(t *testing.T) {
	member := Member{1, "a", "h:1", true, true}
	const memberText = `{"id":1,"name":"a","addr":"h:1","voter":true,"spare":true}`
	for want, value := range map[string]any{
		`["link","copy","join","job","scrub","status","remove","transfer"]`: []any{
			linkStream, snapshotStream, joinCall, jobCall, scrubCall, statusCall, removeCall, transferCall,
		},
		`{"cluster":1,"from":2,"to":3,"addr":"h:1","roster_index":4,"patience_ns":5}`: hello{1, 2, 3, "h:1", 4, 5},
		`{"cluster":1,"progress":2}`: snapshotRequest{1, 2},
		`{"member":` + memberText + `,"store":[1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],` +
			`"lineage":{"last":{"term":1,"position":2,"stored_at":3},"end":4},"listed":true}`: joinRequest{member, &commitlog.StoreID{1}, &lineage{epoch{1, 2, 3}, 4}, true},
		`{"point":{"index":1,"term":2},"roster":{"cluster":3,"index":4,"members":[` + memberText + `]}}`: snapshotMeta{raftlog.Point{Index: 1, Term: 2}, roster{3, 4, []Member{member}}},
		`{"cluster":1,"job":{"kind":"compact","prefix":"t\u0000","bytes":2}}`:                            jobRequest{1, engine.Job{Kind: engine.CompactJob, Prefix: "t\x00", Bytes: 2}},
		`["erase","shed"]`:        []engine.JobKind{engine.EraseJob, engine.ShedJob},
		`{"cluster":1,"index":2}`: scrubRequest{1, 2},
		`{"worked":true}`:         scrubAnswer{true},
		`{"name":"a"}`:            memberRequest{"a"},
		`{"name":"a","members":null,"leader":"b","term":1,"applied":2,"position":3,"trouble":"t"}`: NodeStatus{"a", nil, "b", 1, 2, 3, "t"},
		`{"kind":"not leader","text":"the node is not the leader","leader":"h:1"}`:                 transport.NotLeader("h:1"),
	} {
		if got, err := json.Marshal(value); err != nil || string(got) != want {
			t.Errorf("%T is sent as %s, %v, want %s", value, got, err, want)
		}
	}
	b := bundle{session: 2, serial: 3, term: 4, commands: [][]byte{{9}}}
	if got, want := hex.EncodeToString(received(b.forwarded()).Payload), "04040608020409"; got != want {
		t.Errorf("a bundle is forwarded as %s, want %s", got, want)
	}
}

func FuzzDecodeEntry(f *testing.F) {
	e := entry{clock: command.ClockAt(1), bundle: bundle{session: 2, serial: 3, term: 4, commands: [][]byte{nil, epochCommand(1, "a", 1).Encode()}}}
	whole := e.encode()
	for n := range len(whole) + 1 {
		f.Add(whole[:n])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := decodeEntry(&raftpb.Entry{Data: data})
		if err != nil && !errors.Is(err, errMalformed) && !errors.Is(err, errs.NewerFormat) {
			t.Fatalf("got %v, which would not stop the node", err)
		}
		if e == nil {
			return
		}
		if again, err := decodeEntry(&raftpb.Entry{Data: e.encode()}); err != nil || !bytes.Equal(again.encode(), e.encode()) {
			t.Fatalf("%+v comes back as %+v, %v", e, again, err)
		}
	})
}
