package engine

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
)

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if check(t, err); len(paths) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return paths
}

func TestShortenedMappings(t *testing.T) {
	start := func(t *testing.T) (*rig, string) {
		dir := t.TempDir()
		r := open(t, vfs.OS{}, dir, async, segmentBytes(64<<10))
		r.fill(0, 1000)
		check(t, r.Checkpoint(t.Context()))
		r.wantOffsets(0, 1000) // which maps every file
		return r, dir
	}
	t.Run("a segment fails the reads that touch it", func(t *testing.T) {
		r, dir := start(t)
		path := glob(t, dir+"/commitlog/*")[0]
		check(t, os.Truncate(path, 4096))
		_, err := r.offsets(query.Filter{})
		if damage, ok := errors.AsType[*errs.Damage](err); !ok || damage.File != path {
			t.Fatalf("the read returns %v", err)
		}
		found := 0
		err = r.Read(t.Context(), &query.Range{Queue: queue, From: 900, To: 1000}, func(*commitlog.Record) bool {
			found++
			return true
		})
		if err != nil || found != 100 {
			t.Errorf("a read of another segment finds %d, with error %v", found, err)
		}
	})
	t.Run("a view is rebuilt", func(t *testing.T) {
		r, dir := start(t)
		check(t, os.Truncate(glob(t, dir+"/consumequeue/*")[0], 0))
		r.wantOffsets(0, 1000)
		r.fill(1000, 1001)
	})
	t.Run("the writer's own fails the write", func(t *testing.T) {
		r, dir := start(t)
		check(t, os.Truncate(slices.Max(glob(t, dir+"/commitlog/0*")), 0))
		if err := r.write(t.Context(), message(0)); !errors.Is(err, errs.WriteFailed) {
			t.Errorf("the write returns %v", err)
		}
	})
}

// spoil flips a bit in the body of a message.
func spoil(t *testing.T, disk *simfs.Disk, n int) {
	t.Helper()
	for path, data := range disk.Files() {
		// With more blanks before it, a match is a shorter number's body and the byte that follows that.
		if at := bytes.Index(data, message(n).Body); at > 0 && data[at-1] != ' ' {
			data[at] ^= 1
			check(t, vfs.WriteFile(disk, path, data))
			return
		}
	}
	t.Fatalf("no file holds message %d", n)
}

func TestReadByTagDoesNotReadOtherTags(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	for n, tag := range []string{"red", "blue", "red"} {
		m := message(n)
		m.Tag = tag
		check(t, r.write(t.Context(), m))
	}
	check(t, r.Close())
	spoil(t, disk, 1)
	r = open(t, disk, "/s")
	if got, err := r.offsets(query.Filter{ByTag: true, Tag: "red"}); err != nil || !slices.Equal(got, []commitlog.Offset{0, 2}) {
		t.Errorf("red is %v, with error %v", got, err)
	}
	if got, err := r.offsets(query.Filter{}); !errors.Is(err, errs.Damaged) || len(got) != 1 {
		t.Errorf("all is %v, with error %v", got, err)
	}
}

func TestFailedRebuildKeepsTheViews(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	r.fill(0, 100)
	check(t, r.Close())
	spoil(t, disk, 99)
	r = open(t, disk, "/s")
	if err := r.Rebuild(t.Context()); !errors.Is(err, errs.Damaged) {
		t.Fatalf("Rebuild returns %v", err)
	}
	check(t, r.Close())
	if got, err := open(t, disk, "/s").offsets(query.Filter{}); len(got) != 99 || !errors.Is(err, errs.Damaged) {
		t.Errorf("afterwards a read finds %d, with error %v", len(got), err)
	}
}

func TestCollisionsNeitherShortenNorWidenAnswers(t *testing.T) {
	r := open(t, newDisk(), "/s", async, func(c *Config) {
		c.Hash = func(commitlog.StoreID) view.Hash { return func(uint64, []byte) uint64 { return 7 } }
	})
	for n := range 250 {
		if check(t, r.write(t.Context(), message(n%10))); n == 120 {
			check(t, r.Checkpoint(t.Context()))
		}
	}
	var pages [][]commitlog.Offset
	for l := (query.Lookup{Queue: queue, Key: message(3).Key}); !l.Done(); {
		var page []commitlog.Offset
		check(t, r.Lookup(t.Context(), &l, func(m *commitlog.Record) bool {
			page = append(page, m.Offset)
			return len(page) < 10
		}))
		pages = append(pages, page)
	}
	if len(pages) != 3 || len(pages[0]) != 10 || pages[0][0] != 243 || pages[1][0] != 143 || !slices.Equal(pages[2], []commitlog.Offset{43, 33, 23, 13, 3}) {
		t.Errorf("the pages are %v", pages)
	}
	r.configure(map[string]string{"cleanup.policy": "compact"})
	check(t, r.cleaner.Compact(t.Context(), ""))
	r.wantOffsets(240, 250)
}

func TestFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	for _, mode := range []func(*Config){func(*Config) {}, async} {
		for slack := int64(1); slack < 9000; slack += 450 {
			disk := newDisk()
			r := open(t, disk, "/s", mode, func(c *Config) { c.CheckpointBytes = 1000 })
			disk.Capacity = disk.Used() + slack
			var n int
			var err error
			for ; err == nil; n++ {
				err = r.write(t.Context(), message(n))
			}
			if n--; !errors.Is(err, errs.NoSpace) || errors.Is(err, errs.OutcomeUnknown) {
				t.Fatalf("with room for %d bytes, write %d returns %v", slack, n, err)
			}
			r.wantOffsets(0, commitlog.Offset(n))
			open(t, disk.Kill(), "/s", mode).wantOffsets(0, commitlog.Offset(n))
			disk.Capacity = 0
			r.fill(n, n+50)
			r.wantOffsets(0, commitlog.Offset(n+50))
		}
	}
}

func TestRetentionFreesAFullDisk(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	r.fill(0, 200)
	disk.Capacity = disk.Used()
	r.configure(map[string]string{"retention.ms": "1000"})
	r.clock = r.clock.Add(time.Hour)
	check(t, r.Background.Clean())
	r.fill(200, 300)
	r.wantOffsets(200, 300)
	open(t, disk.PowerCutKeeping(0), "/s").wantOffsets(200, 300)
}

func TestRetentionFinishesOnceReadersLetGo(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	r.fill(0, 200)
	r.configure(map[string]string{"retention.bytes": "0"})
	first := "/s/commitlog/00000000000000000000"
	disk.KeepsOpenFiles = true
	check(t, r.Read(t.Context(), &query.Range{Queue: queue, To: 1}, func(m *commitlog.Record) bool {
		if err := r.Background.Clean(); err != nil || !bytes.Equal(m.Body, message(0).Body) {
			t.Errorf("under a reader, the round returns %v, and the lent body is %q", err, m.Body)
		}
		return false
	}))
	check(t, r.Background.Clean())
	if _, there := disk.Files()[first]; there {
		t.Errorf("%s is still there", first)
	}
}

func TestCleanerRetriesAfterAFailure(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	r.fill(0, 200)
	r.configure(map[string]string{"retention.bytes": "1000"})
	before := disk.Used()
	disk.Before = func(op simfs.Op) error {
		if op.Verb == simfs.Rename && strings.Contains(op.Path, commitlog.Dir) {
			return syscall.EIO
		}
		return nil
	}
	if err := r.Background.Clean(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the round returns %v", err)
	}
	disk.Before = nil
	if check(t, r.Background.Clean()); disk.Used() > before/2 {
		t.Errorf("the store has gone from %d bytes to %d", before, disk.Used())
	}
}

func TestStepsOfTheClock(t *testing.T) {
	const year = 365 * 24 * time.Hour
	start := func(t *testing.T, values map[string]string) (r *rig, after func(time.Duration)) {
		r = open(t, newDisk(), "/s")
		r.configure(values)
		return r, func(d time.Duration) {
			r.clock = r.clock.Add(d)
			check(t, r.Background.Clean())
		}
	}
	t.Run("a step forward does not pin messages", func(t *testing.T) {
		r, after := start(t, map[string]string{"retention.hours": "1"})
		after(10 * year)
		r.fill(0, 3)
		after(-10 * year)
		r.fill(3, 6)
		after(59 * time.Minute)
		r.wantOffsets(0, 6)
		after(time.Minute)
		r.wantOffsets(0, 0)
	})
	t.Run("a step back expires nothing young", func(t *testing.T) {
		r, after := start(t, map[string]string{"retention.hours": "1"})
		r.fill(0, 3)
		after(-10 * year)
		r.fill(3, 6)
		after(10*year + time.Minute)
		r.wantOffsets(0, 6)
		after(time.Hour)
		r.wantOffsets(0, 0)
	})
	t.Run("a step forward does not pin tombstones", func(t *testing.T) {
		r, after := start(t, map[string]string{"cleanup.policy": "compact"})
		tombstone := message(0)
		tombstone.Body = nil
		after(10 * year)
		check(t, r.write(t.Context(), tombstone))
		check(t, r.cleaner.Compact(t.Context(), ""))
		after(-10 * year)
		after(23 * time.Hour)
		r.wantOffsets(0, 1)
		after(time.Hour)
		r.wantOffsets(0, 0)
	})
}

// A purge fails at each of its files in turn, after it has replaced those of the views before.
func TestTheStoreKnowsItsSizeAfterAFailedMerge(t *testing.T) {
	for allowed := 0; ; allowed++ {
		disk := newDisk()
		r := open(t, disk, "/s")
		for from := 0; from < 30; from += 10 {
			r.fill(from, from+10)
			check(t, r.Checkpoint(t.Context()))
		}
		created := 0
		disk.Before = func(op simfs.Op) error {
			if op.Verb != simfs.Create || strings.Contains(op.Path, "checkpoint") {
				return nil
			}
			created++
			if created > allowed {
				return errs.NoSpace
			}
			return nil
		}
		err := r.checkpoints.purge(t.Context())
		disk.Before = nil
		known := r.space.used()
		check(t, r.space.measure())
		if size := r.space.used(); known != size {
			t.Errorf("after %d files the store takes its size for %d bytes, and has %d", allowed, known, size)
		}
		if err == nil {
			return
		}
	}
}
