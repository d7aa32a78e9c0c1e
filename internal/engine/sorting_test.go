package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

const otherQueue commitlog.QueueName = "other\x00q"

func (r *rig) killOffsets(q commitlog.QueueName, from, to commitlog.Offset) {
	r.t.Helper()
	marks := compaction.Ranges{{From: from, To: to}}.Marks(commitlog.KindDead, q)
	_, err := r.Submit(r.t.Context(), &command.Command{Records: marks}, nil)
	check(r.t, err)
}

// putNoise appends messages that cannot be compressed.
func (r *rig) putNoise(q commitlog.QueueName, n int) {
	random := rand.NewChaCha8([32]byte{byte(r.applied.Load())})
	for range n {
		body := make([]byte, 100)
		_, _ = random.Read(body) // It never fails.
		check(r.t, r.write(r.t.Context(), commitlog.Record{Kind: commitlog.KindMessage, Queue: q, Body: body}))
	}
}

// sortSealed takes the background's steps of sorting until none is due.
func (r *rig) sortSealed() {
	for outcome := cleaner.SortMore; outcome != cleaner.SortDone; {
		var err error
		outcome, err = r.cleaner.Sort(r.t.Context())
		check(r.t, err)
	}
}

func (r *rig) anotherLog(fsys vfs.FS) *commitlog.Log {
	log, err := commitlog.Open(commitlog.Config{FS: fsys, Dir: "/s/commitlog", ID: r.parts.ID, Logger: slog.Default()})
	check(r.t, err)
	r.t.Cleanup(log.Close)
	return log
}

// The part is rewritten twice while the log keeps its length: for the message, and then for its mark.
func TestErasingFromAPartUnderWindowsRules(t *testing.T) {
	disk := newDisk()
	disk.KeepsOpenFiles, disk.MapsOnlyToRead = true, true
	r := open(t, disk, "/s")
	r.putNoise(queue, 3)
	r.killOffsets(queue, 1, 2)
	r.putNoise(otherQueue, 120)
	check(t, r.appends.roll(t.Context()))
	r.sortSealed()
	check(t, r.cleaner.Erase(t.Context()))
}

// The part that has the mark of the first message is mostly dead, and the one that has the message is not.
func TestAMarkOutlastsItsPartWhileAnotherHasItsMessage(t *testing.T) {
	for messages := commitlog.Offset(80); messages < 130; messages += 5 {
		r := open(t, newDisk(), "/s")
		r.putNoise(queue, int(messages))
		r.killOffsets(queue, 0, 1)
		r.killOffsets(queue, messages/2, messages)
		check(t, r.appends.roll(t.Context()))
		r.sortSealed()
		_, err := r.cleaner.Round(t.Context(), false)
		check(t, err)
		check(t, r.Rebuild(t.Context()))
		if alive, err := r.views.Load().IsLive(queue, 0); alive || err != nil {
			t.Errorf("of %d messages, the first is alive: %t, %v", messages, alive, err)
		}
	}
}

func TestAReplayNoticesARewriteOfAnIdleLog(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/s")
	r.putNoise(queue, 120)
	check(t, r.appends.roll(t.Context()))
	r.sortSealed()
	r.killOffsets(queue, 1, 2)
	r.putNoise(otherQueue, 10)
	r.killOffsets(otherQueue, 0, 8)
	check(t, r.appends.roll(t.Context()))
	check(t, r.Background.Clean())
	r.sortSealed()

	// The replay reads the dead message, and Compact then removes it and its mark.
	_, err := r.anotherLog(disk).Replay(commitlog.Origin, commitlog.Origin, func(m *commitlog.Record) error {
		if m.Queue == queue && m.Kind == commitlog.KindMessage && m.Offset == 1 {
			return r.cleaner.Compact(t.Context(), "")
		}
		return nil
	})
	if !errors.Is(err, commitlog.ErrCleaned) {
		t.Errorf("got %v, want %v", err, commitlog.ErrCleaned)
	}
}

// A sortingDisk counts listings, and can lack a descriptor for the first sync of a directory after a sort.
type sortingDisk struct {
	*simfs.Disk
	armed, fails bool
	listings     int
}

