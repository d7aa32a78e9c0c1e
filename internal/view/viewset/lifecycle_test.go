package viewset_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/internal/view/viewtest"
)

var errInjected = errors.New("injected failure")

// failEachOp makes a step fail at its first change to the disk, then at its second, and so on until
// it gets through. The views have to answer as ever after each failure.
func (w *world) failEachOp(name string, step func() error) {
	defer func() { w.disk.Before = nil }()
	for failAt := 0; ; failAt++ {
		ops := 0
		w.disk.Before = func(simfs.Op) error {
			if ops++; ops == failAt+1 {
				return errInjected
			}
			return nil
		}
		err := step()
		if ops <= failAt {
			must(w.t, err)
			return
		}
		if !errors.Is(err, errInjected) {
			w.t.Fatalf("%s with operation %d failing: got %v", name, failAt, err)
		}
		w.check(fmt.Sprintf("%s, failed at operation %d", name, failAt))
	}
}

func TestLifeCycle(t *testing.T) {
	viewtest.EachHash(t, func(t *testing.T, hash view.Hash) {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { liveThrough(newWorld(t, seed, hash)) })
		}
	})
}

func liveThrough(w *world) {
	w.check("empty")
	merges := 0
	for round := range 16 {
		w.grow(25)
		w.check("applied")
		w.freeze()
		w.grow(10)
		if round%2 == 0 {
			w.dropAndRetire(pick(w, queues...))
		}
		w.check("frozen")
		if round%8 == 0 {
			w.failEachOp("flush", func() error { return w.set.Flush(nil) })
		}
		w.save()
		w.check("flushed")

		merged, err := w.merge(false)
		must(w.t, err)
		if merged {
			merges++
			w.check("merged")
		}
		if round%3 == 0 { // perhaps between a merge and the checkpoint that would name its output
			w.crash()
			w.check("recovered")
		}
		if round%7 == 6 {
			w.purge()
			w.check("purged")
		}
	}
	if merges == 0 {
		w.t.Error("no merge was ever due")
	}

	w.set.Close()
	if err := w.ask(); !errors.Is(err, errs.Closed) {
		w.t.Errorf("queries after Close: got %v", err)
	}
	for _, v := range w.set.All {
		if err := v.Check(); !errors.Is(err, errs.Closed) {
			w.t.Errorf("%s after Close: got %v", v.Directory().Name(), err)
		}
	}
	if open := w.disk.InUse(); len(open) > 0 {
		w.t.Errorf("still mapped after Close: %v", open)
	}
}

func TestFailedMergesLeaveNothingBehind(t *testing.T) {
	w := newWorld(t, 1, view.KeyedHash(viewtest.ID))
	for range 2 {
		w.grow(60)
		w.dropAndRetire(queues[0])
		w.checkpoint()
	}
	w.failEachOp("merge", func() error {
		_, err := w.merge(true)
		return err
	})
	w.save()
	var want []string
	for _, v := range w.set.All {
		want = append(want, "/"+v.Directory().Name()+fmt.Sprintf("/%012d", v.Files()[0].Number))
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(w.disk.Files())); !slices.Equal(got, want) {
		t.Errorf("got files %v, want %v", got, want)
	}
}

func TestQueriesRunBesideFlushesAndMerges(t *testing.T) {
	w := newWorld(t, 1, view.KeyedHash(viewtest.ID))
	w.grow(100)
	for range 8 {
		w.freeze()
		w.grow(30)
		done := make(chan error, 1)
		go func() {
			err := w.set.Flush(nil)
			_, mergeErr := w.merge(true)
			done <- errors.Join(err, mergeErr, w.set.Sweep(w.saved))
		}()
		for len(done) == 0 {
			w.check("meanwhile")
		}
		must(t, <-done)
	}
}

func TestDamagedFileGivesTheRightAnswerOrSaysSo(t *testing.T) {
	w := newWorld(t, 2, view.KeyedHash(viewtest.ID))
	w.grow(40)
	w.checkpoint()
	files := w.disk.Files()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		for place := 0; place < len(files[path]); place += 23 {
			disk := w.disk.Kill()
			file, err := disk.Open(path, vfs.ReadWrite)
			must(t, err)
			_, err = file.WriteAt([]byte{files[path][place] ^ 0x10}, int64(place))
			must(t, err)

			if w.set, err = maker(disk, w.hash).At(w.saved); err == nil {
				if wrong := w.ask(); wrong != nil && !errors.Is(wrong, view.ErrDamaged) {
					t.Fatalf("%s, byte %d: %v", path, place, wrong)
				}
				err = w.set.Check()
			}
			if !errors.Is(err, view.ErrDamaged) {
				t.Fatalf("%s, byte %d: got %v, want damage", path, place, err)
			}
		}
	}
}

func TestCheckpointHasToCoverEveryView(t *testing.T) {
	m := viewset.NewMaker(viewtest.Env(viewtest.NewDisk(), viewtest.Constant), nil)
	c := m.Empty().Describe(commitlog.StoreID{})
	c.Views = c.Views[1:]
	if _, err := m.At(c); !errors.Is(err, view.ErrDamaged) {
		t.Errorf("got %v, want %v", err, view.ErrDamaged)
	}
}

func TestCheckpointOfAnOlderFormatCallsForARebuild(t *testing.T) {
	m := viewset.NewMaker(viewtest.Env(viewtest.NewDisk(), viewtest.Constant), nil)
	c := m.Empty().Describe(commitlog.StoreID{})
	c.Outdated = true
	if _, err := m.At(c); !errors.Is(err, view.ErrOlderFormat) || errors.Is(err, errs.Damaged) {
		t.Errorf("got %v, want %v", err, view.ErrOlderFormat)
	}
}

// The cleaner may take a retired queue's stub before its first messages, and a rebuild then meets only those.
func TestRetirementOutranksTheMessagesThatAreLeft(t *testing.T) {
	set := maker(viewtest.NewDisk(), viewtest.Constant).Empty()
	defer set.Close()
	records := []commitlog.Record{{Kind: commitlog.KindMessage, Queue: queues[0]}}
	records = append(records, set.Retired.Records([]retired.Queue{{Name: queues[0], Next: 9}})...)
	for i := range records {
		records[i].Location = commitlog.Location{Position: commitlog.Position(256 * (i + 1)), Size: 32}
	}
	set.Apply(records)
	next, err := assign(set, queues[0])
	must(t, differ("next", next, 9, err))
	dead, err := set.IsDead(queues[0], 0)
	must(t, differ("dead", dead, true, err))
}

// A restore to a time keeps the later retirements, and follows them with a stub for the first offset after its cut.
func TestRetirementOutranksALaterStub(t *testing.T) {
	set := maker(viewtest.NewDisk(), viewtest.Constant).Empty()
	defer set.Close()
	records := set.Retired.Records([]retired.Queue{{Name: queues[0], Next: 9}})
	records = append(records, commitlog.Record{Kind: commitlog.KindStub, Queue: queues[0], Offset: 3})
	for i := range records {
		records[i].Location = commitlog.Location{Position: commitlog.Position(256 * (i + 1)), Size: 32}
	}
	set.Apply(records)
	next, err := assign(set, queues[0])
	must(t, differ("next", next, 9, err))
}
