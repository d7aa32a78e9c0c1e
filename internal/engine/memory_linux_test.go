package engine

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/effort"
)

const largeMessages = 8192

// largeStore returns the directory of a closed store of 128 MiB, in segments of 2 MiB.
func largeStore(t *testing.T) string {
	effort.NeedFull(t, "it writes 128 MiB")
	dir := t.TempDir()
	r := open(t, vfs.OS{}, dir, async, segmentBytes(2<<20))
	m := message(0)
	m.Body = bytes.Repeat([]byte("x"), 16<<10)
	for range largeMessages {
		check(t, r.write(t.Context(), m))
	}
	check(t, r.Close())
	return dir
}

func mappedBytes(t *testing.T, dir string) (total int64) {
	maps, err := os.ReadFile("/proc/self/maps")
	check(t, err)
	for line := range bytes.Lines(maps) {
		var start, end int64
		if _, err := fmt.Sscanf(string(line), "%x-%x", &start, &end); err == nil && bytes.Contains(line, []byte(dir)) {
			total += end - start
		}
	}
	return total
}

// Page tables are freed with their mappings, so bounding what is mapped bounds them.
func TestScanOfALargeStoreMapsABoundedPart(t *testing.T) {
	dir := largeStore(t)
	r := open(t, vfs.OS{}, dir, segmentBytes(2<<20), func(c *Config) { c.MaxOpenSegments = 4 })
	var most int64
	check(t, r.Read(t.Context(), &query.Range{Queue: queue, To: commitlog.EndOffset}, func(m *commitlog.Record) bool {
		if m.Offset%100 == 0 {
			most = max(most, mappedBytes(t, dir))
		}
		return true
	}))
	if most < 2<<20 || most > 12<<20 {
		t.Errorf("at most %d bytes were mapped, with a cap of four segments of 2 MiB", most)
	}
}

// A goroutine that waits for the disk in a page fault keeps its scheduler slot, and one that waits
// in a system call does not. So cold reads must not be page faults.
func TestColdReadsAreNotPageFaults(t *testing.T) {
	dir := largeStore(t)
	for _, path := range glob(t, dir+"/commitlog/*") {
		f, err := os.Open(path)
		check(t, err)
		check(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
		check(t, f.Close())
	}
	r := open(t, vfs.OS{}, dir, segmentBytes(2<<20))
	var before, after unix.Rusage
	check(t, unix.Getrusage(unix.RUSAGE_SELF, &before))
	var readers sync.WaitGroup
	for seed := range uint64(64) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 10 {
				from := commitlog.Offset(random.IntN(largeMessages))
				if err := r.Read(t.Context(), &query.Range{Queue: queue, From: from, To: from + 1}, func(*commitlog.Record) bool { return true }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	readers.Wait()
	check(t, unix.Getrusage(unix.RUSAGE_SELF, &after))
	cold := r.stats().CacheMisses
	if cold == 0 {
		t.Skip("this file system keeps every page in memory")
	}
	if faults := after.Majflt - before.Majflt; faults*10 > cold {
		t.Errorf("%d cold reads took %d major faults", cold, faults)
	}
}
