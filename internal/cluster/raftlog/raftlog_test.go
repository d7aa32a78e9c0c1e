package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configOn(fsys vfs.FS, dir string) Config {
	return Config{FS: fsys, Dir: dir, SegmentBytes: 1024, Now: func() commitlog.Stamp { return 1 }, Logger: slog.New(slog.DiscardHandler)}
}

// A state is all that a log says.
type state struct {
	Base    Point
	Vote    Vote
	Members string
	Entries []item
}

type item struct {
	Point
	Type raftpb.EntryType
	Data string
}

func stateOf(t *testing.T, l *Log) (s state) {
	t.Helper()
	base, vote, members := l.Saved()
	last, _ := l.LastIndex()
	entries, err := l.Entries(base.Index+1, last+1, math.MaxUint64)
	must(t, err)
	s = state{base, vote, string(members), []item{}}
	for _, e := range entries {
		if term, err := l.Term(e.GetIndex()); term != e.GetTerm() || err != nil {
			t.Fatalf("entry %d has term %d, and Term says %d, %v", e.GetIndex(), e.GetTerm(), term, err)
		}
		s.Entries = append(s.Entries, item{Point{e.GetIndex(), e.GetTerm()}, e.GetType(), string(e.GetData())})
	}
	return s
}

func (s state) last() uint64 { return s.Base.Index + uint64(len(s.Entries)) }

func create(t *testing.T, c Config) (*Log, state) {
	must(t, Create(c, commitlog.StoreID{1}, Update{Snapshot: &Point{1, 1}, Vote: &Vote{1, 0, 1}, Members: []byte("first")}))
	l, err := Open(c)
	must(t, err)
	return l, state{Point{1, 1}, Vote{1, 0, 1}, "first", []item{}}
}

// draw returns a random step, what the state is after it, and whether it erases.
func draw(random *rand.Rand, s state, serial int) (step func(*Log) error, _ state, erases bool) {
	s.Entries = slices.Clone(s.Entries)
	if choice := random.IntN(10); choice < 2 {
		n := random.IntN(int(s.Vote.Commit-s.Base.Index) + 1)
		if n > 0 {
			s.Base, s.Entries = s.Entries[n-1].Point, s.Entries[n:]
		}
		return func(l *Log) error { return l.trim(s.Base.Index, choice == 0) }, s, choice == 0
	}
	u := Update{Vote: &s.Vote}
	switch random.IntN(8) {
	case 0: // a snapshot, which may fall short of the entries
		s.Vote.Term++
		s.Vote.Commit += 1 + random.Uint64N(5)
		s.Base, s.Entries = Point{s.Vote.Commit, s.Vote.Term}, []item{}
		u.Snapshot = &s.Base
	case 1: // a new leader's entries take the place of some
		s.Vote.Term, s.Vote.For = s.Vote.Term+1, random.Uint64()
		s.Entries = s.Entries[:s.Vote.Commit-s.Base.Index+random.Uint64N(s.last()-s.Vote.Commit+1)]
	case 2:
		s.Members = fmt.Sprint("members ", serial)
		u.Members = []byte(s.Members)
	}
	for i := range 1 + random.IntN(4) {
		e := item{Point{s.last() + 1, s.Vote.Term}, raftpb.EntryType(random.IntN(2)), ""}
		if random.IntN(8) > 0 {
			e.Data = fmt.Sprintf("<%d.%d>%*s", serial, i, random.IntN(300), "")
		}
		s.Entries = append(s.Entries, e)
		u.Entries = append(u.Entries, &raftpb.Entry{Index: &e.Index, Term: &e.Term, Type: &e.Type, Data: []byte(e.Data)})
	}
	s.Vote.Commit += random.Uint64N((s.last()-s.Vote.Commit)/2 + 1)
	return func(l *Log) error { return l.Save(u) }, s, false
}

func TestACrashLeavesTheStateBeforeAStepOrAfterIt(t *testing.T) {
	for seed := range uint64(12) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), simfs.New(seed, 128)
		l, before := create(t, configOn(disk, "/raft"))
		for serial := range 60 {
			step, after, _ := draw(random, before, serial)
			var cuts []*simfs.Disk
			disk.Before = func(simfs.Op) error {
				if random.IntN(4) == 0 {
					cuts = append(cuts, disk.PowerCut())
				}
				return nil
			}
			must(t, step(l))
			disk.Before = nil
			if !reflect.DeepEqual(stateOf(t, l), after) {
				t.Fatalf("seed %d, step %d: got %+v, want %+v", seed, serial, stateOf(t, l), after)
			}
			for _, cut := range append(cuts, disk.PowerCutKeeping(0)) {
				found, err := Open(configOn(cut, "/raft"))
				must(t, err)
				// A trim need not be durable when it returns, and all else must.
				got := stateOf(t, found)
				got = got.trimmedTo(after.Base)
				if !reflect.DeepEqual(got, after) && (!slices.Contains(cuts, cut) || !reflect.DeepEqual(stateOf(t, found).trimmedTo(before.Base), before)) {
					t.Fatalf("seed %d, step %d: a power cut leaves %+v, want %+v", seed, serial, got, after)
				}
			}
			before = after
			if random.IntN(10) == 0 {
				var err error
				disk = disk.Kill()
				l, err = Open(configOn(disk, "/raft"))
				must(t, err)
			}
		}
	}
}

