package integration_test

import (
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid"
)

// dropPages evicts the log from the page cache, but for pages that a store has touched through a
// mapping. It returns the share that is left.
func dropPages(t *testing.T, dir string) (left float64) {
	t.Helper()
	var resident, pages int
	for _, path := range slices.Concat(segmentPaths(t, dir), sortedPaths(t, dir)) {
		f := must(os.Open(path))(t)
		size := int(must(f.Stat())(t).Size())
		check(t, f.Sync())
		check(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))

		data := must(unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED))(t)
		status := make([]byte, (size+os.Getpagesize()-1)/os.Getpagesize())
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&data[0])), uintptr(size), uintptr(unsafe.Pointer(&status[0])))
		if errno != 0 {
			t.Fatalf("mincore: %v", errno)
		}
		for _, page := range status {
			resident, pages = resident+int(page&1), pages+1
		}
		check(t, unix.Munmap(data))
		check(t, f.Close())
	}
	return float64(resident) / float64(pages)
}

// onColdStore runs a test on a reopened store whose log is on the disk alone. Its records lie far
// enough apart for the reading of one to bring no other into memory. The cache admits records in
// the background, so the test runs in a bubble, where it can wait for that.
func onColdStore(t *testing.T, cacheBytes int64, test func(t *testing.T, s *testStore, records []braid.Record)) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		var records []braid.Record
		padding := braid.Message{Body: make([]byte, 300*kib)}
		for i := range 40 {
			m := fullMessage("")
			m.Body = noise(i, 500+i%2*1000) // on both sides of what a lookup reads at first
			records = append(records, s.put("t", "q", m))
			s.put("t", "padding", padding)
		}
		s.opts = braid.Options{CacheBytes: cacheBytes} // an async writer would keep the log's end mapped
		s.reopen()
		synctest.Wait()
		if dropPages(t, s.dir) > 0.1 {
			t.Skip("this file system keeps its pages in memory")
		}
		test(t, s, records)
	})
}

// getCold reads each record by its ID with the page cache emptied, and scribbles on the answer.
func getCold(t *testing.T, s *testStore, records []braid.Record) braid.Stats {
	t.Helper()
	for _, want := range records {
		dropPages(t, s.dir)
		got := must(s.Get(t.Context(), want.ID()))(t)
		wantEqual(t, "Get", got, want)
		scribble(got.Message)
		synctest.Wait()
	}
	return s.stats()
}

func TestCacheServesRecordsThatWereCold(t *testing.T) {
	t.Parallel()
	onColdStore(t, 0, func(t *testing.T, s *testStore, records []braid.Record) {
		first := getCold(t, s, records)
		if first.CacheMisses == 0 || first.CacheHits != 0 || first.CacheBytes < 500*first.CacheMisses {
			t.Errorf("after the first reading: %+v", first)
		}
		second := getCold(t, s, records)
		if second.CacheHits < first.CacheMisses {
			t.Errorf("%d misses were followed by %d hits", first.CacheMisses, second.CacheHits)
		}
		for name, answer := range copyingQueries(t, s.Store, records) {
			wantRecords(t, name, answer.got, answer.want)
		}
	})
}

func TestCacheServesTheBlocksOfASortedSegmentUntilItIsRewritten(t *testing.T) {
	t.Parallel()
	onColdStore(t, 0, func(t *testing.T, s *testStore, records []braid.Record) {
		s.compact()
		check(t, s.Close())
		dropPages(t, s.dir) // Otherwise opening a file maps the pages around its ends, which then cannot be dropped.
		s.reopen()
		middle := records[20:21]
		if first := getCold(t, s, middle); first.CacheMisses != 1 || first.CacheBytes != 0 {
			t.Errorf("after one reading: %+v", first)
		}
		if third := getCold(t, s, slices.Repeat(middle, 2)); third.CacheMisses != 2 || third.CacheHits != 1 {
			t.Errorf("after three: %+v", third)
		}
		getCold(t, s, slices.Repeat(records, 2))
		must(s.Queue("t", "q").DeleteAt(t.Context(), 0))(t)
		s.compact() // which gives the same numbers to other blocks
		getCold(t, s, records[1:])
	})
}

func TestCacheStaysWithinItsBudget(t *testing.T) {
	t.Parallel()
	const budget = 32 * kib // less than the records come to
	onColdStore(t, budget, func(t *testing.T, s *testStore, records []braid.Record) {
		var stats braid.Stats
		for some := range slices.Chunk(slices.Repeat(records, 3), 5) {
			if stats = getCold(t, s, some); stats.CacheBytes > budget {
				t.Fatalf("the cache holds %d bytes", stats.CacheBytes)
			}
		}
		if stats.CacheBytes == 0 || stats.CacheHits == 0 {
			t.Errorf("the cache went unused: %+v", stats)
		}
	})
}

func TestColdReadsWithNoRoomToCache(t *testing.T) {
	t.Parallel()
	for _, cacheBytes := range []int64{-1, 1} {
		onColdStore(t, cacheBytes, func(t *testing.T, s *testStore, records []braid.Record) {
			getCold(t, s, records)
			if stats := getCold(t, s, records); stats.CacheMisses == 0 || stats.CacheHits != 0 || stats.CacheBytes != 0 {
				t.Errorf("with CacheBytes %d: %+v", cacheBytes, stats)
			}
		})
	}
}

// These ask the kernel for records ahead of reading them, so whether any counts as a miss depends on
// how fast the disk is.
func TestEveryQueryReadsColdRecords(t *testing.T) {
	t.Parallel()
	onColdStore(t, 0, func(t *testing.T, s *testStore, records []braid.Record) {
		ctx := t.Context()
		for name, query := range map[string]func(q *braid.Queue) ([]braid.Record, error){
			"Read":   func(q *braid.Queue) ([]braid.Record, error) { return collect(q.Read(ctx, 0, braid.Since(noon))) },
			"Scan":   func(q *braid.Queue) ([]braid.Record, error) { return collect(scanned(ctx, q, 0)) },
			"Before": func(q *braid.Queue) ([]braid.Record, error) { return q.Before(ctx, braid.End, len(records)) },
			"Lookup": func(q *braid.Queue) ([]braid.Record, error) {
				found, err := collect(q.Lookup(ctx, []byte("alice")))
				return reversed(found), err
			},
		} {
			s.reopen()
			dropPages(t, s.dir)
			wantRecords(t, name, must(query(s.Queue("t", "q")))(t), records)
		}
	})
}
