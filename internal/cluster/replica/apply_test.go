package replica

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/testkit/effort"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

// alone is a cluster that cannot be reached, so that a store changes only by what a test applies.
type alone struct{ *Node }

func (alone) Propose(_, _ context.Context, _ []byte) ([]dedupe.Receipt, error) {
	return nil, errs.Unavailable
}

func openReplica(t *testing.T, disk *simfs.Disk) *applier {
	t.Helper()
	c := engine.Defaults("/store")
	c.FS, c.Random, c.CacheBytes, c.CheckpointBytes, c.ReserveBytes = disk, rand.New(rand.NewPCG(1, 1)).Uint64, 0, 2048, 0
	c.BuiltIn = map[settings.ID]settings.Value{settings.SegmentBytes: 1024, settings.SegmentMs: 5000, settings.DedupeWindowMs: 8000}
	n, err := newNode(Config{Store: c})
	if err == nil {
		n.config.Store.Cluster = alone{n}
		n.store, err = openStateMachine(n.config.Store)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &applier{member: &member{node: n}, store: n.store}
}

// drawCommand returns a command that may well be refused, or change nothing.
func drawCommand(t *testing.T, random *rand.Rand, end commitlog.Position) *command.Command {
	queue := commitlog.JoinName(fmt.Sprint("t", random.IntN(2)), fmt.Sprint(random.IntN(2)))
	m := commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Body: make([]byte, random.IntN(100))}
	if random.IntN(4) > 0 {
		m.Key = []byte{byte(random.IntN(4))}
	}
	var c command.Command
	switch offset := commitlog.Offset(random.IntN(40)); random.IntN(16) {
	case 0:
		c.Add(m, command.WriteOptions{Key: dedupe.Key{byte(1 + random.IntN(5))}})
	case 1:
		c.Add(m, command.WriteOptions{Expect: offset, Expects: true})
	case 2:
		c.Add(command.Move(cursors.ID{Group: "g", Queue: queue}, cursors.Value{Offset: offset}), command.WriteOptions{Forward: true})
	case 3:
		c.Add(commitlog.Record{Kind: []commitlog.Kind{commitlog.KindTrim, commitlog.KindDrop}[random.IntN(2)], Queue: queue, Offset: 3 * offset}, command.WriteOptions{})
	case 4:
		change, err := settings.Parse("t0", map[string]string{"cleanup.policy": []string{"compact", "delete"}[random.IntN(2)]})
		if err != nil {
			t.Fatal(err)
		}
		c.Records = change.Records()
	case 5:
		c.RollPast = end
	case 6:
		m.Body = make([]byte, 1500) // more than a segment
		c.Add(m, command.WriteOptions{})
	case 7:
		c.Add(m, command.WriteOptions{})
		c.Txn = &command.TxnOp{Kind: commitlog.KindBegin, Name: fmt.Sprint(random.IntN(3)), Timeout: time.Hour}
	case 8:
		c.Txn = &command.TxnOp{Kind: commitlog.KindAbort, Name: fmt.Sprint(random.IntN(3)), Serial: command.AnySerial}
	default:
		c.Add(m, command.WriteOptions{})
	}
	return &c
}

func recordsOf(t *testing.T, store *stateMachine) map[commitlog.Position]commitlog.Record {
	all := map[commitlog.Position]commitlog.Record{}
	_, err := store.Log.Replay(commitlog.Origin, commitlog.Origin, func(r *commitlog.Record) error {
		if c := r.Clone(); !r.Kind.FrameOnly() {
			c.Headers = append([]commitlog.Header(nil), c.Headers...)
			all[r.Position] = c
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// One replica is never disturbed. The other loses power at random, in the middle of entries too, cleans and rebuilds,
// and is given all entries again after each start, as Raft does.
func TestAReplicaThatCrashesWritesTheSameRecordsAtTheSamePositions(t *testing.T) {
	for seed := range effort.Choose[uint64](2, 8) {
		random, ctx := rand.New(rand.NewPCG(seed, 0)), t.Context()
		steady := openReplica(t, simfs.New(seed, 256))
		var entries []*entry
		var outcomes [][]outcome
		for i := range 80 {
			e := &entry{clock: command.ClockAt(commitlog.Stamp(i+1) * commitlog.Stamp(time.Second)), leaderHad: steady.store.lastApplied()}
			for range 1 + random.IntN(6) {
				e.commands = append(e.commands, drawCommand(t, random, e.leaderHad.End).Encode())
			}
			got, err := steady.applyCommands(ctx, uint64(i+1), e)
			if err != nil {
				t.Fatal(err)
			}
			entries, outcomes = append(entries, e), append(outcomes, got)
		}
		shaken := applyWithCrashes(t, random, simfs.New(seed, 256), entries, outcomes)
		if got, want := shaken.store.lastApplied(), steady.store.lastApplied(); got != want {
			t.Fatalf("seed %d: the replica has come to %+v, want %+v", seed, got, want)
		}
		want := recordsOf(t, steady.store)
		for p, r := range recordsOf(t, shaken.store) {
			if !reflect.DeepEqual(r, want[p]) {
				t.Fatalf("seed %d: got %+v, want %+v", seed, r, want[p])
			}
		}
	}
}

func applyWithCrashes(t *testing.T, random *rand.Rand, disk *simfs.Disk, entries []*entry, outcomes [][]outcome) *applier {
	ctx := t.Context()
	for {
		a := openReplica(t, disk)
		var next *simfs.Disk
		disk.Before = func(simfs.Op) error {
			if next == nil && random.IntN(60) == 0 {
				next = []func() *simfs.Disk{disk.Kill, disk.PowerCut}[random.IntN(2)]()
			}
			return nil
		}
		for i := 0; i < len(entries) && next == nil; i++ {
			fresh := a.store.lastApplied().Index == entries[i].leaderHad.Index
			got, err := a.applyCommands(ctx, uint64(i+1), entries[i])
			if got != nil && fresh && describe(got) != describe(outcomes[i]) || a.node.corruption != nil {
				t.Fatalf("entry %d comes to %v, want %v; damage: %v", i+1, describe(got), describe(outcomes[i]), a.node.corruption)
			}
			if chance := random.IntN(12); fresh && err == nil && chance == 0 {
				err = a.store.Rebuild(ctx)
			} else if fresh && err == nil && chance < 3 {
				err = a.store.Replica.Scrub(ctx)
			}
			if err != nil && !errors.Is(err, errs.Unavailable) {
				t.Fatal(err)
			}
		}
		disk.Before = nil
		if next == nil {
			return a
		}
		disk = next
	}
}

func describe(outcomes []outcome) (text string) {
	for _, o := range outcomes {
		text += fmt.Sprintln(o.receipts, o.err)
	}
	return text
}
