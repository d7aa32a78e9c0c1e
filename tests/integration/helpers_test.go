package integration_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var (
	durable  = braid.Options{}
	async    = braid.Options{Async: true}
	readOnly = braid.Options{ReadOnly: true}

	noon = time.Date(2026, 8, 1, 12, 0, 0, 0, time.UTC)
)

// must takes the results of a call, and fails the test on its error: must(q.Info(ctx))(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks that err matches target, and that its text has each of the mentions.
func wantError(t *testing.T, what string, err, target error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("%s: got error %v, want %v", what, err, target)
		return
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%s: error %q does not mention %q", what, err, text)
		}
	}
}

// wantEqual compares deeply, so a nil slice differs from an empty one.
func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// wantRecords reports the first difference between two lists.
func wantRecords(t *testing.T, what string, got, want []braid.Record) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("%s: record %d:\n got %s\nwant %s", what, i, describe(got[i]), describe(want[i]))
			return
		}
	}
	if len(got) != len(want) {
		t.Errorf("%s: got %d records, want %d", what, len(got), len(want))
	}
}

func describe(r braid.Record) string {
	brief := func(b []byte) string {
		if b == nil {
			return "nil"
		}
		return fmt.Sprintf("%.40q(%d)", b, len(b))
	}
	return fmt.Sprintf("%q/%q #%d key=%s body=%s tag=%q lookup=%.20q headers=%.20q time=%v stored=%v",
		r.Topic, r.Queue, r.Offset, brief(r.Key), brief(r.Body), r.Tag,
		r.LookupKeys[:min(len(r.LookupKeys), 5)], r.Headers[:min(len(r.Headers), 5)], r.Time, r.StoredAt)
}

// collect returns what an iterator yields, and its error. It adds to that error if the iterator
// breaks its contract of yielding an error once, last, and with a zero value.
func collect[T any](seq iter.Seq2[T, error]) (values []T, failure error) {
	for value, err := range seq {
		switch {
		case failure != nil:
			return values, errors.New("the iterator went on after the error: " + failure.Error())
		case err == nil:
			values = append(values, value)
		case !reflect.ValueOf(value).IsZero():
			return values, errors.New("the iterator gave a value with the error: " + err.Error())
		default:
			failure = err
		}
	}
	return values, failure
}

// scanned presents Scan as an iterator over copies.
func scanned(ctx context.Context, q *braid.Queue, from braid.Offset, filters ...braid.Filter) iter.Seq2[braid.Record, error] {
	return func(yield func(braid.Record, error) bool) {
		err := q.Scan(ctx, from, func(r *braid.Record) bool {
			kept := *r
			kept.Message = cloneMessage(r.Message)
			return yield(kept, nil)
		}, filters...)
		if err != nil {
			yield(braid.Record{}, err)
		}
	}
}

func cloneMessage(m braid.Message) braid.Message {
	m.Key, m.Body = slices.Clone(m.Key), slices.Clone(m.Body)
	m.LookupKeys, m.Headers = slices.Clone(m.LookupKeys), slices.Clone(m.Headers)
	for i := range m.LookupKeys {
		m.LookupKeys[i] = slices.Clone(m.LookupKeys[i])
	}
	for i := range m.Headers {
		m.Headers[i].Value = slices.Clone(m.Headers[i].Value)
	}
	return m
}

// recordOf returns what a message should read back as. The two share their bytes.
func recordOf(m braid.Message, r braid.Receipt) braid.Record {
	if m.Time.IsZero() && m.Time.Location() == time.UTC {
		m.Time = r.StoredAt
	}
	m.Time = m.Time.UTC()
	return braid.Record{Message: m, Topic: r.Topic, Queue: r.Queue, Offset: r.Offset, StoredAt: r.StoredAt}
}

// where returns the records that pass a test.
func where(records []braid.Record, pass func(braid.Record) bool) []braid.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r braid.Record) bool { return !pass(r) })
}

func reversed(records []braid.Record) []braid.Record {
	records = slices.Clone(records)
	slices.Reverse(records)
	return records
}

func text(body string) braid.Message { return braid.Message{Body: []byte(body)} }

func keyed(key, body string) braid.Message {
	return braid.Message{Key: []byte(key), Body: []byte(body)}
}

// numbered returns n messages that all have the key "k", and their number for a body.
func numbered(n int) []braid.Message {
	messages := make([]braid.Message, n)
	for i := range messages {
		messages[i] = keyed("k", strconv.Itoa(i))
	}
	return messages
}

// noise returns n bytes that depend only on the seed.
func noise(seed, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b) // never fails
	return b
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, seed)) }

// A testStore is a store that is closed when its test ends, and fails the test on any error in its
// own methods. Those are for the test's goroutine alone.
type testStore struct {
	*braid.Store
	t    *testing.T
	dir  string
	opts braid.Options
}

func newStore(t *testing.T, opts braid.Options) *testStore {
	t.Helper()
	return openStore(t, t.TempDir(), opts)
}

