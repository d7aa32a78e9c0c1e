package crashtest

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// someOperations, for each writer, come to about half a segment.
const someOperations = 15

// A fullDiskTest is a store on a small disk, written in this process so that errors keep their types.
type fullDiskTest struct {
	*smallDisk
	async    bool
	storeDir string
	store    *braid.Store
	model    *refmodel.Store
	sessions int
}

// onSmallDisks runs a test in both modes, with amounts of room that make a different write of the
// same step the first to fail.
func onSmallDisks(t *testing.T, test func(f *fullDiskTest, sparePages int)) {
	spares := effort.Choose([]int{0}, []int{0, 1, 4, 12, 300})
	inBothModes(t, func(t *testing.T, async bool) {
		for _, spare := range spares {
			t.Run(fmt.Sprintf("%d spare pages", spare), func(t *testing.T) {
				disk := newSmallDisk(t)
				test(&fullDiskTest{
					smallDisk: disk, async: async, storeDir: filepath.Join(disk.dir, "store"), model: refmodel.NewStore(),
				}, spare)
			})
		}
	})
}

func (f *fullDiskTest) open() { f.store = open(f.t, f.storeDir, braid.Options{Async: f.async}) }

func (f *fullDiskTest) set(name string, value int) {
	must(f.t, f.store.Configure(f.t.Context(), "", map[string]string{name: strconv.Itoa(value)}))
}

// start makes a store with some messages that no checkpoint covers.
func (f *fullDiskTest) start(segmentBytes int) {
	f.open()
	f.set("segment.bytes", segmentBytes)
	must(f.t, f.write(someOperations))
}

// write runs a session, and checks that the store holds just what it acknowledged.
func (f *fullDiskTest) write(operations int) error {
	f.sessions++
	j := &journal{session: f.sessions, async: f.async}
	var mu sync.Mutex
	s := session{store: f.store, workload: 1, number: j.session, async: f.async, report: func(e event) {
		mu.Lock()
		defer mu.Unlock()
		j.record(e)
	}}
	err := s.write(f.t.Context(), operations, 0)
	must(f.t, audit(f.t.Context(), f.store, f.model, s.workload, []*journal{j}, &Result{}))
	f.verify(f.store)
	return err
}

func (f *fullDiskTest) verify(s *braid.Store) {
	f.t.Helper()
	must(f.t, verify(f.t.Context(), s, f.model, everything))
}

func (f *fullDiskTest) verifyReadOnly() {
	s := open(f.t, f.storeDir, braid.Options{ReadOnly: true})
	f.verify(s)
	must(f.t, s.Close())
}

// allowNoSpace fails the test on any error but a plain refusal for lack of space.
func (f *fullDiskTest) allowNoSpace(err error) {
	f.t.Helper()
	if !errors.Is(err, braid.ErrNoSpace) || errors.Is(err, braid.ErrWriteFailed) ||
		errors.Is(err, braid.ErrOutcomeUnknown) {
		must(f.t, err)
	}
}

// exhaust writes until every writer has been refused.
func (f *fullDiskTest) exhaust() {
	var each interface{ Unwrap() []error }
	if err := f.write(math.MaxInt); !errors.As(err, &each) {
		f.t.Fatalf("got %v, want an error from each writer", err)
	}
	for _, err := range each.Unwrap() {
		f.allowNoSpace(err)
	}
	must(f.t, f.store.Sync(f.t.Context()))
	f.verifyReadOnly()
}

// resume frees the disk, and checks that the open store works again and closes cleanly.
func (f *fullDiskTest) resume() {
	f.free()
	must(f.t, f.write(someOperations))
	must(f.t, f.store.Close())
	f.verifyReadOnly()
}

func TestFullDiskAtLogAllocation(t *testing.T) {
	onSmallDisks(t, func(f *fullDiskTest, spare int) {
		f.start(1 << 30) // so that no segment rolls
		f.fill(spare)
		f.exhaust()
		f.resume()
	})
}

func TestFullDiskAtSegmentRoll(t *testing.T) {
	onSmallDisks(t, func(f *fullDiskTest, spare int) {
		f.start(segmentBytes)
		f.set("segment.ms", 1) // so that segments roll long before they are full
		f.fill(spare)
		f.exhaust()
		f.resume()
	})
}

func TestFullDiskAtCloseAndOpen(t *testing.T) {
	onSmallDisks(t, func(f *fullDiskTest, spare int) {
		f.start(segmentBytes)
		f.fill(0)
		f.exhaust()
		f.fill(spare)
		f.allowNoSpace(f.store.Close())

		f.fill(0) // Close gives back what was allocated ahead
		f.verifyReadOnly()
		f.open()
		f.verify(f.store)
		f.exhaust()
		f.resume()
	})
}

func TestFullDiskAtCreation(t *testing.T) {
	onSmallDisks(t, func(f *fullDiskTest, spare int) {
		f.fill(spare)
		s, err := braid.Open(f.storeDir, braid.Options{Async: f.async})
		if f.allowNoSpace(err); err == nil {
			f.allowNoSpace(s.Close())
			if spare == 0 {
				f.t.Error("Open claims to have made a store on a full disk")
			}
		}
		f.free()
		f.start(segmentBytes)
		must(f.t, f.store.Close())
		f.verifyReadOnly()
	})
}

func TestFullDiskAtRebuild(t *testing.T) {
	onSmallDisks(t, func(f *fullDiskTest, spare int) {
		f.start(segmentBytes)
		must(f.t, f.store.Close())
		f.open()
		f.fill(spare)
		err := f.store.Rebuild(f.t.Context())
		if f.allowNoSpace(err); err == nil && spare == 0 {
			f.t.Error("Rebuild claims to have saved its indexes on a full disk")
		}
		f.verify(f.store)
		f.verifyReadOnly()
		f.resume()
	})
}

func TestFullDiskAtOpenWithOnlyTheLog(t *testing.T) {
	onSmallDisks(t, func(f *fullDiskTest, spare int) {
		f.start(segmentBytes)
		must(f.t, f.store.Close())
		files, err := os.ReadDir(f.storeDir)
		must(f.t, err)
		for _, file := range files {
			if file.Name() != "commitlog" {
				must(f.t, os.RemoveAll(filepath.Join(f.storeDir, file.Name())))
			}
		}
		f.fill(spare)
		f.verifyReadOnly()
		f.open()
		f.verify(f.store)
		f.exhaust()
		f.resume()
	})
}
