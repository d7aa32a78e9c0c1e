package viewset_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/internal/view/viewtest"
)

var keyed = view.KeyedHash(viewtest.ID)

// A chat is messages of about 140 bytes, a thousand a second, in conversations of which the one of rank r has the
// weight 1/(r + 100).
type chat struct {
	random   *rand.Rand
	names    []commitlog.QueueName
	next     []commitlog.Offset
	position commitlog.Position
	count    uint64
	skewed   bool
	key      [16]byte
}

func newChat(queues int, skewed bool) *chat {
	c := &chat{random: rand.New(rand.NewPCG(1, 2)), next: make([]commitlog.Offset, queues), skewed: skewed}
	c.position = commitlog.Origin
	for range queues {
		c.names = append(c.names, commitlog.JoinName("chat", fmt.Sprintf("%016x", c.random.Uint64())))
	}
	return c
}

func (c *chat) keyOf(message uint64) []byte {
	binary.LittleEndian.PutUint64(c.key[:], message)
	return c.key[:]
}

func (c *chat) timeOf(message uint64) commitlog.Time {
	return commitlog.Stamp(1.8e18 + message*1_000_003).Time()
}

func (c *chat) send(set *viewset.Set, messages int) {
	records := make([]commitlog.Record, 1)
	for range messages {
		queue := c.random.IntN(len(c.names))
		if c.skewed {
			queue = int(100*math.Pow(float64(len(c.names)+100)/100, c.random.Float64())) - 100
		}
		records[0] = commitlog.Record{
			Location: commitlog.Location{Position: c.position, Size: 82 + uint32(58*c.random.ExpFloat64())},
			Kind:     commitlog.KindMessage, Queue: c.names[queue], Offset: c.next[queue], Time: c.timeOf(c.count),
			Key: c.keyOf(c.count), KeyIsDedupeKey: true, Tag: "sender",
		}
		set.Apply(records)
		c.next[queue]++
		c.position = records[0].End()
		c.count++
	}
}

// store sends messages, and leaves them in so many files of each index.
func (c *chat) store(t testing.TB, set *viewset.Set, messages, files int) {
	for range files {
		c.send(set, messages/files)
		set.Freeze()
		must(t, set.Flush(nil))
	}
	set.InFiles = c.position
}

func mergeAll(t testing.TB, set *viewset.Set) {
	_, err := set.Merge(t.Context(), view.Merging{All: true, MaxBytes: math.MaxInt64})
	must(t, err)
}

func TestChatMessageTakesFewBytesInTheIndexes(t *testing.T) {
	const messages, mostBytes = 600_000, 29
	set := viewset.NewMaker(viewtest.Env(simfs.New(1, 1<<20), keyed), nil).Empty()
	defer set.Close()
	newChat(100_000, true).store(t, set, messages, 3)
	mergeAll(t, set)
	var total float64
	for _, v := range []view.View{set.Queues.Lifecycle(), set.Times.Lifecycle(), set.Keys.Lifecycle()} {
		bytes := float64(viewset.FileBytes(v)) / messages
		t.Logf("%s: %.2f bytes a message", v.Directory().Name(), bytes)
		total += bytes
	}
	if total > mostBytes {
		t.Errorf("a message takes %.2f bytes, want at most %d", total, mostBytes)
	}
}

func TestMergedFilesKeepToSegmentBytes(t *testing.T) {
	const segmentBytes = 1 << 20
	builtIn := map[settings.ID]settings.Value{settings.SegmentBytes: segmentBytes}
	set := viewset.NewMaker(viewtest.Env(simfs.New(1, 1<<20), keyed), builtIn).Empty()
	defer set.Close()
	newChat(100, true).store(t, set, 200_000, 10)
	mergeAll(t, set)
	for _, v := range set.Describe(viewtest.ID).Views {
		for _, f := range v.Files {
			if f.Bytes > segmentBytes || len(v.Files) > 3 {
				t.Errorf("one of the %d files of %s has %d bytes", len(v.Files), v.Name, f.Bytes)
			}
		}
	}
}

func TestColdQueriesReadFewPages(t *testing.T) {
	const files = 3
	disk := simfs.New(1, 1<<20)
	m, c := viewset.NewMaker(viewtest.Env(disk, keyed), nil), newChat(20_000, true)
	set := m.Empty()
	c.store(t, set, 120_000, files)
	saved := set.Describe(viewtest.ID)
	set.Close()

	var pages int64
	disk.Reading = func(r simfs.Read) { pages += r.Length / vfs.PageBytes }
	for what, query := range map[string]struct {
		run       func(*viewset.Set) error
		mostPages int64
	}{
		// Each file's filter, and the checksum of that.
		"an absent key": {func(s *viewset.Set) error {
			q := indexfile.Query{Queue: "chat\x00", Key: []byte("absent"), Below: consumequeue.Unbounded}
			_, err := s.Keys.Find(&q, make([]indexfile.Hit, 0, 1))
			return err
		}, 2 * files},
		"a new queue": {func(s *viewset.Set) error { return s.LoadQueue("chat\x00new") }, 2 * files},
		// The filter, the slot, the row, the entries, and their checksums.
		"a busy queue's newest page": {func(s *viewset.Set) error {
			q := viewset.Everything(c.names[0], consumequeue.Unbounded)
			q.Backward = true
			_, err := s.Queues.Find(&q, make([]consumequeue.Entry, 0, 20))
			return err
		}, 6},
		"a next offset that is not resident": {func(s *viewset.Set) error {
			if _, err := s.Assign(c.names[1]); !errors.Is(err, view.ErrNotResident) {
				return fmt.Errorf("Assign has failed with %w", err)
			}
			return nil
		}, 0},
	} {
		disk.Evict()
		cold, err := m.At(saved)
		must(t, err)
		pages = 0
		must(t, query.run(cold))
		cold.Close()
		if pages > query.mostPages || pages == 0 && query.mostPages > 0 {
			t.Errorf("%s: %d pages are read, want at most %d", what, pages, query.mostPages)
		}
	}
}