func (d *sortingDisk) Rename(from, to string) error {
	if d.armed && strings.Contains(to, ".sorted") {
		d.armed, d.fails = false, true
	}
	return d.Disk.Rename(from, to)
}

func (d *sortingDisk) List(dir string) ([]string, error) {
	d.listings++
	return d.Disk.List(dir)
}

func (d *sortingDisk) SyncDir(dir string) error {
	if d.fails {
		d.fails = false
		return syscall.EMFILE
	}
	return d.Disk.SyncDir(dir)
}

func TestASortThatLacksADescriptorForItsLastStepLeavesAWholeStore(t *testing.T) {
	r := open(t, &sortingDisk{Disk: newDisk(), armed: true}, "/s")
	r.fill(0, 10)
	check(t, r.appends.roll(t.Context()))
	if err := r.Background.Sort(); !errors.Is(err, syscall.EMFILE) {
		t.Fatalf("got %v, want %v", err, syscall.EMFILE)
	}
	r.sortSealed()
	r.wantOffsets(0, 10)
	r.killOffsets(queue, 1, 2)
	check(t, r.cleaner.Erase(t.Context()))
}

func TestASurveyOfALostPartListsTheDirectoryFewTimes(t *testing.T) {
	disk := &sortingDisk{Disk: newDisk()}
	r := open(t, disk, "/s", segmentBytes(32<<10))
	for i := range 1000 {
		r.putNoise(commitlog.JoinName("t", fmt.Sprint(i%50)), 1)
	}
	check(t, r.cleaner.Compact(t.Context(), ""))
	check(t, r.Close())
	names, err := disk.List("/s/commitlog")
	check(t, err)
	second := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "-2-of") })
	check(t, disk.Remove("/s/commitlog/"+names[second]))

	log, gaps := r.anotherLog(disk), 0
	disk.listings = 0
	_, err = log.Survey(0, commitlog.Visitor{
		Record: func(*commitlog.Record) error { return nil },
		Flaw: func(commitlog.Flaw) error {
			gaps++
			return nil
		},
	})
	if err != nil || gaps < 100 || disk.listings > 10 {
		t.Errorf("got %d listings for %d gaps, and %v", disk.listings, gaps, err)
	}
}

func TestASortGivesWayTwiceAndThenHasItsTurn(t *testing.T) {
	r := open(t, newDisk(), "/s", segmentBytes(1<<20))
	r.putNoise(queue, 3000)
	check(t, r.appends.roll(t.Context()))
	done := r.cleaner.Unthrottle() // as a job does while it waits
	defer done()
	for i, want := range []cleaner.SortOutcome{cleaner.SortYielded, cleaner.SortYielded, cleaner.SortMore} {
		if got, err := r.cleaner.Sort(t.Context()); got != want || err != nil {
			t.Fatalf("attempt %d: got %v, %v; want %v", i+1, got, err, want)
		}
	}
}

// A sortWatcher is a file system that makes a call as each sorted file is begun.
type sortWatcher struct {
	vfs.FS
	onSort func()
}

func (w *sortWatcher) Create(path string) (vfs.File, error) {
	if strings.Contains(path, "/commitlog/") && strings.Contains(filepath.Base(path), "-") {
		w.onSort()
	}
	return w.FS.Create(path)
}

func TestCompactEndsThoughAWriterSealsASegmentDuringEachSort(t *testing.T) {
	const enough = 10
	watcher := &sortWatcher{FS: newDisk()}
	r := open(t, newDisk(), "/s", segmentBytes(1<<20), func(c *Config) { c.FS = watcher })
	sorts := 0
	watcher.onSort = func() {
		sorts++
		if sorts < enough {
			r.putNoise(queue, 100)
			check(t, r.appends.roll(t.Context()))
		}
	}
	r.putNoise(queue, 100)
	check(t, r.cleaner.Compact(t.Context(), ""))
	if sorts != 1 {
		t.Errorf("Compact has sorted %d times, and not just what was there when it began", sorts)
	}
}