func (s state) trimmedTo(base Point) state {
	if i := slices.IndexFunc(s.Entries, func(e item) bool { return e.Point == base }); i >= 0 {
		s.Base, s.Entries = base, s.Entries[i+1:]
	}
	return s
}

func TestEraseLeavesNoByteOfAnyOtherEntry(t *testing.T) {
	random, disk := rand.New(rand.NewPCG(1, 0)), simfs.New(1, 128)
	l, s := create(t, configOn(disk, "/raft"))
	var written []string
	for serial := range 300 {
		step, after, erases := draw(random, s, serial)
		must(t, step(l))
		for _, e := range after.Entries {
			if e.Data != "" && !slices.Contains(written, e.Data) {
				written = append(written, e.Data)
			}
		}
		s = after
		if !erases {
			continue
		}
		var all []byte
		for _, file := range disk.PowerCutKeeping(0).Files() {
			all = append(all, file...)
		}
		for _, data := range written {
			if left := slices.ContainsFunc(s.Entries, func(e item) bool { return e.Data == data }); bytes.Contains(all, []byte(data)) != left {
				t.Fatalf("after step %d, the files hold %.12q: %t", serial, data, !left)
			}
		}
	}
	if used := disk.Used(); used > 256<<10 {
		t.Errorf("the log takes %d bytes", used)
	}
}

func TestAnEntryLargerThanARecord(t *testing.T) {
	c := configOn(vfs.OS{}, t.TempDir())
	l, _ := create(t, c)
	large := bytes.Repeat([]byte("0123456789a"), 1000)
	entry := func(index uint64, data []byte) *raftpb.Entry {
		return &raftpb.Entry{Index: &index, Term: new(uint64(1)), Data: data}
	}
	must(t, l.Save(Update{Entries: []*raftpb.Entry{entry(2, []byte("small")), entry(3, large), entry(4, nil)}}))
	must(t, errors.Join(l.Erase(2), l.Close()))
	l, err := Open(c)
	must(t, err)
	defer func() { must(t, l.Close()) }()
	if got, err := l.Entries(3, 5, 1); err != nil || len(got) != 1 || !bytes.Equal(got[0].GetData(), large) {
		t.Errorf("got %d entries, %v", len(got), err)
	}
	if _, err := l.Entries(2, 4, 1); !errors.Is(err, raft.ErrCompacted) {
		t.Errorf("before the base, got %v", err)
	}
}

func TestAFlippedByteIsDamageOrHarmless(t *testing.T) {
	random, disk := rand.New(rand.NewPCG(2, 0)), simfs.New(2, 128)
	l, want := create(t, configOn(disk, "/raft"))
	for serial := range 25 {
		var step func(*Log) error
		step, want, _ = draw(random, want, serial)
		must(t, step(l))
	}
	must(t, l.Close())
	noticed := 0
	for path, data := range disk.Files() {
		for fileOffset := 0; fileOffset < len(data); fileOffset += 7 {
			flipped := disk.Kill()
			file, err := flipped.Open(path, vfs.ReadWrite)
			must(t, err)
			_, err = file.WriteAt([]byte{data[fileOffset] ^ 4}, int64(fileOffset))
			must(t, err)
			if l, err = Open(configOn(flipped, "/raft")); err == nil {
				base, _, _ := l.Saved()
				_, err = l.Entries(base.Index+1, want.last()+1, math.MaxUint64)
			}
			if errors.Is(err, errs.Damaged) {
				noticed++
				continue
			}
			must(t, err)
			if !reflect.DeepEqual(stateOf(t, l), want) {
				t.Fatalf("%s, byte %d: got %+v, want %+v", path, fileOffset, stateOf(t, l), want)
			}
		}
	}
	if noticed == 0 {
		t.Error("no flip was noticed")
	}
}

func TestALargeEntryIsReadFromMemoryUntilItIsReleasedOrSuperseded(t *testing.T) {
	c := configOn(simfs.New(1, 4096), "/raft")
	c.SegmentBytes = 4 * LargeBytes
	l, _ := create(t, c)
	defer func() { must(t, l.Close()) }()
	save := func(term uint64, data []byte) *raftpb.Entry {
		e := &raftpb.Entry{Index: new(uint64(2)), Term: &term, Data: data}
		must(t, l.Save(Update{Entries: []*raftpb.Entry{e}}))
		return e
	}
	want := func(when string, saved *raftpb.Entry, shared bool) {
		got, err := l.Entries(2, 3, 0)
		must(t, err)
		if !bytes.Equal(got[0].GetData(), saved.GetData()) || (got[0] == saved) != shared {
			t.Errorf("%s: got %d bytes of term %d, and shared is %v", when, len(got[0].GetData()), got[0].GetTerm(), !shared)
		}
	}
	large := save(1, bytes.Repeat([]byte("x"), LargeBytes+1))
	l.Release(1)
	want("before it is applied", large, true)
	l.Release(2)
	want("after it is applied", large, false)
	save(2, large.GetData())
	want("after it is superseded", save(3, []byte("small")), false)
}