func TestColdFileInSteadyUseLoadsItsSlotsInFewReads(t *testing.T) {
	const queries = 300
	disk := simfs.New(1, 1<<20)
	m, c := viewset.NewMaker(viewtest.Env(disk, keyed), nil), newChat(100_000, false)
	set := m.Empty()
	c.store(t, set, 200_000, 1)
	saved := set.Describe(viewtest.ID)
	set.Close()
	disk.Evict()
	set, err := m.At(saved)
	must(t, err)
	defer set.Close()
	reads := 0
	disk.Reading = func(simfs.Read) { reads++ }
	for _, name := range c.names[:queries] {
		must(t, set.LoadQueue(name))
	}
	if reads > queries {
		t.Errorf("%d queries take %d reads", queries, reads)
	}
}

func TestNewQueueAllocatesNothingOfItsOwn(t *testing.T) {
	const queues = 50_000
	c := newChat(queues, false)
	allocations := testing.AllocsPerRun(1, func() {
		set := viewset.NewMaker(view.Env{Hash: keyed}, nil).Empty()
		c.send(set, queues)
	})
	if allocations > queues/20 {
		t.Errorf("%d messages, most in new queues, allocate %.0f times", queues, allocations)
	}
}

// A replay lends its strings, and then reads the next record over them.
func TestViewsKeepNoStringOfARecord(t *testing.T) {
	disk := viewtest.NewDisk()
	want, _ := goldenStore(t)
	set := maker(disk, viewtest.Constant).Empty()
	defer set.Close()
	for _, r := range goldenRecords() {
		if r.Queue.Internal() {
			continue
		}
		lent := []byte(string(r.Queue) + r.Tag)
		text := unsafe.String(&lent[0], len(lent))
		r.Tag = text[len(r.Queue):]
		r.Queue = commitlog.QueueName(text[:len(r.Queue)])
		set.Apply(view.One(&r))
		copy(lent, strings.Repeat("?", len(lent)))
	}
	if got := set.Settings.For(goldenQueue, settings.IndexIntervalBytes); got != 64 {
		t.Errorf("the topic's interval is %d, want 64", got)
	}
	set.Freeze()
	must(t, set.Flush(nil))
	for path, file := range disk.Files() {
		if !slices.Equal(viewtest.Contents(file), viewtest.Contents(want.Files()[path])) {
			t.Errorf("%s differs", path)
		}
	}
}

func realSet(b *testing.B) *viewset.Set {
	env := view.Env{FS: vfs.OS{}, Dir: b.TempDir(), Hash: keyed, Random: rand.Uint64, Logger: slog.Default()}
	set := viewset.NewMaker(env, nil).Empty()
	b.Cleanup(set.Close)
	return set
}

// BenchmarkApply includes the checkpoints and the merges.
func BenchmarkApply(b *testing.B) {
	const checkpointMessages = 230_000
	for _, queues := range []int{8, 1_000_000} {
		b.Run(fmt.Sprint(queues, " queues"), func(b *testing.B) {
			set, c := realSet(b), newChat(queues, false)
			b.ResetTimer()
			for left := b.N; left > 0; left -= checkpointMessages {
				c.store(b, set, min(left, checkpointMessages), 1)
				_, err := set.Merge(b.Context(), view.Merging{MaxBytes: math.MaxInt64})
				must(b, err)
			}
		})
	}
}

func BenchmarkQueries(b *testing.B) {
	const messages = 1_000_000
	few, many := newChat(8, false), newChat(messages/20, false)
	inFew, inMany := realSet(b), realSet(b)
	few.store(b, inFew, messages, 1)
	many.store(b, inMany, messages, 1)
	entries, hits := make([]consumequeue.Entry, 0, 20), make([]indexfile.Hit, 0, 8)
	b.Run("newest 20", func(b *testing.B) {
		for b.Loop() {
			q := viewset.Everything(many.names[many.random.IntN(len(many.names))], many.position)
			q.Backward = true
			_, _, err := inMany.FindLive(q, entries)
			check(b, err)
		}
	})
	b.Run("seek", func(b *testing.B) {
		for b.Loop() {
			name := few.names[few.random.IntN(len(few.names))]
			span, _, err := inFew.Times.Find(name, few.timeOf(few.random.Uint64N(messages)), 0)
			check(b, err)
			q := viewset.Everything(name, few.position)
			q.From = span.First
			_, _, err = inFew.FindLive(q, entries)
			check(b, err)
		}
	})
	for name, first := range map[string]uint64{"key": 0, "absent key": messages} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				q := indexfile.Query{Queue: "chat\x00", Key: few.keyOf(first + few.random.Uint64N(messages)), Below: few.position}
				_, err := inFew.Keys.Find(&q, hits)
				check(b, err)
			}
		})
	}
}

// check is must without the cost of marking a helper.
func check(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}
