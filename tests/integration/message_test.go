package integration_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

var (
	firstInstant = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC)
	lastInstant  = time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC)
)

// fullMessage returns a message with every field set, in bytes of its own.
func fullMessage(body string) braid.Message {
	return braid.Message{
		Key:        []byte("k"),
		Body:       []byte(body),
		LookupKeys: [][]byte{[]byte("order-7"), []byte("alice")},
		Tag:        "paid",
		Headers:    []braid.Header{{Key: "trace", Value: []byte("abc")}, {Key: "hops", Value: []byte("2")}},
		Time:       noon,
	}
}

func TestMessagesRoundTrip(t *testing.T) {
	t.Parallel()
	// Full messages stand between the others, so that a field left over from a neighbour shows.
	messages := []braid.Message{
		{},
		fullMessage("one"),
		{Key: []byte{}},
		{Body: []byte{}},
		{Key: []byte{}, Body: []byte{}},
		{Key: []byte("tombstone")},
		{Key: []byte{0, 0xff, 0, '\n', 0x80}, Body: make([]byte, 5000)},
		{Body: noise(1, 70_000), Tag: "标签\x00\n"},
		fullMessage("two"),
		{Headers: []braid.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "", Value: []byte{0}}}},
		{Headers: []braid.Header{{Key: "b", Value: []byte("1")}, {Key: "a"}, {Key: "b", Value: []byte("1")}, {Key: "b"}}},
		{LookupKeys: [][]byte{{}, {0}, []byte("twice"), []byte("twice")}},
		fullMessage("three"),
		{Time: firstInstant.In(time.FixedZone("", 3600))},
		{Time: firstInstant.Add(time.Nanosecond)},
		{Time: lastInstant},
		{Time: time.Unix(0, 0)},
		{Time: time.Unix(0, -1)},
		{Time: time.Date(2262, 4, 11, 23, 47, 16, 854_775_808, time.UTC)}, // one past int64 nanoseconds
		{Time: time.Date(2026, 8, 1, 5, 45, 0, 1, time.FixedZone("Kathmandu", 20700))},
		{},
	}
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		var want []braid.Record
		for _, m := range messages {
			want = append(want, s.put("t", "q", m))
		}
		want = append(want, s.putBatch("t", "q", messages...)...)

		s.inEveryState(func(t *testing.T, s *braid.Store) {
			ctx, q := t.Context(), s.Queue("t", "q")
			wantRecords(t, "Read", readAll(t, q), want)
			wantRecords(t, "Scan", must(collect(scanned(t.Context(), q, 0)))(t), want)
			wantRecords(t, "Follow", must(collect(q.Follow(ctx, 0, braid.Limit(len(want)))))(t), want)
			wantRecords(t, "After", must(q.After(ctx, braid.Start, len(want)))(t), want)
			wantRecords(t, "Before", must(q.Before(ctx, braid.End, len(want)))(t), want)
			for i, r := range want {
				wantEqual(t, "offset", r.Offset, braid.Offset(i))
				wantEqual(t, "Get", must(s.Get(ctx, r.ID()))(t), r)
			}
		})
	})
}

func TestEmptyListsReadBackAsNil(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.put("t", "q", fullMessage("before"))
	want := s.put("t", "q", braid.Message{LookupKeys: [][]byte{}, Headers: []braid.Header{}})
	want.LookupKeys, want.Headers = nil, nil
	wantEqual(t, "the record", readAll(t, s.Queue("t", "q"))[1], want)
}

func TestTimestampType(t *testing.T) {
	t.Parallel()
	const setting = "message.timestamp.type"
	s := newStore(t, async)
	var want []braid.Record
	expectOwnTime := func(topic string) {
		want = append(want, s.put(topic, "q", braid.Message{Time: firstInstant.Add(time.Hour)}))
	}
	expectStoredTime := func(topic string) {
		m := braid.Message{Time: firstInstant.Add(time.Hour)}
		for _, r := range append(s.putBatch(topic, "q", m, m), s.put(topic, "q", m)) {
			r.Time = r.StoredAt
			want = append(want, r)
		}
	}

	expectOwnTime("audit") // a later change must leave this one alone, in a rebuild too
	s.configure("audit", setting, "LogAppendTime")
	expectStoredTime("audit")
	expectOwnTime("audit2")

	s.configure("", setting, "LogAppendTime")
	s.configure("imports", setting, "CreateTime")
	s.reopen()
	expectStoredTime("new")
	expectOwnTime("imports")

	s.configure("", setting, "")
	expectOwnTime("new")
	expectStoredTime("audit")

	s.inEveryState(func(t *testing.T, s *braid.Store) {
		for _, r := range want {
			wantEqual(t, "Get", must(s.Get(t.Context(), r.ID()))(t), r)
		}
		wantOffsetAt(t, s.Queue("audit", "q"), firstInstant.Add(2*time.Hour), 1)
	})
}

func TestIDs(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	seen := map[braid.ID]bool{}
	for _, name := range [][2]string{{"a", "bc"}, {"ab", "c"}, {"a/b?c#d", "&e=%f +世界"}} {
		for range 200 { // past the offsets that fit in one byte
			receipt := must(s.Queue(name[0], name[1]).Append(t.Context(), text("x")))(t)
			id := receipt.ID()
			if seen[id] || url.QueryEscape(string(id)) != string(id) {
				t.Fatalf("ID %q is not unique, or not safe in a URL", id)
			}
			seen[id] = true
			wantEqual(t, "the record's ID", must(s.Get(t.Context(), id))(t).ID(), id)
		}
	}
}

func TestBadIDs(t *testing.T) {
	t.Parallel()
	s, other := newStore(t, async), newStore(t, async)
	id := s.put("t", "q", keyed("k", "ours")).ID()
	for _, c := range []struct {
		name string
		id   braid.ID
		want error
	}{
		{"not an ID", "hello, world", braid.ErrInvalid},
		{"a number", "17", braid.ErrInvalid},
		{"binary", braid.ID(noise(1, 40)), braid.ErrInvalid},
		{"very long", id + braid.ID(make([]byte, mib)), braid.ErrInvalid},
		{"padded", id + "=", braid.ErrInvalid},
		{"of the zero Record", braid.Record{}.ID(), braid.ErrInvalid},
		{"of a negative offset", braid.Receipt{Topic: "t", Queue: "q", Offset: braid.Start}.ID(), braid.ErrInvalid},
		{"another store's, at an offset that we have", other.put("t", "q", text("theirs")).ID(), braid.ErrNotFound},
		{"another store's, past our end", other.put("t", "q", text("theirs")).ID(), braid.ErrNotFound},
		{"another store's, in a queue that we lack", other.put("t", "r", text("theirs")).ID(), braid.ErrNotFound},
	} {
		r, err := s.Get(t.Context(), c.id)
		wantError(t, "Get: "+c.name, err, c.want)
		wantEqual(t, "Get: "+c.name, r, braid.Record{})
		_, err = collect(s.Lookup(t.Context(), "t", []byte("k"), braid.OlderThan(c.id)))
		wantError(t, "OlderThan: "+c.name, err, c.want)
	}
	for n := range len(id) {
		if r, err := s.Get(t.Context(), id[:n]); err == nil {
			t.Errorf("the first %d bytes of an ID found %s", n, describe(r))
		}
	}
}
