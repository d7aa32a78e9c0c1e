package queuetable_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/queuetable"
	"github.com/braidlog/braid/internal/view/viewtest"
)

// smallBytes holds about a hundred queues.
const smallBytes = 8000

func nameOf(i int) commitlog.QueueName { return commitlog.JoinName("t", fmt.Sprint(i)) }

// put places a message, and gives its queue a value in a layer, unless that is nil.
func put(table *queuetable.Table, v *queuetable.Values[int], name commitlog.QueueName, offset int) {
	records := []commitlog.Record{{Kind: commitlog.KindMessage, Queue: name, Offset: commitlog.Offset(offset)}}
	table.Place(records, func(_ []commitlog.Record, places []queuetable.Place) {
		if v != nil {
			*v.Edit(&places[0]) = offset
		}
	})
}

func retire(table *queuetable.Table) {
	table.Place([]commitlog.Record{{Kind: commitlog.KindRetire}}, func([]commitlog.Record, []queuetable.Place) {})
}

func load(t *testing.T, table *queuetable.Table, name commitlog.QueueName, next commitlog.Offset) {
	t.Helper()
	viewtest.Must(t, table.Load(name, func() (commitlog.Offset, error) { return next, nil }))
}

// wantNext checks a queue's next offset, which is -1 if it is not to be resident.
func wantNext(t *testing.T, table *queuetable.Table, name commitlog.QueueName, want commitlog.Offset) {
	t.Helper()
	if got, resident := table.Assign(name); resident != (want >= 0) || resident && got != want {
		t.Fatalf("%q: got %d, resident %t, want %d", name, got, resident, want)
	}
}

func TestNextOffsetsOutliveCheckpointsUntilTheTableIsFull(t *testing.T) {
	table := queuetable.New(viewtest.Constant, smallBytes)
	wantNext(t, table, nameOf(0), 0)
	put(table, nil, nameOf(0), 6)
	for range 3 {
		table.Freeze()
		wantNext(t, table, nameOf(0), 7)
	}
	for i := 1; i < 200; i++ {
		put(table, nil, nameOf(i), 0)
	}
	table.Freeze()
	wantNext(t, table, nameOf(0), -1)
	wantNext(t, table, nameOf(1000), -1)
}

func TestRefusedAppendsDoNotFillTheTableForEver(t *testing.T) {
	table := queuetable.New(viewtest.Constant, smallBytes)
	table.SetIncomplete()
	for i := range 1000 {
		load(t, table, nameOf(i), 1)
		wantNext(t, table, nameOf(i), 1)
	}
	wantNext(t, table, nameOf(0), -1)
}

func TestLoadedQueuesOutlastAWriterThatFillsTheTable(t *testing.T) {
	table := queuetable.New(viewtest.Constant, smallBytes)
	table.SetIncomplete()
	const batch = 500
	for i := range batch {
		load(t, table, nameOf(i), commitlog.Offset(i))
	}
	for i := range 150 {
		put(table, nil, nameOf(batch+i), 0)
		table.Freeze()
	}
	for i := range batch {
		wantNext(t, table, nameOf(i), commitlog.Offset(i))
	}
}

func TestLoadDoesNotUndoWhatCameWhileItRead(t *testing.T) {
	for name, afterwards := range map[string]func(*queuetable.Table){
		"nothing":      func(*queuetable.Table) {},
		"a retirement": retire,
		"a new generation": func(table *queuetable.Table) {
			for i := 1; i < 200; i++ {
				put(table, nil, nameOf(i), 0)
			}
			table.Freeze()
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := queuetable.New(viewtest.Constant, smallBytes)
			table.SetIncomplete()
			next := commitlog.Offset(5)
			viewtest.Must(t, table.Load(nameOf(0), func() (commitlog.Offset, error) {
				read := next
				if next == 5 {
					put(table, nil, nameOf(0), 5)
					next++
					afterwards(table)
				}
				return read, nil
			}))
			wantNext(t, table, nameOf(0), 6)
		})
	}
}

