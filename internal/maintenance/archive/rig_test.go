package archive_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/maintenance/archive"
	"github.com/braidlog/braid/internal/testkit/buckettest"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/settings"
)

const (
	keep = 48 * time.Hour
	dir  = "/store"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, and want %v", err, want)
	}
}

// A world is a bucket, and the time. Nothing in it runs unless a test calls it.
type world struct {
	t        *testing.T
	elapsed  atomic.Int64
	bucket   *buckettest.Memory
	identity *age.X25519Identity // nil unless the backup is encrypted

	mu     sync.Mutex
	random *rand.Rand
	bodies int
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	w.bucket = buckettest.NewMemory(w.now)
	return w
}

func (w *world) now() time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(w.elapsed.Load()))
}

func (w *world) pass(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) uint64() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.Uint64()
}

func (w *world) intN(n int) int { return int(w.uint64() % uint64(n)) }

// A machine is a disk with a store, and the backup of that.
type machine struct {
	*world
	*braid.Store
	disk   *simfs.Disk
	config engine.Config
	writer *archive.Writer
	opened sync.Map      // see trackingFS
	slack  int64         // the writer's SlackBytes
	pace   time.Duration // between two messages
}

func (w *world) emptyMachine() *machine {
	m := &machine{world: w, disk: simfs.New(1, 512), config: engine.Defaults(dir), pace: 2 * time.Second}
	m.config.FS = m.disk
	m.config.Now = w.now
	m.config.Uptime = func() time.Duration { return time.Duration(w.elapsed.Load()) }
	m.config.Random = w.uint64
	m.config.CacheBytes = 0
	m.config.ReserveBytes = 0
	m.config.BuiltIn = map[settings.ID]settings.Value{settings.SegmentBytes: 4000}
	w.t.Cleanup(m.stop)
	return m
}

// newMachine returns one with a new store, of which the bucket has a base.
func (w *world) newMachine() *machine {
	m := w.emptyMachine()
	m.open()
	m.send()
	return m
}

func (m *machine) open() {
	m.t.Helper()
	e, err := engine.Open(m.config)
	check(m.t, err)
	m.Store = new(braid.Store)
	engine.Bind(m.Store, e)
}

func (m *machine) closeStore() {
	if m.Store != nil {
		check(m.t, m.Close())
		m.Store = nil
	}
}

func (m *machine) reopen() {
	m.closeStore()
	m.open()
}

func (m *machine) stopWriter() {
	if m.writer != nil {
		m.writer.Close()
		m.writer = nil
	}
}

func (m *machine) stop() {
	m.stopWriter()
	m.closeStore()
}

// copy returns a machine with a copy of the disk, whose store is open.
func (m *machine) copy() *machine {
	other := m.emptyMachine()
	other.disk = m.disk.Kill()
	other.config.FS = other.disk
	other.open()
	return other
}

func (m *machine) writerConfig() archive.Config {
	c := archive.Config{Store: m.config, Bucket: m.bucket, Keep: keep, ChunkBytes: 3000, PieceBytes: 1500, SlackBytes: m.slack}
	c.Store.FS = trackingFS{m.config.FS, &m.opened}
	if id := m.identity; id != nil {
		c.Recipients = []string{id.Recipient().String()}
		c.Encrypt = func(dst io.Writer) (io.WriteCloser, error) { return age.Encrypt(dst, id.Recipient()) }
	}
	return c
}

func (m *machine) newWriter(c archive.Config) *archive.Writer {
	w, err := archive.NewWriter(c)
	check(m.t, err)
	m.t.Cleanup(w.Close)
	return w
}

// backup returns the machine's writer, which it starts if there is none.
func (m *machine) backup() *archive.Writer {
	if m.writer == nil {
		m.writer = m.newWriter(m.writerConfig())
	}
	return m.writer
}

// send does all but the upkeep.
func (m *machine) send() {
	m.t.Helper()
	check(m.t, m.backup().SendChunks(m.t.Context()))
	check(m.t, m.backup().SendBase(m.t.Context()))
}

func (m *machine) sendAll() {
	m.t.Helper()
	check(m.t, m.backup().SendAll(m.t.Context()))
}

// put appends so many messages, each with a body of its own.
func (m *machine) put(topic string, messages int) {
	m.t.Helper()
	for range messages {
		m.pass(m.pace)
		m.bodies++
		body := fmt.Appendf(nil, "%s-body-%d-%s", topic, m.bodies, strings.Repeat("x", m.intN(100)))
		_, err := m.Queue(topic, fmt.Sprint("queue-", m.intN(3))).Append(m.t.Context(), braid.Message{Body: body})
		check(m.t, err)
	}
}

// putAndSend sends each message by itself, and returns the moment after the last.
func (m *machine) putAndSend(topic string, messages int) moment {
	m.t.Helper()
	for range messages {
		m.put(topic, 1)
		m.send()
	}
	return m.moment()
}

func (m *machine) erase(topic string) {
	m.t.Helper()
	m.pass(2 * time.Second)
	check(m.t, m.DeleteTopic(m.t.Context(), topic))
	check(m.t, m.Erase(m.t.Context()))
}

