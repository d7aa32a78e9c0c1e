package viewset_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/internal/view/viewtest"
)

var (
	must = viewtest.Must

	// One topic's name starts the other's, and one queue's too.
	queues = []commitlog.QueueName{"t\x00a", "t\x00ab", "t\x00b", "tt\x00a"}
	tags   = []string{"", "red", "blue"}
)

// A world is a log, the views of it, and a model of what they should say. The views have a disk of
// their own, so that they can crash while the log goes on.
type world struct {
	t      testing.TB
	random *rand.Rand
	hash   view.Hash

	log    *commitlog.Log
	writer *commitlog.Writer
	disk   *simfs.Disk
	set    *viewset.Set
	saved  *checkpoint.Checkpoint

	records   []commitlog.Record // that the log still has
	queues    map[commitlog.QueueName]*queueModel
	compacted map[commitlog.Position]bool // the messages whose topic was compacted when they came
}

type queueModel struct {
	compaction.State
	next commitlog.Offset
	dead map[commitlog.Offset]bool

	droppedAt commitlog.Position // of the last drop mark
	retired   retired.Queue      // as it was last retired
	purged    bool               // the views have lost its rows, and it has had no record since
}

func (q *queueModel) isDead(offset commitlog.Offset) bool { return offset < q.Start || q.dead[offset] }

