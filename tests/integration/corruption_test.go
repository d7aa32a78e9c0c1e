package integration_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// A harmed is a closed store on the real disk, of one queue whose bodies are numbered.
type harmed struct {
	t   *testing.T
	dir string
}

func bodyOf(n int) []byte { return append(bytes.Repeat([]byte{'a' + byte(n)}, 300<<10), "the end"...) }

// newHarmed stores so many messages, three to a segment.
func newHarmed(t *testing.T, messages int) *harmed {
	h := &harmed{t, t.TempDir()}
	h.use(func(s *braid.Store) {
		check(t, s.Configure(t.Context(), "", map[string]string{"segment.bytes": "1048576"}))
		for n := range messages {
			must(s.Queue("t", "q").Append(t.Context(), braid.Message{Body: bodyOf(n)}))(t)
		}
	})
	return h
}

func (h *harmed) use(fn func(*braid.Store)) {
	h.t.Helper()
	s := must(braid.Open(h.dir, braid.Options{}))(h.t)
	defer func() { check(h.t, s.Close()) }()
	fn(s)
}

func (h *harmed) segments() []string {
	return must(filepath.Glob(filepath.Join(h.dir, "commitlog", "*")))(h.t)
}

// flip changes the byte of a file that place picks, without replacing the file.
func (h *harmed) flip(path string, place func([]byte) int) {
	h.t.Helper()
	data := must(os.ReadFile(path))(h.t)
	at := place(data)
	f := must(os.OpenFile(path, os.O_WRONLY, 0))(h.t)
	must(f.WriteAt([]byte{data[at] ^ 1}, int64(at)))(h.t)
	check(h.t, f.Close())
}

func lastBody(data []byte) int { return bytes.LastIndex(data, []byte("the end")) }

func (h *harmed) repair() braid.RepairReport {
	h.t.Helper()
	report := must(braid.Repair(h.t.Context(), h.dir, braid.Options{}))(h.t)
	must(braid.Verify(h.t.Context(), h.dir, braid.Options{}))(h.t)
	return report
}

func (h *harmed) wantNext(want braid.Offset) {
	h.t.Helper()
	h.use(func(s *braid.Store) {
		receipt := must(s.Queue("t", "q").Append(h.t.Context(), braid.Message{Body: []byte("new")}))(h.t)
		if _, err := s.Get(h.t.Context(), receipt.ID()); err != nil || receipt.Offset != want {
			h.t.Errorf("the next message gets offset %d, want %d; reading it: %v", receipt.Offset, want, err)
		}
	})
}

func TestRepairNeedsOnlyTheViewsThatItConsults(t *testing.T) {
	t.Parallel()
	h := newHarmed(t, 5)
	h.flip(h.segments()[1], lastBody)
	check(t, os.RemoveAll(filepath.Join(h.dir, "timeindex")))
	if got := h.repair().Lost; !slices.Equal(got, []braid.Loss{{Topic: "t", Queue: "q", First: 4, Last: 4}}) {
		t.Errorf("the repair has lost %v", got)
	}
	h.wantNext(5)
}

func TestRepairKeepsTheNumberingOfAQueueThatHasOnlyAMarkLeft(t *testing.T) {
	t.Parallel()
	h := newHarmed(t, 3)
	h.use(func(s *braid.Store) {
		check(t, s.Queue("t", "q").DeleteBefore(t.Context(), braid.End))
		check(t, s.Erase(t.Context())) // which does not sort, so the stub can be damaged without the mark
	})
	h.flip(h.segments()[0], func(data []byte) int { return bytes.LastIndex(data, []byte("t\x00q")) }) // the stub
	check(t, os.Remove(filepath.Join(h.dir, "checkpoint")))
	h.repair()
	h.wantNext(3)
}

// The views still list the last message, but that is no reason for a repair to leave the log without a stub.
func TestRepairKeepsTheNumberingOfAQueueWhoseLastMessageIsReclaimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarmed(t, 3)
		h.use(func(s *braid.Store) {
			var others braid.Batch // They seal the segment, and make the index not worth rewriting.
			for range 3000 {
				check(t, others.Append("t", "others", braid.Message{Body: make([]byte, 100)}))
			}
			must(s.Write(t.Context(), &others))(t)
			must(s.Queue("t", "q").DeleteAt(t.Context(), 1))(t)
			must(s.Queue("t", "q").DeleteAt(t.Context(), 2))(t)
			time.Sleep(time.Hour)
			if must(s.Stats(t.Context()))(t).ReclaimedBytes == 0 {
				t.Fatal("the cleaner has reclaimed nothing")
			}
		})
		for range 2 { // the stub and the last mark
			h.flip(h.segments()[1], func(data []byte) int { return bytes.LastIndex(data, []byte("t\x00q")) })
		}
		h.repair()
		check(t, os.Remove(filepath.Join(h.dir, "checkpoint")))
		h.wantNext(3)
	})
}