func openStore(t *testing.T, dir string, opts braid.Options) *testStore {
	t.Helper()
	s := &testStore{Store: must(braid.Open(dir, opts))(t), t: t, dir: dir, opts: opts}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return s
}

// lastingReader returns a read-only store that stays open while the store cleans. On Windows it would keep files from
// being removed, so there the store stands in for it.
func (s *testStore) lastingReader() *testStore {
	if runtime.GOOS == "windows" {
		return s
	}
	return openStore(s.t, s.dir, readOnly)
}

// reopen moves the views from memory to files, since Close takes a checkpoint. Queue handles from
// before it belong to the closed store.
func (s *testStore) reopen() {
	s.t.Helper()
	check(s.t, s.Close())
	s.Store = must(braid.Open(s.dir, s.opts))(s.t)
}

// reopenFromLog is reopen with everything deleted but the commit log.
func (s *testStore) reopenFromLog() {
	s.t.Helper()
	check(s.t, s.Close())
	for _, entry := range must(os.ReadDir(s.dir))(s.t) {
		if entry.Name() == "commitlog" {
			continue
		}
		// Windows keeps the view files that a reader has mapped. Without the checkpoint they count for nothing.
		if err := os.RemoveAll(filepath.Join(s.dir, entry.Name())); runtime.GOOS != "windows" || !entry.IsDir() {
			check(s.t, err)
		}
	}
	s.reopen()
}

// inEveryState runs the same checks wherever the answers can come from.
func (s *testStore) inEveryState(verify func(t *testing.T, s *braid.Store)) {
	run := func(state string, store *braid.Store) {
		s.t.Run(state, func(t *testing.T) { verify(t, store) })
	}
	run("live", s.Store)
	reader := openStore(s.t, s.dir, readOnly)
	run("read-only", reader.Store)
	check(s.t, reader.Close())
	s.reopen()
	run("reopened", s.Store)
	s.reopenFromLog()
	run("rebuilt", s.Store)
}

// put appends a message, and returns the record that it should read back as.
func (s *testStore) put(topic, queue string, m braid.Message) braid.Record {
	s.t.Helper()
	return recordOf(m, must(s.Queue(topic, queue).Append(s.t.Context(), m))(s.t))
}

// putBatch is put for many messages in one batch.
func (s *testStore) putBatch(topic, queue string, messages ...braid.Message) []braid.Record {
	s.t.Helper()
	var b braid.Batch
	for _, m := range messages {
		check(s.t, b.Append(topic, queue, m))
	}
	records := make([]braid.Record, len(messages))
	for i, receipt := range must(s.Write(s.t.Context(), &b))(s.t) {
		records[i] = recordOf(messages[i], receipt)
	}
	return records
}

func (s *testStore) configure(topic, name, value string) {
	s.t.Helper()
	check(s.t, s.Configure(s.t.Context(), topic, map[string]string{name: value}))
}

func (s *testStore) useSmallSegments() {
	s.t.Helper()
	s.configure("", "segment.bytes", strconv.Itoa(mib))
}

func (s *testStore) stats() braid.Stats {
	s.t.Helper()
	return must(s.Stats(s.t.Context()))(s.t)
}

// wantNoWrite checks that fn adds nothing to the log, and that the store takes a write afterwards.
// It reopens the store first, so that a needless timeline would show too.
func (s *testStore) wantNoWrite(fn func()) {
	s.t.Helper()
	s.reopen()
	before := s.stats().Written
	fn()
	wantEqual(s.t, "the end of the log", s.stats().Written, before)
	r := s.put("afterwards", "q", text("still usable"))
	wantEqual(s.t, "a later message", must(s.Get(s.t.Context(), r.ID()))(s.t), r)
}

func readAll(t *testing.T, q *braid.Queue) []braid.Record {
	t.Helper()
	return must(collect(q.Read(t.Context(), braid.Start)))(t)
}

// inBothModes runs a test for durable and for async writes, which reach the log in different ways.
func inBothModes(t *testing.T, test func(t *testing.T, opts braid.Options)) {
	t.Run("durable", func(t *testing.T) { test(t, durable) })
	t.Run("async", func(t *testing.T) { test(t, async) })
}

type fileState struct {
	Size     int64
	Modified int64
	IsDir    bool
}

// survey describes everything at and below a path, so that any write there shows as a difference.
func survey(t *testing.T, root string) map[string]fileState {
	t.Helper()
	states := map[string]fileState{}
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			states[strings.TrimPrefix(path, root)] = fileState{info.Size(), info.ModTime().UnixNano(), info.IsDir()}
		}
		return err
	}))
	return states
}

// diskUsage counts the files below a directory, and their lengths.
func diskUsage(t *testing.T, dir string) (files int, bytes int64) {
	t.Helper()
	for _, state := range survey(t, dir) {
		if !state.IsDir {
			files, bytes = files+1, bytes+state.Size
		}
	}
	return files, bytes
}
