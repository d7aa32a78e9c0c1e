package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

const (
	testDir       = "/commitlog"
	testPageBytes = 512
	testOpenLimit = 3
	testStamp     = Stamp(1_700_000_000_000_000_000)
)

var testID = StoreID([]byte("0123456789abcdef"))

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pathOf(s Segment) string { return testDir + "/" + s.String() }

func message(body string) Record {
	return Record{Kind: KindMessage, StoredAt: testStamp, Time: testStamp.Time(), Queue: JoinName("t", "q"), Body: []byte(body)}
}

// laden returns a message that has every optional field.
func laden() Record {
	r := message("body")
	r.Offset, r.OwnTime, r.Time = 300, true, Time{Sec: -2, Nsec: 5}
	r.Key, r.LookupKeys, r.Tag = []byte("k"), [][]byte{[]byte("a"), {}}, "tag"
	r.Headers = []Header{{"h", []byte("v")}, {"h", nil}, {"e", []byte{}}}
	return r
}

// describe spells out all of a record, and distinguishes null from empty.
func describe(r *Record) string {
	b := fmt.Appendf(nil, "%v of %d bytes at %d, stored at %d: %q offset %d, time %d.%09d %t, tag %q, %d lookup keys:",
		r.Kind, r.Size, r.Position, r.StoredAt, r.Queue, r.Offset, r.Time.Sec, r.Time.Nsec, r.OwnTime, r.Tag, len(r.LookupKeys))
	fields := append([][]byte{r.Key, r.Body}, r.LookupKeys...)
	for _, h := range r.Headers {
		fields = append(fields, []byte(h.Key), h.Value)
	}
	for _, field := range fields {
		if field == nil {
			b = append(b, " null"...)
		} else {
			b = append(fmt.Appendf(b, " %d:", len(field)), field...)
		}
	}
	return string(b)
}

// A history is records other than witnesses and seals, in the log's order.
type history []string

func historyOf(records ...Record) (h history) {
	for i := range records {
		h = append(h, describe(&records[i]))
	}
	return h
}

func (h *history) add(r *Record) error {
	if !r.Kind.FrameOnly() {
		*h = append(*h, describe(r))
	}
	return nil
}

func (h history) mustBe(t testing.TB, what string, want ...Record) {
	t.Helper()
	if !slices.Equal(h, historyOf(want...)) {
		t.Fatalf("%s: got %d records, which are not the %d that were expected", what, len(h), len(want))
	}
}

func mustBeDamage(t testing.TB, what string, err error, s Segment) *errs.Damage {
	t.Helper()
	damage, ok := errors.AsType[*errs.Damage](err)
	if !ok || filepath.Base(damage.File) != s.String() {
		t.Fatalf("%s: got %v, want damage in %v", what, err, s)
	}
	return damage
}

// An image is the bytes of a log's files by path, for a test to spoil.
type image map[string][]byte

func (im image) clone() image {
	c := maps.Clone(im)
	for path, b := range c {
		c[path] = bytes.Clone(b)
	}
	return c
}

func (im image) flipped(s Segment, places ...int) image {
	c := im.clone()
	for _, fileOffset := range places {
		c[pathOf(s)][fileOffset] ^= 0x10
	}
	return c
}

func (im image) disk(t testing.TB) *simfs.Disk {
	t.Helper()
	disk := simfs.New(1, testPageBytes)
	must(t, vfs.MakeDir(disk, testDir))
	for _, path := range slices.Sorted(maps.Keys(im)) {
		must(t, vfs.WriteFile(disk, path, im[path]))
	}
	return disk
}

func (im image) open(t testing.TB) *Log { return openLog(t, im.disk(t)) }

