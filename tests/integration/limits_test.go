package integration_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/effort"
)

const (
	maxNameBytes     = 255
	maxKeyBytes      = 32 * kib
	maxListItems     = 65_535
	maxMessageBytes  = 16 * mib
	maxBatchBytes    = 64 * mib
	maxBatchMessages = 1 << 20
)

// wantRefusal checks that err is ErrInvalid, and ErrTooLarge only if that is wanted.
func wantRefusal(t *testing.T, what string, err, want error) {
	t.Helper()
	wantError(t, what, err, braid.ErrInvalid)
	if errors.Is(err, braid.ErrTooLarge) != errors.Is(want, braid.ErrTooLarge) {
		t.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

func TestBadNames(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	s.wantNoWrite(func() {
		for name, want := range map[string]error{
			"":                                  braid.ErrInvalid,
			"a\x00b":                            braid.ErrInvalid,
			"line\n":                            braid.ErrInvalid,
			"\x7f":                              braid.ErrInvalid,
			"\u0085":                            braid.ErrInvalid,
			"\xff":                              braid.ErrInvalid,
			"世"[:2]:                             braid.ErrInvalid,
			strings.Repeat("x", maxNameBytes+1): braid.ErrTooLarge,
			strings.Repeat("é", 128):            braid.ErrTooLarge,
		} {
			calls := slices.Concat(queueCalls(s.Queue(name, "q")), queueCalls(s.Queue("t", name)),
				queueDeletions(s.Queue(name, "q")), queueDeletions(s.Queue("t", name)), topicDeletions(s.Store, name),
				cursorCalls(s.Queue("t", "q").Cursor(name)), scopeCalls(s.Topic(name)), transactionCalls(s.Store, func() string { return name }))
			if name != "" { // which stands for the whole store in some of these
				calls = append(calls, topicCalls(s.Store, name)...)
			}
			for _, c := range calls {
				wantRefusal(t, c.name+" with "+name, c.do(t.Context()), want)
			}
			wantRefusal(t, "Batch.Append with topic "+name, new(braid.Batch).Append(name, "q", text("x")), want)
			wantRefusal(t, "Batch.Append with queue "+name, new(braid.Batch).Append("t", name, text("x")), want)
		}
		_, err := collect(s.Lookup(t.Context(), "", []byte("k")))
		wantRefusal(t, "Lookup with no topic", err, braid.ErrInvalid)
		_, err = s.Latest(t.Context(), "", []byte("k"))
		wantRefusal(t, "Latest with no topic", err, braid.ErrInvalid)
	})
}

func TestNamesAreData(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	s := openStore(t, filepath.Join(parent, "store"), async)
	names := []string{
		"../escaped", "..", ".", "/", "a/b", `a\b`, "commitlog", "CON", " ", "*", "%00", "a=b", "a", "A",
		"\u00e9", "e\u0301", "\ufffd", strings.Repeat("x", maxNameBytes), strings.Repeat("世", maxNameBytes/3),
	}
	want := map[string]braid.Record{}
	for _, name := range names {
		s.configure(name, "index.interval.bytes", "7")
		want[name] = s.put(name, name, keyed("k", name))
	}

	s.inEveryState(func(t *testing.T, s *braid.Store) {
		var infos []braid.QueueInfo
		for _, name := range slices.Sorted(maps.Keys(want)) {
			r := want[name]
			wantRecords(t, "Read", readAll(t, s.Queue(name, name)), []braid.Record{r})
			wantRecords(t, "Lookup", must(collect(s.Lookup(t.Context(), name, r.Key)))(t), []braid.Record{r})
			wantEqual(t, "Get", must(s.Get(t.Context(), r.ID()))(t), r)
			wantSetting(t, s, name, "index.interval.bytes", "7", braid.SourceTopic)
			infos = append(infos, braid.QueueInfo{Topic: name, Queue: name, Next: 1, Messages: 1, LastTime: r.Time})
		}
		wantEqual(t, "Queues", must(collect(s.Queues(t.Context(), "")))(t), infos)
	})

	check(t, s.Close())
	wantEqual(t, "entries beside the store and with it", len(must(os.ReadDir(parent))(t)), 1)
	for path := range survey(t, s.dir) {
		if strings.Contains(path, "escaped") || strings.Contains(path, "xxx") {
			t.Errorf("a name became the path %s", path)
		}
	}
}

func TestMessageLimits(t *testing.T) {
	t.Parallel()
	big := noise(1, maxMessageBytes+1)
	// Each case makes a message that is so far past one limit.
	cases := map[string]struct {
		message func(excess int) braid.Message
		want    error
	}{
		"key": {func(n int) braid.Message { return braid.Message{Key: big[:maxKeyBytes+n]} }, braid.ErrTooLarge},
		"lookup key": {func(n int) braid.Message {
			return braid.Message{LookupKeys: [][]byte{{1}, big[:maxKeyBytes+n]}}
		}, braid.ErrTooLarge},
		"tag": {func(n int) braid.Message { return braid.Message{Tag: strings.Repeat("x", maxNameBytes+n)} }, braid.ErrTooLarge},
		"lookup keys": {func(n int) braid.Message {
			return braid.Message{LookupKeys: slices.Repeat([][]byte{{1}}, maxListItems+n)}
		}, braid.ErrTooLarge},
		"headers": {func(n int) braid.Message { return braid.Message{Headers: make([]braid.Header, maxListItems+n)} }, braid.ErrTooLarge},
		"body":    {func(n int) braid.Message { return braid.Message{Body: big[:maxMessageBytes+n]} }, braid.ErrTooLarge},
		// Lengths take no part in the limit but do take room in the record, and here they take most.
		"all fields together": {func(n int) braid.Message {
			header := braid.Header{Key: "h", Value: big[:127]}
			return braid.Message{
				Key: big[:100], Tag: "tag", Time: noon,
				LookupKeys: slices.Repeat([][]byte{big[:128]}, maxListItems),
				Headers:    slices.Repeat([]braid.Header{header}, maxListItems),
				Body:       big[:maxMessageBytes-100-3-256*maxListItems+n],
			}
		}, braid.ErrTooLarge},
		"earliest time": {func(n int) braid.Message {
			return braid.Message{Time: firstInstant.Add(-time.Duration(n)).In(time.FixedZone("", 3600))}
		}, braid.ErrInvalid},
		"latest time":    {func(n int) braid.Message { return braid.Message{Time: lastInstant.Add(time.Duration(n))} }, braid.ErrInvalid},
		"UTF-8 in a tag": {func(n int) braid.Message { return braid.Message{Tag: "世"[:3-n]} }, braid.ErrInvalid},
		"UTF-8 in a header name": {func(n int) braid.Message {
			return braid.Message{Headers: []braid.Header{{Key: "世"[:3-n]}}}
		}, braid.ErrInvalid},
	}
	s, longest := newStore(t, async), strings.Repeat("n", maxNameBytes)
	s.wantNoWrite(func() {
		for name, c := range cases {
			_, err := s.Queue(longest, longest).Append(t.Context(), c.message(1))
			wantRefusal(t, "Append: "+name, err, c.want)
			wantRefusal(t, "Batch.Append: "+name, new(braid.Batch).Append("t", "q", c.message(1)), c.want)
		}
	})

	var want []braid.Record
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		want = append(want, s.put(longest, longest, cases[name].message(0)))
	}
	wantEqual(t, "the first offset", want[0].Offset, 0)
	s.reopenFromLog()
	wantRecords(t, "messages at the limits", readAll(t, s.Queue(longest, longest)), want)
}

func TestKeyLimitInQueries(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	key := noise(1, maxKeyBytes+1)
	r := s.put("t", "q", braid.Message{Key: key[:maxKeyBytes], Body: []byte("x")})
	wantRecords(t, "Lookup", must(collect(s.Lookup(ctx, "t", r.Key)))(t), []braid.Record{r})
	wantEqual(t, "Latest", must(s.Latest(ctx, "t", r.Key, key[:maxKeyBytes-1]))(t), []*braid.Record{&r, nil})

	_, err := collect(s.Lookup(ctx, "t", key))
	wantRefusal(t, "Lookup", err, braid.ErrTooLarge)
	_, err = s.Latest(ctx, "t", r.Key, key)
	wantRefusal(t, "Latest", err, braid.ErrTooLarge)
}

func TestBatchByteLimit(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	m := braid.Message{Body: noise(1, maxMessageBytes)}
	var b braid.Batch
	for range maxBatchBytes / maxMessageBytes {
		check(t, b.Append("t", "q", m))
	}
	var want []braid.Record
	for _, receipt := range must(s.Write(t.Context(), &b))(t) {
		want = append(want, recordOf(m, receipt))
	}

	wantRefusal(t, "one byte more", b.Append("t", "q", text("x")), braid.ErrTooLarge)
	s.wantNoWrite(func() {
		_, err := s.Write(t.Context(), &b)
		wantRefusal(t, "Write", err, braid.ErrTooLarge)
	})
	wantRecords(t, "the largest batch", readAll(t, s.Queue("t", "q")), want)

	b.Reset()
	check(t, b.Append("t", "q", m))
}

func TestBatchMessageLimit(t *testing.T) {
	t.Parallel()
	effort.NeedFull(t, "it writes a million messages")
	s := newStore(t, async)
	var b braid.Batch
	for range maxBatchMessages {
		if err := b.Append("t", "q", braid.Message{}); err != nil {
			t.Fatal(err)
		}
	}
	last := must(s.Write(t.Context(), &b))(t)[maxBatchMessages-1]
	wantEqual(t, "the last offset", last.Offset, maxBatchMessages-1)

	wantRefusal(t, "one message more", b.Append("t", "q", braid.Message{}), braid.ErrTooLarge)
	s.wantNoWrite(func() {
		_, err := s.Write(t.Context(), &b)
		wantRefusal(t, "Write", err, braid.ErrTooLarge)
	})
	page := must(s.Queue("t", "q").Before(t.Context(), braid.End, 1))(t)
	wantRecords(t, "the last page", page, []braid.Record{recordOf(braid.Message{}, last)})
}