func TestReadOnlyStoreFollowsARepair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarmed(t, 2)
		reader := must(braid.Open(h.dir, braid.Options{ReadOnly: true}))(t)
		defer func() { check(t, reader.Close()) }()
		must(reader.Queue("t", "q").Info(t.Context()))(t)
		h.flip(h.segments()[0], lastBody)
		h.repair()
		h.wantNext(2)
		time.Sleep(time.Second)
		if info := must(reader.Queue("t", "q").Info(t.Context()))(t); info.Next != 3 || info.Messages != 2 {
			t.Errorf("the reader sees %+v", info)
		}
	})
}

func TestFirstSegmentOfAnotherStoreIsTheDamagedOne(t *testing.T) {
	t.Parallel()
	h, other := newHarmed(t, 8), newHarmed(t, 1)
	first := h.segments()[0]
	check(t, os.WriteFile(first, must(os.ReadFile(other.segments()[0]))(t), 0o600))
	report, err := braid.Verify(t.Context(), h.dir, braid.Options{})
	if !errors.Is(err, braid.ErrDamaged) || !report.LogDamaged || report.Damage[0].File != first || report.Messages != 5 {
		t.Fatalf("Verify finds %+v: %v", report, err)
	}
	if got := h.repair().Lost; !slices.Equal(got, []braid.Loss{{Topic: "t", Queue: "q", First: 0, Last: 2}}) {
		t.Errorf("the repair has lost %v", got)
	}
}

func TestBadByteInAHeaderStopsNoRead(t *testing.T) {
	t.Parallel()
	h := newHarmed(t, 5)
	for _, path := range h.segments() {
		h.flip(path, func([]byte) int { return 20 })
	}
	h.use(func(s *braid.Store) {
		if page := must(s.Queue("t", "q").After(t.Context(), braid.Start, 10))(t); len(page) != 5 {
			t.Errorf("a read finds %d messages", len(page))
		}
	})
	if report, err := braid.Verify(t.Context(), h.dir, braid.Options{}); !errors.Is(err, braid.ErrDamaged) || len(report.Damage) != 2 {
		t.Errorf("Verify finds %+v: %v", report, err)
	}
}

func TestFilesRemovedUnderAWriter(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("open files cannot be removed")
	}
	dir := t.TempDir()
	s := must(braid.Open(dir, braid.Options{}))(t)
	check(t, os.Remove(filepath.Join(dir, "LOCK")))
	if _, err := braid.Open(dir, braid.Options{}); !errors.Is(err, braid.ErrLocked) {
		t.Errorf("without the LOCK file, a second writer gets %v", err)
	}
	must(s.Queue("t", "q").Append(t.Context(), braid.Message{}))(t)
	check(t, os.RemoveAll(filepath.Join(dir, "commitlog")))
	if err := s.Close(); !errors.Is(err, braid.ErrDamaged) {
		t.Errorf("without the log, Close returns %v", err)
	}
}

// The segment may go at any moment of a read: before the check, or between it and the copy.
func TestSegmentShortenedUnderAReader(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("mapped files cannot be shortened")
	}
	for range 20 {
		h := newHarmed(t, 4)
		h.use(func(s *braid.Store) {
			var failure error
			for started := false; failure == nil; started = true {
				for r, err := range s.Queue("t", "q").Read(t.Context(), braid.Start) {
					if failure = err; err == nil && !bytes.Equal(r.Body, bodyOf(int(r.Offset))) {
						t.Fatalf("message %d has a wrong body", r.Offset)
					}
				}
				if path := h.segments()[0]; !started {
					go func() { _ = os.Truncate(path, 4096) }() // if this fails, the loop never ends
				}
			}
			wantError(t, "the read", failure, braid.ErrDamaged)
		})
	}
}

func TestVerifyBesideARollingWriter(t *testing.T) {
	t.Parallel()
	h := newHarmed(t, 1)
	h.use(func(s *braid.Store) {
		var writer sync.WaitGroup
		var done atomic.Bool
		writer.Go(func() {
			defer done.Store(true)
			for n := range 60 {
				if _, err := s.Queue("t", "q").Append(t.Context(), braid.Message{Body: bodyOf(n)}); err != nil {
					t.Error(err)
				}
			}
		})
		defer writer.Wait()
		for !done.Load() {
			must(braid.Verify(t.Context(), h.dir, braid.Options{}))(t)
		}
	})
}