func (m *machine) compact() {
	m.t.Helper()
	m.pass(2 * time.Second)
	check(m.t, m.Compact(m.t.Context(), ""))
}

// sort does the background's sorting and merging, and calls afterEach after each step.
func (m *machine) sort(afterEach func()) {
	c, err := engine.Of(m.Store).Cleaner(m.t.Context())
	check(m.t, err)
	defer c.Unthrottle()()
	for outcome := cleaner.SortMore; outcome == cleaner.SortMore; {
		outcome, err = c.Sort(m.t.Context())
		check(m.t, err)
		afterEach()
	}
}

// A moment is a time, with all the messages that a store had then.
type moment struct {
	at       time.Time
	messages string
}

// moment returns the present, a second after the last write.
func (m *machine) moment() moment {
	m.t.Helper()
	var text strings.Builder
	for q, err := range m.Queues(m.t.Context(), "") {
		check(m.t, err)
		for r, err := range m.Queue(q.Topic, q.Queue).Read(m.t.Context(), braid.Start) {
			check(m.t, err)
			fmt.Fprintln(&text, q.Topic, q.Queue, r.Offset, r.StoredAt.UnixNano(), string(r.Body))
		}
	}
	return moment{m.now().Add(time.Second), text.String()}
}

func (w *world) source() archive.Source {
	s := archive.Source{Bucket: w.bucket}
	if id := w.identity; id != nil {
		s.Decrypt = func(src io.Reader) (io.Reader, error) { return age.Decrypt(src, id) }
	}
	return s
}

// restore returns a new machine, whose store is open. A zero time stands for the newest state.
func (w *world) restore(history string, until time.Time) (*machine, error) {
	w.t.Helper()
	stamp := commitlog.Never
	if !until.IsZero() {
		stamp = commitlog.StampOf(until)
	}
	m := w.emptyMachine()
	if _, err := w.source().Restore(w.t.Context(), m.config, history, stamp); err != nil {
		return nil, err
	}
	m.open()
	return m, nil
}

// tryMoment fails the test if a restore succeeds and is not the moment.
func (w *world) tryMoment(history string, want moment) error {
	w.t.Helper()
	m, err := w.restore(history, want.at)
	if err != nil {
		return err
	}
	defer m.stop()
	if got := m.moment().messages; got != want.messages {
		w.t.Fatalf("a restore to %v has\n%s\nand not\n%s\nfrom\n%s", want.at, got, want.messages, strings.Join(w.keys(""), "\n"))
	}
	return nil
}

func (w *world) wantMoments(moments ...moment) {
	w.t.Helper()
	for _, want := range moments {
		if err := w.tryMoment("", want); err != nil {
			w.t.Fatalf("a restore to %v: %v\nfrom\n%s", want.at, err, strings.Join(w.keys(""), "\n"))
		}
	}
}

// wantCurrent checks that the bucket is whole, and that its newest state is the machine's.
func (m *machine) wantCurrent() {
	m.t.Helper()
	m.wantMoments(moment{messages: m.moment().messages})
	m.wantWhole()
}

func (w *world) wantWhole() {
	w.t.Helper()
	if _, err := w.source().Verify(w.t.Context(), nil); err != nil {
		w.t.Fatalf("%v\nin\n%s", err, strings.Join(w.keys(""), "\n"))
	}
}

func (w *world) spans() []archive.Span {
	spans, err := w.source().List(w.t.Context())
	check(w.t, err)
	return spans
}

// keys returns those with a prefix, in order.
func (w *world) keys(prefix string) []string {
	keys := slices.Sorted(maps.Keys(w.bucket.Objects()))
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

// bases counts the complete ones.
func (w *world) bases() int {
	return len(slices.DeleteFunc(w.keys("base/"), func(key string) bool { return !strings.HasSuffix(key, ".complete") }))
}

// holds reports whether any key or object has a text in it.
func (w *world) holds(text string) bool {
	for key, body := range w.bucket.Objects() {
		if strings.Contains(key, text) || bytes.Contains(body, []byte(text)) {
			return true
		}
	}
	return false
}

func (w *world) goDown() {
	w.bucket.SetFault(func(buckettest.Request) buckettest.Fault { return buckettest.Refused })
}

func (w *world) comeUp() { w.bucket.SetFault(nil) }

// removedButOpen counts the files that take space only because a writer has them open.
func (m *machine) removedButOpen() (count int) {
	files := m.disk.Files()
	m.opened.Range(func(_, path any) bool {
		if _, named := files[path.(string)]; !named {
			count++
		}
		return true
	})
	return count
}

// A trackingFS has the path of each file that it has opened, until that is closed.
type trackingFS struct {
	vfs.FS
	opened *sync.Map
}

type trackedFile struct {
	vfs.File
	opened *sync.Map
}

func (fs trackingFS) Open(path string, access vfs.Access) (vfs.File, error) {
	file, err := fs.FS.Open(path, access)
	if err != nil {
		return nil, err
	}
	tracked := &trackedFile{file, fs.opened}
	fs.opened.Store(tracked, path)
	return tracked, nil
}

func (f *trackedFile) Close() error {
	f.opened.Delete(f)
	return f.File.Close()
}