func TestLoadDoesNotUndoAStubThatCameWhileItRead(t *testing.T) {
	table := queuetable.New(viewtest.Constant, smallBytes)
	table.SetIncomplete()
	viewtest.Must(t, table.Load(nameOf(0), func() (commitlog.Offset, error) {
		stub := commitlog.Record{Kind: commitlog.KindStub, Queue: nameOf(0), Offset: 9}
		table.Place([]commitlog.Record{stub}, func([]commitlog.Record, []queuetable.Place) {})
		return 5, nil
	}))
	wantNext(t, table, nameOf(0), 9)
}

func TestFailedLoadLeavesTheQueueUnknown(t *testing.T) {
	table := queuetable.New(viewtest.Constant, smallBytes)
	table.SetIncomplete()
	failure := errors.New("unreadable")
	if err := table.Load(nameOf(0), func() (commitlog.Offset, error) { return 0, failure }); !errors.Is(err, failure) {
		t.Errorf("got %v, want %v", err, failure)
	}
	wantNext(t, table, nameOf(0), -1)
}

func TestNamesLeaveAtTheCheckpointAfterARetirement(t *testing.T) {
	table := queuetable.New(viewtest.Constant, smallBytes)
	put(table, nil, nameOf(0), 3)
	retire(table)
	wantNext(t, table, nameOf(0), -1)
	load(t, table, nameOf(0), 9)
	wantNext(t, table, nameOf(0), 9)
	table.Freeze()
	wantNext(t, table, nameOf(0), -1)
}

func TestEachLayerKeepsItsValuesHoweverOldItIs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	table := queuetable.New(viewtest.Constant, 2*smallBytes)
	var layers []*queuetable.Values[int]
	var models []map[int]int
	for range 12 {
		v, model := queuetable.NewValues[int](table, nil), map[int]int{}
		for range random.IntN(100) {
			queue := random.IntN(300)
			model[queue] = 1 + random.IntN(1000)
			put(table, v, nameOf(queue), model[queue])
		}
		layers = append(layers, v)
		models = append(models, model)
		for i, v := range layers {
			for queue := range 300 {
				var got int
				v.Read(nameOf(queue), func(value *int) { got = *value })
				if got != models[i][queue] {
					t.Fatalf("layer %d of %d, queue %d: got %d, want %d", i, len(layers), queue, got, models[i][queue])
				}
			}
		}
		table.Freeze()
	}
}

// The names share long prefixes, lie on both sides of the length that fits a row, and some end in zero bytes.
func TestKeysAreListedInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	table := queuetable.New(viewtest.Constant, queuetable.DefaultMaxBytes)
	v := queuetable.NewValues[int](table, nil)
	var want []string
	for range 3000 {
		name := "t\x00" + strings.Repeat("x", 7*random.IntN(6)) + fmt.Sprint(random.IntN(400)) +
			strings.Repeat("\x00", 9*random.IntN(2))
		put(table, v, commitlog.QueueName(name), 1)
		want = append(want, name)
	}
	slices.Sort(want)
	want = slices.Compact(want)
	if got := v.AppendKeys(nil, "", "", len(want)+1); !slices.Equal(got, want) {
		t.Errorf("got %d names, want %d in order", len(got), len(want))
	}
	if got := v.AppendKeys(nil, "t", want[100], 3); !slices.Equal(got, want[100:103]) {
		t.Errorf("got %q, want %q", got, want[100:103])
	}
}

func TestRunsGrowWithoutHarmToEachOtherOrToReaders(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var arena queuetable.Arena
	var runs [20]queuetable.Run
	var want, kept [len(runs)][]byte
	for step := range 20_000 {
		i := random.IntN(1 + random.IntN(len(runs)))
		more := bytes.Repeat([]byte{byte(step)}, 1+random.IntN(40))
		copy(arena.Extend(&runs[i], len(more)), more)
		want[i] = append(want[i], more...)
		if step%1000 == 0 {
			kept[i] = arena.Bytes(runs[i])
		}
	}
	for i, run := range runs {
		if !bytes.Equal(arena.Bytes(run), want[i]) || !bytes.HasPrefix(want[i], kept[i]) {
			t.Errorf("run %d of %d bytes has changed", i, run.Len())
		}
	}
}
