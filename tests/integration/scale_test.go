//go:build unix

package integration_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/childproc"
	"github.com/braidlog/braid/internal/testkit/effort"
)

const descriptorLimit = 256

// underDescriptorLimit runs the body of a top-level test in a child process that can open only
// descriptorLimit files.
func underDescriptorLimit(t *testing.T, body func()) {
	const childVariable = "BRAID_TEST_DESCRIPTOR_LIMIT"
	limit, isChild, err := childproc.Orders[unix.Rlimit](childVariable)
	check(t, err)
	if isChild {
		check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
		body()
		return
	}
	effort.NeedFull(t, "it builds a large store")
	t.Parallel()
	limit = unix.Rlimit{Cur: descriptorLimit, Max: descriptorLimit}
	if output, err := childproc.RunTest(t.Context(), t.Name(), childVariable, limit); err != nil {
		t.Fatalf("the child failed: %v\n%s", err, output)
	}
}

// held counts this process's descriptors and mappings of files below a directory. It reports false
// where there is no /proc to ask.
func held(t *testing.T, dir string) (descriptors, mappings int, known bool) {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	if errors.Is(err, fs.ErrNotExist) {
		return 0, 0, false
	}
	check(t, err)
	dir = must(filepath.EvalSymlinks(dir))(t)
	for _, entry := range must(os.ReadDir("/proc/self/fd"))(t) {
		// The descriptor that listed the directory is gone by now.
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil && strings.HasPrefix(target, dir) {
			descriptors++
		}
	}
	return descriptors, strings.Count(string(maps), dir), true
}

func wantHeldAtMost(t *testing.T, when, dir string, most int) {
	t.Helper()
	if descriptors, mappings, _ := held(t, dir); descriptors > most || mappings > most {
		t.Errorf("%s: %d descriptors and %d mappings, want at most %d of each", when, descriptors, mappings, most)
	}
}

func TestManyQueuesCostFewFiles(t *testing.T) {
	const queues = 200_000
	name := func(i int) string { return fmt.Sprintf("user-%06d", i) }
	message := func(i, round int) braid.Message {
		return braid.Message{Key: fmt.Appendf(nil, "key-%010d-%d", i, round), Body: fmt.Appendf(nil, "%0127d%d", i, round)}
	}
	underDescriptorLimit(t, func() {
		s, ctx := newStore(t, async), t.Context()
		for round := range 2 {
			for _, i := range seeded(uint64(round)).Perm(queues) {
				if r, err := s.Queue("inbox", name(i)).Append(ctx, message(i, round)); err != nil || int(r.Offset) != round {
					t.Fatalf("append %d to %s: offset %d, %v", round, name(i), r.Offset, err)
				}
			}
		}
		wantHeldAtMost(t, "after writing", s.dir, 50)
		check(t, s.Close())
		if files, bytes := diskUsage(t, s.dir); files >= 100 || bytes >= 200*mib {
			t.Errorf("the store takes %d files and %d MiB", files, bytes/mib)
		}

		s.reopen()
		i := 0
		for info, err := range s.Queues(ctx, "inbox") {
			check(t, err)
			page, err := s.Queue("inbox", name(i)).After(ctx, braid.Start, 3)
			if err != nil || len(page) != 2 || string(page[0].Body) != string(message(i, 0).Body) || string(page[1].Body) != string(message(i, 1).Body) {
				t.Fatalf("%s holds %v, %v", info.Queue, page, err)
			}
			if want := (braid.QueueInfo{Topic: "inbox", Queue: name(i), Next: 2, Messages: 2, LastTime: page[1].Time}); info != want {
				t.Fatalf("Queues gave %v, want %v", info, want)
			}
			if i%100 == 0 {
				wantRecords(t, "Lookup", must(collect(s.Lookup(ctx, "inbox", message(i, 0).Key)))(t), page[:1])
			}
			i++
		}
		wantEqual(t, "queues", i, queues)
		wantHeldAtMost(t, "after reading", s.dir, 50)
	})
}

func TestManySegmentsAreReadUnderACap(t *testing.T) {
	const segments, readers = 400, 4
	bodies := noise(1, mib)
	underDescriptorLimit(t, func() {
		s := newStore(t, async)
		s.useSmallSegments()
		var want []braid.Record
		for i := range segments { // no two of these fit in a segment
			want = append(want, s.put("t", "q", braid.Message{Key: []byte(strconv.Itoa(i)), Body: bodies[i:][:mib/2]}))
		}
		wantEqual(t, "Segments", s.stats().Segments, segments)
		wantHeldAtMost(t, "after writing", s.dir, 100)

		s.reopen()
		wantHeldAtMost(t, "after reopening", s.dir, 30)
		var reading sync.WaitGroup
		for seed := range uint64(readers) {
			reading.Go(func() {
				for _, i := range seeded(seed).Perm(segments) {
					got, err := s.Get(t.Context(), want[i].ID())
					if err != nil {
						t.Errorf("Get: %v", err)
						return
					}
					wantRecords(t, "Get", []braid.Record{got}, want[i:i+1])
				}
			})
		}
		reading.Wait()
		wantHeldAtMost(t, "after reading", s.dir, 100)

		s.reopenFromLog()
		last := must(s.Latest(t.Context(), "t", want[segments-1].Key))(t)
		wantEqual(t, "Latest after a rebuild", last[0], &want[segments-1])
		check(t, s.Close())
		wantHeldAtMost(t, "after Close", s.dir, 0)
	})
}

func TestCloseReleasesDescriptorsAndMappings(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a finalizer would hide a leak
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		if descriptors, _, known := held(t, s.dir); !known {
			t.Skip("needs /proc")
		} else if descriptors == 0 {
			t.Fatal("the store's descriptors cannot be told from others")
		}
		check(t, s.Close())
		wantHeldAtMost(t, "a new store", s.dir, 0)

		s.reopen()
		s.useSmallSegments()
		var r braid.Record
		for i := range 5 { // segments roll and view files merge
			s.reopen()
			r = s.put("t", "q", braid.Message{Key: []byte("k"), Body: noise(i, 600*kib)})
		}
		wantError(t, "a second writer", tryOpen(s.dir, opts), braid.ErrLocked)
		for _, store := range []*testStore{openStore(t, s.dir, readOnly), s} {
			for _, c := range allCalls(store.Store, r) {
				if !c.writes || store == s {
					check(t, c.do(t.Context()))
				}
			}
			wantEqual(t, "the panic", panicOf(func() {
				_ = store.Queue("t", "q").Scan(t.Context(), 0, func(*braid.Record) bool { panic("mine") })
			}), "mine")
			check(t, store.Queue("t", "q").Scan(t.Context(), 0, func(*braid.Record) bool {
				check(t, store.Close())
				return false
			}))
		}
		wantHeldAtMost(t, "a store that was used", s.dir, 0)
	})
}
