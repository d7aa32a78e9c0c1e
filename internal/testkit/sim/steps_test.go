package sim

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/effort"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

// TestCrashAtEveryStep crashes each slow operation before its first call to the disk, then before
// its second, and so on, by a kill in one mode and by a power cut in the other, turn about. An inbox has to
// report what has happened.
func TestCrashAtEveryStep(t *testing.T) {
	prepare := func(t *testing.T, s *Sim) {
		check(t, s.set("t", settings.CleanupPolicy, new(settings.Compact)))
		check(t, s.set("t", settings.DeleteRetentionMs, new(settings.Value(0))))
		check(t, s.set("t2", settings.RetentionBytes, new(settings.Value(200))))
		s.expires = true
		for _, queue := range s.words.Queues {
			join := command.Move(cursors.ID{Group: "g", Queue: queue}, cursors.Value{})
			check(t, s.send(&command.Command{Records: []commitlog.Record{join}}))
		}
		s.must(t, 4, "batch", "append", "checkpoint")
		check(t, s.sync(s.mirrors[0], mostPages))
		s.must(t, 1, "delete", "batch", "append")
		s.clock.Add(int64(time.Minute))
	}
	writes := []string{"batch", "write with deletions"}
	others := []string{"checkpoint", "merge", "rebuild", "reopen", "expire", "cleaner's round", "sort", "compact", "erase"}
	for _, name := range slices.Concat(writes, others) {
		for _, async := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/async=%v", name, async), func(t *testing.T) {
				t.Parallel()
				crashes := 0
				for step, struck := 1, true; struck; step++ {
					if !effort.Full() && step%5 != 1 {
						continue
					}
					s := scripted(t, 3, async)
					prepare(t, s)
					s.faults.crashIn, s.faults.powerCut = step, async == (step%2 == 0)
					for s.must(t, 1, name); slices.Contains(writes, name) && s.Crashes() == 0 && s.Operations < 25; {
						s.must(t, 1, name) // until segments have rolled
					}
					struck, crashes = s.Crashes() > 0, crashes+s.Crashes()
					s.disarm()
					s.must(t, 1, "erase", "reopen from the log alone")
					check(t, s.explain(s.sync(s.mirrors[0], mostPages)))
				}
				if crashes == 0 {
					t.Error("the operation never touched the disk")
				}
			})
		}
	}
}

// TestCrashInCreation crashes at each step of making a store in a new directory, and cuts the power after
// the first acknowledgement.
func TestCrashInCreation(t *testing.T) {
	for step, struck := 1, true; struck; step++ {
		for seed := range uint64(6) {
			s := New(seed, "", new(Counts))
			s.faults.crashIn, s.faults.powerCut = step, seed%2 == 0
			check(t, s.explain(s.recover()))
			struck = s.faults.crashIn == 0 && step < 40
			s.disarm()
			s.must(t, 1, "append", "sync")
			s.faults.crash = &crash{s.disk.PowerCutKeeping(0), true}
			check(t, s.explain(s.recover()))
			if s.history.current().Diff(model.Empty()) == nil {
				t.Fatalf("seed %d, step %d: the store is empty", seed, step)
			}
			s.disarm()
			check(t, s.closeStore())
		}
	}
}

// TestCutTailStaysCut leaves A, a torn B and a whole C. If C were only forgotten and not removed, it
// would come back as soon as a record of B's size had been written in B's place. Async mode is the
// one to try, since allocating its space writes nothing over what is there.
func TestCutTailStaysCut(t *testing.T) {
	s := scripted(t, 1, true)
	write := func(body string) {
		batch := []commitlog.Record{{Kind: commitlog.KindMessage, Queue: s.words.Queues[0], Body: []byte(body)}}
		check(t, s.atomic(s.history.current().Append(batch, s.now()), func() error {
			_, err := s.store.Submit(s.ctx, &command.Command{Records: batch}, nil)
			return err
		}))
	}
	restart := func(disk *simfs.Disk) {
		check(t, s.closeStore())
		s.use(disk)
		var err error
		s.store, err = engine.Open(s.config)
		check(t, err)
		check(t, s.check(s.store, s.history.current()))
	}
	write("body A")
	s.must(t, 1, "sync")
	restart(s.disk.Kill()) // so that B begins a timeline as D will, and is as long
	onlyA := s.history.current()
	write("body B")
	write("body C")

	const segment = "/data/store/commitlog/00000000000000000000"
	disk := s.disk.Kill()
	check(t, vfs.WriteFile(disk, segment, bytes.Replace(disk.Files()[segment], []byte("body B"), make([]byte, 6), 1)))
	s.history.restartFrom(onlyA)
	restart(disk)
	write("body D")
	restart(s.disk.Kill())
}