func openLog(t testing.TB, disk *simfs.Disk) *Log {
	t.Helper()
	l, err := Open(Config{FS: disk, Dir: testDir, ID: testID, MaxOpenSegments: testOpenLimit, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return l
}

// replayAll replays with no checkpoint, so the log has only its own word for what was durable.
func replayAll(l *Log) (h history, tail Tail, err error) {
	tail, err = l.Replay(Origin, Origin, h.add)
	return h, tail, err
}

func surveyAll(t testing.TB, l *Log) (h history, flaws []Flaw, end Position) {
	t.Helper()
	end, err := l.Survey(Origin, Visitor{Record: h.add, Flaw: func(f Flaw) error {
		flaws = append(flaws, f)
		return nil
	}})
	must(t, err)
	return h, flaws, end
}

// read returns the description of the record at a location.
func read(l *Log, at Location) (text string, err error) {
	var reader Reader
	err = reader.Use(l, func() error {
		var r Record
		reader.Prefetch(1, 1, func(int) Location { return at })
		err := reader.Read(at, &r)
		text = describe(&r)
		return err
	})
	return text, err
}

// A rig is a log that is being written, on a disk that can crash.
type rig struct {
	*Writer
	t         testing.TB
	disk      *simfs.Disk
	recovered history
}

func writerConfig(segmentBytes int64, mapped bool) WriterConfig {
	return WriterConfig{Limits: Limits{SegmentBytes: segmentBytes, SegmentAge: time.Hour}, Mapped: mapped, RoomLow: func() {}}
}

func newRig(t testing.TB, c WriterConfig) *rig {
	t.Helper()
	disk := simfs.New(1, testPageBytes)
	must(t, Create(disk, testDir, testID))
	return recoverRig(t, disk, c)
}

func recoverRig(t testing.TB, disk *simfs.Disk, c WriterConfig) *rig {
	t.Helper()
	l := openLog(t, disk)
	recovered, tail, err := replayAll(l)
	must(t, err)
	w, err := l.StartWriting(tail, c)
	must(t, err)
	return &rig{w, t, disk, recovered}
}

// bothModes runs a test with appends that use WriteAt, and with appends into a mapping.
func bothModes(t *testing.T, segmentBytes int64, test func(*testing.T, WriterConfig)) {
	t.Run("written", func(t *testing.T) { test(t, writerConfig(segmentBytes, false)) })
	t.Run("mapped", func(t *testing.T) { test(t, writerConfig(segmentBytes, true)) })
}

// batch appends records, and returns them with their locations.
func (r *rig) batch(records ...Record) []Record {
	r.t.Helper()
	for {
		need, err := r.Append(records)
		if !errors.Is(err, ErrNoRoom) {
			must(r.t, err)
			return records
		}
		must(r.t, r.MakeRoom(r.t.Context(), need))
	}
}

func (r *rig) put(body string) Record { return r.batch(message(body))[0] }

func (r *rig) putMany(n int) (records []Record) {
	for i := range n {
		records = append(records, r.put(fmt.Sprint("message ", i)))
	}
	return records
}

func (r *rig) sync()        { must(r.t, r.Sync(r.t.Context(), r.Written())) }
func (r *rig) roll()        { must(r.t, r.Roll(r.t.Context(), testStamp)) }
func (r *rig) image() image { return r.disk.Files() }

// rewrite packs all the sealed segments into one, with only some of their records.
func (r *rig) rewrite(kept []Record) error {
	sealed, err := r.log.Segments(r.ActiveBase())
	must(r.t, err)
	var lifetimes Lifetimes
	lifetimes.Add(Lifetime{From: Moment{Length: 41, At: 1}, To: Moment{Length: 109, At: 2}, Earliest: 1, Latest: 3})
	_, err = r.log.Rewrite(Rewrite{
		Base: sealed[0].Base, End: sealed[len(sealed)-1].Next, Sources: sealed, Lifetimes: &lifetimes,
		Keep: func(record *Record) (bool, error) {
			return slices.ContainsFunc(kept, func(k Record) bool { return k.Position == record.Position }), nil
		},
		Barrier: func() (Position, Stamp, error) { return r.Durable(), testStamp, nil },
	})
	return errors.Join(err, r.log.RemoveObsolete())
}

// vouch syncs the log and its durable mark.
func (r *rig) vouch() {
	r.sync()
	must(r.t, r.SyncDurableMark())
}

// withoutMark returns the image without its durable mark, where only the segments say what was durable.
func (im image) withoutMark() image {
	c := im.clone()
	delete(c, testDir+"/"+DurableName)
	return c
}