func newWorld(t testing.TB, seed uint64, hash view.Hash) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), hash: hash, disk: viewtest.NewDisk(), queues: map[commitlog.QueueName]*queueModel{}}
	w.compacted = map[commitlog.Position]bool{}
	for _, name := range slices.Concat(queues, internalQueues) {
		w.queues[name] = &queueModel{dead: map[commitlog.Offset]bool{}}
	}
	logDisk := viewtest.NewDisk()
	must(t, commitlog.Create(logDisk, "/log", viewtest.ID))
	var err error
	w.log, err = commitlog.Open(commitlog.Config{FS: logDisk, Dir: "/log", ID: viewtest.ID, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	w.set = maker(w.disk, hash).Empty()
	w.saved = w.set.Describe(viewtest.ID)
	tail, err := w.log.Replay(commitlog.Origin, commitlog.Origin, w.set.Replay)
	must(t, err)
	limits := commitlog.Limits{SegmentBytes: 16 << 10, SegmentAge: time.Hour}
	w.writer, err = w.log.StartWriting(tail, commitlog.WriterConfig{Limits: limits, RoomLow: func() {}})
	must(t, err)
	change, err := settings.Parse("t", map[string]string{"cleanup.policy": "compact"})
	must(t, err)
	w.append(change.Records()...)
	return w
}

func maker(disk *simfs.Disk, hash view.Hash) *viewset.Maker {
	return viewset.NewMaker(viewtest.Env(disk, hash), map[settings.ID]settings.Value{settings.IndexIntervalBytes: 150})
}

func (w *world) append(records ...commitlog.Record) {
	for {
		need, err := w.writer.Append(records)
		if !errors.Is(err, commitlog.ErrNoRoom) {
			must(w.t, err)
			break
		}
		must(w.t, w.writer.MakeRoom(w.t.Context(), need))
	}
	w.set.Apply(records)
	w.records = append(w.records, records...)
	for _, r := range records {
		q := w.queues[r.Queue]
		w.compacted[r.Position] = r.Kind == commitlog.KindMessage && w.set.Settings.Compacts(r.Queue)
		if r.Kind == commitlog.KindDrop {
			q.droppedAt = r.Position
		}
		if r.Kind == commitlog.KindMessage || r.Kind == commitlog.KindStub {
			q.purged = false
		}
	}
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) anyKey() []byte { return []byte(strings.Repeat("k", w.random.IntN(4))) }

func (w *world) anyTime() commitlog.Time {
	if w.random.IntN(20) == 0 { // outside the years that the index file can tell apart
		return commitlog.Time{Sec: pick[int64](w, -62135596800, -1, 253402300799)}
	}
	return commitlog.Time{Sec: w.random.Int64N(50), Nsec: w.random.Int32N(2)}
}

// anyPosition returns the end of the log, or else a record's position.
func (w *world) anyPosition() commitlog.Position {
	if len(w.records) == 0 || w.random.IntN(2) == 0 {
		return w.writer.Written()
	}
	return pick(w, w.records...).Position
}

// grow appends records of every kind that a view takes.
func (w *world) grow(n int) {
	for range n {
		name := pick(w, queues...)
		switch roll := w.random.IntN(100); {
		case roll < 70:
			w.appendMessage(name)
		case roll < 85:
			w.appendInternal(name)
		case roll < 90:
			w.appendSetting(pick(w, "", name.Topic()))
		default:
			w.appendMark(name)
		}
	}
}

func (w *world) appendMessage(name commitlog.QueueName) {
	q := w.queues[name]
	r := commitlog.Record{Kind: commitlog.KindMessage, Queue: name, Offset: q.next, OwnTime: true, Time: w.anyTime(), Tag: pick(w, tags...)}
	r.Key = pick(w, nil, w.anyKey(), w.anyKey())
	r.KeyIsDedupeKey = r.Key != nil && q.next%3 == 0
	if q.next%4 == 1 {
		r.Expires = commitlog.Stamp(1 + q.next%7)
	}
	for range w.random.IntN(3) {
		r.LookupKeys = append(r.LookupKeys, w.anyKey())
	}
	q.next++
	w.append(r)
}

func (w *world) appendSetting(topic string) {
	change, err := settings.Parse(topic, pick(w,
		map[string]string{"index.interval.bytes": pick(w, "", "0", strconv.Itoa(w.random.IntN(500)))},
		map[string]string{"retention.ms": pick(w, "", "-1", "1000"), "cleanup.policy": pick(w, "", "compact,delete")},
		map[string]string{"min.cleanable.dirty.ratio": pick(w, "", "0.125"), "segment.ms": pick(w, "", "5")},
	))
	must(w.t, err)
	w.append(change.Records()...)
}

func (w *world) appendMark(name commitlog.QueueName) {
	q := w.queues[name]
	r := commitlog.Record{Queue: name, Offset: commitlog.Offset(w.random.Int64N(int64(q.next) + 1))}
	switch roll := w.random.IntN(30); {
	case roll == 0:
		r.Kind, r.Offset = commitlog.KindDrop, q.next
		q.Start, q.Dropped = q.next, q.next
	case roll < 4:
		r.Kind, r.Offset = commitlog.KindTrim, r.Offset/2
		q.Start = max(q.Start, r.Offset)
	case roll < 8:
		r.Kind, q.Compacted = commitlog.KindCompacted, max(q.Compacted, r.Offset)
	case roll < 12 || r.Offset == q.next:
		q.next += commitlog.Offset(w.random.IntN(3)) // as after a repair
		r.Kind, r.Offset = commitlog.KindStub, q.next
	default:
		var offsets []commitlog.Offset
		for o := r.Offset; o < min(q.next, r.Offset+12); o += pick[commitlog.Offset](w, 1, 1, 1, 3) {
			offsets, q.dead[o] = append(offsets, o), true
		}
		r = compaction.RangesOf(offsets).Marks(commitlog.KindDead, name)[0]
	}
	w.append(r)
}

// dropAndRetire deletes a queue that has had a message, and retires it.
func (w *world) dropAndRetire(name commitlog.QueueName) {
	w.appendMessage(name)
	q := w.queues[name]
	q.Start = q.next
	q.Dropped = q.next
	w.append(commitlog.Record{Kind: commitlog.KindDrop, Queue: name, Offset: q.next}, commitlog.Record{Kind: commitlog.KindStub, Queue: name, Offset: q.next})
	q.retired = retired.Queue{Name: name, Next: q.next, DroppedAt: q.droppedAt, Vanishes: true}
	w.append(w.set.Retired.Records([]retired.Queue{q.retired})...)
}

func (w *world) freeze() {
	w.beginTimeline()
	w.set.Freeze()
	w.set.Frozen = w.writer.Written()
}

// save flushes what is frozen, takes a checkpoint, and removes the files that it drops.
func (w *world) save() {
	must(w.t, w.set.Flush(nil))
	w.set.InFiles = w.set.Frozen
	w.saved = w.set.Describe(viewtest.ID)
	must(w.t, w.set.Sweep(w.saved))
}

func (w *world) checkpoint() {
	w.freeze()
	w.save()
}

func (w *world) merge(all bool) (merged bool, err error) {
	removed := w.log.Removed()
	merged, err = w.set.Merge(w.t.Context(), view.Merging{All: all, MaxBytes: math.MaxInt64, RemovedSet: removed})
	return merged, errors.Join(err, removed.Close())
}

// crash cuts the views' power, opens the last checkpoint, and replays the log from there.
func (w *world) crash() {
	w.disk = w.disk.PowerCut()
	var err error
	w.set, err = maker(w.disk, w.hash).At(w.saved)
	must(w.t, err)
	must(w.t, w.log.Scan(w.saved.Position, w.writer.Written(), w.set.Replay))
}

// purge takes the dead messages and the marks that list them, or that a retirement stands in for, out of the
// log, and then the views.
func (w *world) purge() {
	must(w.t, w.writer.Roll(w.t.Context(), 0))
	w.checkpoint()
	obsolete := func(r commitlog.Record) bool {
		if q := w.queues[r.Queue]; q != nil && q.retired.Next > 0 && r.Offset <= q.retired.Next && !r.Kind.Queued() {
			return true
		}
		return r.Kind == commitlog.KindDead || r.Kind.Queued() && w.queues[r.Queue].isDead(r.Offset)
	}
	sealed, err := w.log.Segments(w.writer.ActiveBase())
	must(w.t, err)
	_, err = w.log.Rewrite(commitlog.Rewrite{
		Base: sealed[0].Base, End: sealed[len(sealed)-1].Next, Sources: sealed,
		Keep:    func(r *commitlog.Record) (bool, error) { return !obsolete(*r), nil },
		Barrier: func() (commitlog.Position, commitlog.Stamp, error) { return w.writer.Durable(), 0, nil },
	})
	must(w.t, err)
	w.records = slices.DeleteFunc(w.records, obsolete)
	_, err = w.merge(true)
	must(w.t, err)
	w.save()
	for _, q := range w.queues {
		q.purged = q.next > 0 && q.next == q.retired.Next
	}
}

// messages returns a queue's messages that the log still has, dead or alive.
func (w *world) messages(name commitlog.QueueName) (found []commitlog.Record) {
	for _, r := range w.records {
		if r.Kind == commitlog.KindMessage && r.Queue == name {
			found = append(found, r)
		}
	}
	return found
}

// differ returns an error unless a query succeeded with the model's answer.
func differ(query, got, want any, err error) error {
	if err == nil && fmt.Sprint(got) == fmt.Sprint(want) {
		return nil
	}
	return errors.Join(err, fmt.Errorf("%+v:\n got %v\nwant %v", query, got, want))
}
