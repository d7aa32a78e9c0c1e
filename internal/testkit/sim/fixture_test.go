package sim

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scripted returns an open store of a fixed, small configuration, which suffers only the faults that
// a test arms.
func scripted(t *testing.T, seed uint64, async bool) *Sim {
	t.Helper()
	s := New(seed, "", new(Counts))
	s.words.Queues = []commitlog.QueueName{"t\x00a", "t\x00a:b", "t2\x00a"}
	s.words.Keys = [][]byte{[]byte("k"), {}, []byte("alice")}
	s.sheds, s.compresses, s.config.Async, s.config.Hash = false, false, async, view.KeyedHash
	s.collides, s.expires, s.idles = false, false, false
	s.config.CacheBytes, s.config.CheckpointBytes, s.config.MaxOpenSegments, s.config.ReserveBytes = 0, 1<<20, 64, 0
	s.config.BuiltIn = map[settings.ID]settings.Value{settings.SegmentBytes: 900}
	var err error
	s.store, err = engine.Open(s.config)
	check(t, err)
	t.Cleanup(func() {
		if s.store != nil {
			_ = s.closeStore() // which fails where the test has broken the disk
		}
	})
	return s
}

// must carries out operations by name.
func (s *Sim) must(t *testing.T, times int, names ...string) {
	t.Helper()
	for range times {
		for _, name := range names {
			i := slices.IndexFunc(operations, func(op operation) bool { return op.name == name })
			check(t, s.explain(s.do(operations[i])))
		}
	}
}

// A fixture is a store at rest, with every kind of file, and what it should answer.
type fixture struct {
	*Sim
	want  *model.State
	files map[string][]byte
}

// newFixture leaves a store closed or, if killed, with records past its checkpoint.
func newFixture(t *testing.T, killed bool) *fixture {
	t.Helper()
	s := scripted(t, 7, false)
	check(t, s.set("t", settings.CleanupPolicy, new(settings.Compact)))
	s.must(t, 6, "append", "batch")
	c, err := s.store.Cleaner(s.ctx)
	check(t, err)
	check(t, s.atomic(s.history.current().Trim("t2\x00a", 2), func() error { return c.Trim(s.ctx, "t2\x00a", 2) }))
	s.must(t, 1, "compact")
	s.must(t, 2, "append", "batch", "tick")
	last := s.history.current().Queues["t2\x00a"].Next
	check(t, s.atomic(s.history.current().Trim("t2\x00a", last), func() error { return c.Trim(s.ctx, "t2\x00a", last) }))
	s.must(t, 1, "erase", "append") // which packs what has not been sorted
	s.addMessaging(t)
	check(t, s.set("t2", settings.IndexIntervalBytes, new(settings.Value(0))))
	s.must(t, 1, "delete", "checkpoint", "batch", "append", "delete", "append")
	disk := s.disk.Kill()
	if check(t, s.closeStore()); !killed {
		disk = s.disk.Kill()
	}
	s.disk = disk
	f := &fixture{s, s.history.current(), disk.Files()}
	isPacked := func(path string) bool { return strings.Count(path, "-") == 2 }
	if !slices.ContainsFunc(f.paths(), isPacked) {
		t.Fatalf("the fixture has no packed segment: %s", f.paths())
	}
	for _, kind := range []string{"-1-of-", "checkpoint", "settings/", "compaction/", "consumequeue/", "timeindex/", "indexfile/", "cursors/", "schedule/", "deadlines/"} {
		if !slices.ContainsFunc(f.paths(), func(path string) bool { return strings.Contains(path, kind) }) {
			t.Fatalf("the fixture has no %s: %s", kind, f.paths())
		}
	}
	return f
}

// addMessaging writes one of each of the store's own records.
func (s *Sim) addMessaging(t *testing.T) {
	t.Helper()
	m := commitlog.Record{Kind: commitlog.KindMessage, Queue: "t2\x00a", Body: []byte("b")}
	var c command.Command
	c.Add(m, command.WriteOptions{Key: dedupe.InQueue(m.Queue, "1"), Scheduled: true, Due: s.now().Add(time.Hour).Time()})
	c.Add(command.Move(cursors.ID{Group: "g", Queue: m.Queue}, cursors.Value{Offset: commitlog.EndOffset}), command.WriteOptions{})
	check(t, s.send(&c))
	for _, name := range []string{"x", "y"} {
		check(t, s.send(&command.Command{Records: []commitlog.Record{m}, Txn: &command.TxnOp{Kind: commitlog.KindBegin, Name: name}}))
	}
	check(t, s.send(&command.Command{Txn: &command.TxnOp{Kind: commitlog.KindAbort, Name: "x", Serial: command.AnySerial}}))
}

func (f *fixture) paths() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.files)), func(path string) bool { return len(f.files[path]) == 0 })
}

func inLog(path string) bool { return strings.Contains(path, "/"+commitlog.Dir+"/0") }

// with returns the configuration of a copy of the store in which a file has other bytes, or is
// missing if they are nil.
func (f *fixture) with(t *testing.T, path string, data []byte) engine.Config {
	t.Helper()
	disk := f.disk.Kill()
	if data == nil {
		check(t, disk.Remove(path))
	} else {
		check(t, vfs.WriteFile(disk, path, data))
	}
	c := f.config
	c.FS = disk
	return c
}

func copyOf(c engine.Config) engine.Config {
	c.FS = c.FS.(*simfs.Disk).Kill()
	return c
}

// located reports whether an error is damage that names a file of the log.
func located(err error) bool {
	damage, ok := errors.AsType[*errs.Damage](err)
	return ok && inLog(damage.File) && damage.Byte >= 0
}

// ask opens a copy of a store and asks it everything. It returns how many errors it met, all of which
// have to say where the log is damaged.
func (f *fixture) ask(c engine.Config, readOnly bool, want *model.State) (failures int, err error) {
	c = copyOf(c)
	c.ReadOnly = readOnly
	e, err := engine.Open(c)
	if located(err) {
		return 1, nil
	}
	if err != nil {
		return 0, err
	}
	checker := model.Checker{Store: e, Want: want, Vocabulary: &f.words, Random: f.random, Excuse: func(err error) bool {
		failures++
		return located(err)
	}}
	err = checker.Check(f.ctx)
	if got, unreadable := model.Observe(f.ctx, e, &f.words); err == nil && unreadable == nil {
		err = got.Diff(want)
	}
	return failures, errors.Join(err, e.Close())
}
