package engine

import (
	"bytes"
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Between a count's snapshot and its look at the views, each key gets a new version and loses its old one.
func TestACountIsTrueOfOneMoment(t *testing.T) {
	const keys = 5
	for name, count := range map[string]func(context.Context, *query.Runner) (int64, error){
		"Info": func(ctx context.Context, r *query.Runner) (int64, error) {
			info, err := r.Info(ctx, queue)
			return info.Messages, err
		},
		"Count": func(ctx context.Context, r *query.Runner) (int64, error) {
			return r.Count(ctx, &query.Range{Queue: queue, To: commitlog.EndOffset}, math.MaxInt64)
		},
		"Queues": func(ctx context.Context, r *query.Runner) (n int64, err error) {
			err = r.Queues(ctx, "", "", func(info viewset.Info) bool {
				n += info.Messages
				return true
			})
			return n, err
		},
	} {
		r := open(t, newDisk(), "/s")
		r.configure(map[string]string{"cleanup.policy": "compact"})
		r.fill(0, keys)
		overtaken := r.Runner
		overtaken.Snapshot = func(ctx context.Context) (commitlog.Position, error) {
			below, err := r.Snapshot(ctx)
			r.fill(0, keys)
			check(t, r.cleaner.Compact(ctx, ""))
			return below, err
		}
		if n, err := count(t.Context(), &overtaken); n != keys || err != nil {
			t.Errorf("%s counts %d messages (%v), want %d", name, n, err, keys)
		}
	}
}

// Each attempt that leaves the writer room finds that every key has got a new version and lost its old one.
func TestAPageIsTrueOfOneMomentThoughMarksOvertakeEachAttempt(t *testing.T) {
	const keys, enough = 5, 40
	for name, page := range map[string]func(context.Context, *query.Runner, query.Visit) error{
		"Read": func(ctx context.Context, r *query.Runner, visit query.Visit) error {
			return r.Read(ctx, &query.Range{Queue: queue, To: commitlog.EndOffset, Backward: true}, visit)
		},
		"Keys": func(ctx context.Context, r *query.Runner, visit query.Visit) error {
			return r.Keys(ctx, &query.KeyListing{Queue: queue}, visit)
		},
	} {
		r := open(t, newDisk(), "/s")
		r.configure(map[string]string{"cleanup.policy": "compact"})
		r.fill(0, keys)
		var overtakes, found int
		var applying sync.Mutex
		overtake := func(below commitlog.Position) commitlog.Position {
			if overtakes < enough && applying.TryLock() {
				defer applying.Unlock()
				overtakes++
				r.fill(0, keys)
				check(t, r.cleaner.Compact(t.Context(), ""))
			}
			return below
		}
		overtaken := r.Runner
		overtaken.Snapshot = func(context.Context) (commitlog.Position, error) { return overtake(r.Applied()), nil }
		overtaken.Applied = func() commitlog.Position { return overtake(r.Applied()) }
		overtaken.Applying = &applying
		check(t, page(t.Context(), &overtaken, func(*commitlog.Record) bool {
			found++
			return true
		}))
		if found != keys || overtakes == enough {
			t.Errorf("%s finds %d of %d messages, after marks have overtaken it %d times", name, found, keys, overtakes)
		}
	}
}

// overwriteInLog damages a record, or mends it.
func overwriteInLog(t *testing.T, disk *simfs.Disk, old, with string) {
	for path, data := range disk.Files() {
		if i := bytes.Index(data, []byte(old)); i >= 0 && strings.Contains(path, commitlog.Dir) {
			f, err := disk.Open(path, vfs.ReadWrite)
			check(t, err)
			_, err = f.WriteAt([]byte(with), int64(i))
			check(t, errors.Join(err, f.Close()))
		}
	}
}

// A catch-up applies a mark and then meets damage, so the mark never becomes visible.
func TestAReadOnlyListingFailsWithTheCatchUpThatHasOvertakenIt(t *testing.T) {
	disk := newDisk()
	writer := open(t, disk, "/s")
	first := message(0)
	first.Queue = commitlog.JoinName("a", "a")
	check(t, writer.write(t.Context(), first))
	writer.fill(0, 3)
	reader := open(t, disk, "/s", func(c *Config) { c.ReadOnly = true })
	overtake := sync.OnceFunc(func() {
		check(t, writer.cleaner.Trim(t.Context(), queue, 1))
		writer.fill(3, 100)
		overwriteInLog(t, disk, "key 50", "Xey 50")
		if _, err := reader.Next(t.Context(), queue); !errors.Is(err, errs.Damaged) {
			t.Errorf("the catch-up gives %v, want %v", err, errs.Damaged)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // only so that a failure ends
	defer cancel()
	err := reader.Queues(ctx, "", "", func(viewset.Info) bool {
		overtake()
		return true
	})
	if !errors.Is(err, errs.Damaged) {
		t.Errorf("the listing gives %v, want %v", err, errs.Damaged)
	}
}

// A delayedLock makes a call before it is taken.
type delayedLock struct {
	sync.Locker
	before func()
}

func (l delayedLock) Lock() {
	l.before()
	l.Locker.Lock()
}

// countUnderLock counts the messages of a queue that has had a mark. Each attempt finds itself overtaken until one is
// about to take the lock, when it makes a call.
func (r *rig) countUnderLock(beforeLock func()) int64 {
	overtaken := r.Runner
	overtaken.Snapshot = func(context.Context) (commitlog.Position, error) { return commitlog.Origin, nil }
	overtaken.Applied = func() commitlog.Position { return commitlog.Origin }
	overtaken.Applying = delayedLock{r.Applying, sync.OnceFunc(func() {
		overtaken.Applied = r.Applied
		beforeLock()
	})}
	info, err := overtaken.Info(r.t.Context(), queue)
	check(r.t, err)
	return info.Messages
}

// A catch-up applies a mark and then fails, but the next one succeeds. The queue is never empty.
func TestACountUnderTheLockIgnoresWhatAFailedCatchUpHasApplied(t *testing.T) {
	disk := newDisk()
	writer := open(t, disk, "/s")
	writer.fill(0, 3)
	check(t, writer.cleaner.Trim(t.Context(), queue, 1))
	reader := open(t, disk, "/s", func(c *Config) { c.ReadOnly = true })
	got := reader.countUnderLock(func() {
		writer.fill(3, 6)
		check(t, writer.cleaner.Trim(t.Context(), queue, 5))
		writer.fill(6, 100)
		overwriteInLog(t, disk, "key 50", "Xey 50")
		if _, err := reader.Next(t.Context(), queue); !errors.Is(err, errs.Damaged) {
			t.Errorf("the catch-up gives %v, want %v", err, errs.Damaged)
		}
		overwriteInLog(t, disk, "Xey 50", "key 50")
	})
	if got != 95 {
		t.Errorf("the count is %d, want 95", got)
	}
}

func TestACountUnderTheLockLeavesOutAMessageThatHasComeExpired(t *testing.T) {
	r := open(t, newDisk(), "/s")
	r.fill(0, 3)
	check(t, r.cleaner.Trim(t.Context(), queue, 1))
	got := r.countUnderLock(func() {
		late := message(3)
		late.Expires = r.Now().Add(-time.Hour)
		check(t, r.write(t.Context(), late))
	})
	if got != 2 {
		t.Errorf("the count is %d, want 2", got)
	}
}

// replaceKey writes a batch that ends one key with a version that has expired already, and begins the next key.
func (r *rig) replaceKey(ctx context.Context, i int) error {
	ended := message(i)
	ended.Expires = r.Now().Add(-time.Hour)
	_, err := r.Submit(ctx, &command.Command{Records: []commitlog.Record{ended, message(i + 1)}}, nil)
	return err
}

// sizes are the ways to find how many messages a queue has.
var sizes = map[string]func(context.Context, *query.Runner) (int64, error){
	"Info": func(ctx context.Context, r *query.Runner) (int64, error) {
		info, err := r.Info(ctx, queue)
		return info.Messages, err
	},
	"Count": func(ctx context.Context, r *query.Runner) (int64, error) {
		return r.Count(ctx, &query.Range{Queue: queue, To: commitlog.EndOffset}, math.MaxInt64)
	},
	"Count without a tag": func(ctx context.Context, r *query.Runner) (int64, error) {
		untagged := query.Filter{NotTag: true, Tag: "unused"}
		return r.Count(ctx, &query.Range{Queue: queue, To: commitlog.EndOffset, Filter: untagged}, math.MaxInt64)
	},
	"Read": func(ctx context.Context, r *query.Runner) (n int64, err error) {
		err = r.Read(ctx, &query.Range{Queue: queue, To: commitlog.EndOffset, Backward: true}, counting(&n))
		return n, err
	},
	"Keys": func(ctx context.Context, r *query.Runner) (n int64, err error) {
		err = r.Keys(ctx, &query.KeyListing{Queue: queue}, counting(&n))
		return n, err
	},
}

func counting(n *int64) query.Visit {
	return func(*commitlog.Record) bool {
		*n++
		return true
	}
}

func TestAnExpiredVersionPastTheSnapshotHidesNothing(t *testing.T) {
	for name, size := range sizes {
		r := open(t, newDisk(), "/s")
		r.configure(map[string]string{"cleanup.policy": "compact"})
		r.fill(0, 1)
		overtaken := r.Runner
		overtaken.Snapshot = func(ctx context.Context) (commitlog.Position, error) {
			overtaken.Snapshot = r.Snapshot
			below, err := r.Snapshot(ctx)
			check(t, r.replaceKey(ctx, 0))
			check(t, errorOf(r.Expired(ctx, queue))) // as another query would, which leaves its answer for the next
			return below, err
		}
		if n, err := size(t.Context(), &overtaken); n != 1 || err != nil {
			t.Errorf("%s finds %d messages (%v), want 1", name, n, err)
		}
	}
}

// aheadOfAcknowledgement returns a Runner whose read a mark overtakes. Its next attempt finds a batch that has replaced
// the queue's one key, and is not yet acknowledged. The search for expired messages calls meanwhile at each step.
func (r *rig) aheadOfAcknowledgement(meanwhile func()) *query.Runner {
	r.configure(map[string]string{"cleanup.policy": "compact"})
	r.fill(0, 1)
	snapshot := r.Applied()
	r.fill(7, 8)
	r.killOffsets(queue, 1, 2)
	visible := r.Applied()
	check(r.t, r.replaceKey(r.t.Context(), 0))

	behind := *r.Unmarked()
	behind.Visible = func() commitlog.Position { return visible }
	behind.Snapshot = func(context.Context) (commitlog.Position, error) { return visible, nil }
	behind.WaitVisible = func(context.Context) error {
		visible = r.Applied()
		return nil
	}
	overtaken := behind
	overtaken.Snapshot = func(context.Context) (commitlog.Position, error) { return snapshot, nil }
	overtaken.Expiry = &query.Expiry{Now: r.Now, Unmarked: &behind}
	behind.Visible = func() commitlog.Position {
		meanwhile()
		return visible
	}
	return &overtaken
}

func TestAnExpiredVersionThatIsNotYetVisibleHidesTheOlderOnes(t *testing.T) {
	for name, size := range sizes {
		r := open(t, newDisk(), "/s")
		if n, err := size(t.Context(), r.aheadOfAcknowledgement(func() {})); n != 1 || err != nil {
			t.Errorf("%s finds %d messages (%v), want 1", name, n, err)
		}
	}
}

func TestACountEndsThoughTheExpiredVersionsDieAtAnyStep(t *testing.T) {
	for at, steps := 1, 1; at <= steps; at++ {
		r := open(t, newDisk(), "/s")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		steps = 0
		queries := r.aheadOfAcknowledgement(func() {
			steps++
			if steps == at {
				r.killOffsets(queue, 0, 3)
			}
			if steps == 1000 {
				cancel()
			}
		})
		if info, err := queries.Info(ctx, queue); info.Messages != 1 || err != nil {
			t.Fatalf("with a mark at step %d, the count is %d (%v), want 1", at, info.Messages, err)
		}
	}
}

// The queue's last tombstone stays though a later version has expired, since it hides a value in another queue.
func TestATombstonePastTheSnapshotChangesNoCount(t *testing.T) {
	for name, size := range sizes {
		if name == "Keys" { // which leaves tombstones out
			continue
		}
		r, ctx := open(t, newDisk(), "/s"), t.Context()
		r.configure(map[string]string{"cleanup.policy": "compact"})
		elsewhere, tombstone, expired := message(0), message(0), message(0)
		elsewhere.Queue = commitlog.JoinName(queue.Topic(), "other")
		tombstone.Body = nil
		expired.Expires = r.Now().Add(-time.Hour)
		check(t, errors.Join(r.write(ctx, elsewhere), r.write(ctx, tombstone), r.write(ctx, expired)))
		overtaken := r.Runner
		overtaken.Snapshot = func(ctx context.Context) (commitlog.Position, error) {
			overtaken.Snapshot = r.Snapshot
			below, err := r.Snapshot(ctx)
			check(t, r.write(ctx, tombstone))
			check(t, errorOf(r.Expired(ctx, queue))) // as another query would
			return below, err
		}
		if n, err := size(ctx, &overtaken); n != 1 || err != nil {
			t.Errorf("%s finds %d messages (%v), want 1", name, n, err)
		}
	}
}

// After a read-only store's snapshot, the writer removes the file of a version whose successor has expired.
func TestAReadOnlyCountLeavesOutAnExpiredKeyThatIsCleanedMeanwhile(t *testing.T) {
	for name, size := range sizes {
		disk := newDisk()
		writer := open(t, disk, "/s")
		writer.configure(map[string]string{"cleanup.policy": "compact"})
		writer.fill(0, 1)
		check(t, writer.cleanerStore().Roll(t.Context()))
		check(t, writer.Checkpoint(t.Context()))
		check(t, writer.replaceKey(t.Context(), 0))
		reader := open(t, disk, "/s", func(c *Config) { c.ReadOnly = true })
		overtaken := reader.Runner
		overtaken.Snapshot = func(ctx context.Context) (commitlog.Position, error) {
			overtaken.Snapshot = reader.Snapshot
			below, err := reader.Snapshot(ctx)
			check(t, writer.cleaner.Compact(ctx, ""))
			return below, err
		}
		if n, err := size(t.Context(), &overtaken); n != 1 || err != nil {
			t.Errorf("%s finds %d messages (%v), want 1", name, n, err)
		}
	}
}
