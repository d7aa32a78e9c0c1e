package integration_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/braidlog/braid"
)

func TestBatchSpansQueues(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	s.put("t", "a", text("earlier"))
	var b braid.Batch
	for i, name := range [][2]string{{"t", "a"}, {"t", "b"}, {"t", "a"}, {"u", "a"}, {"t", "a"}} {
		check(t, b.Append(name[0], name[1], text(strconv.Itoa(i))))
	}

	// Write leaves the batch as it is, so a second one stores the same messages again.
	for _, offsets := range [][]braid.Offset{{1, 0, 2, 0, 3}, {4, 1, 5, 1, 6}} {
		receipts := must(s.Write(t.Context(), &b))(t)
		wantEqual(t, "Len", b.Len(), len(offsets))
		wantEqual(t, "receipts", len(receipts), len(offsets))
		for i, r := range receipts {
			wantEqual(t, "offset", r.Offset, offsets[i])
			wantEqual(t, "Get", must(s.Get(t.Context(), r.ID()))(t), recordOf(text(strconv.Itoa(i)), r))
		}
	}

	b.Reset()
	check(t, b.Append("t", "b", text("after Reset")))
	receipts := must(s.Write(t.Context(), &b))(t)
	wantRecords(t, "the reused batch", readAll(t, s.Queue("t", "b"))[2:], []braid.Record{recordOf(text("after Reset"), receipts[0])})
}

func TestEmptyAndNilBatches(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	s.wantNoWrite(func() {
		wantEqual(t, "receipts", len(must(s.Write(t.Context(), new(braid.Batch)))(t)), 0)
		_, err := s.Write(t.Context(), nil)
		wantError(t, "a nil batch", err, braid.ErrInvalid)
	})
}

func TestBatchIsRefusedWhole(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	var b braid.Batch
	check(t, b.Append("t", "q", text("before")))
	wantError(t, "the bad message", b.Append("t", "", text("bad")), braid.ErrInvalid)
	check(t, b.Append("t", "q", text("after")))

	s.wantNoWrite(func() {
		for range 2 {
			receipts, err := s.Write(t.Context(), &b)
			wantError(t, "Write", err, braid.ErrInvalid, "queue name")
			wantEqual(t, "receipts", receipts, nil)
		}
	})

	b.Reset()
	wantEqual(t, "Len after Reset", b.Len(), 0)
	check(t, b.Append("t", "q", text("good")))
	wantEqual(t, "the first offset", must(s.Write(t.Context(), &b))(t)[0].Offset, 0)
}

// Each batch gives every queue two messages, so any part of one shows as a count that is odd or
// unequal, or as keys whose values differ.
func TestBatchIsAtomicForReaders(t *testing.T) {
	t.Parallel()
	const queues, batches = 5, 300
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, ctx := newStore(t, opts), t.Context()
		s.useSmallSegments()
		var keys [][]byte
		for i := range queues {
			keys = append(keys, []byte(strconv.Itoa(i)))
		}
		write := func(round int) {
			var b braid.Batch
			for i := range 2 * queues {
				key := keys[i%queues]
				check(t, b.Append("t", string(key), braid.Message{Key: key, Tag: strconv.Itoa(round), Body: make([]byte, kib)}))
			}
			must(s.Write(ctx, &b))(t)
		}
		write(0)

		var readers sync.WaitGroup
		defer readers.Wait()
		done := make(chan struct{})
		defer close(done)
		for _, reader := range []*testStore{s, openStore(t, s.dir, readOnly)} {
			readers.Go(func() {
				repeatUntil(t, done, func() error {
					infos, err := collect(reader.Queues(ctx, "t"))
					for _, info := range infos {
						if len(infos) != queues || info.Next%2 != 0 || info.Next != infos[0].Next {
							t.Errorf("Queues saw part of a batch: %v", infos)
						}
					}
					return err
				}, func() error {
					latest, err := reader.Latest(ctx, "t", keys...)
					for _, r := range latest {
						if r.Tag != latest[0].Tag || r.Offset%2 != 1 {
							t.Errorf("Latest saw part of a batch: %s beside %s", describe(*r), describe(*latest[0]))
						}
					}
					return err
				}, func() error {
					page, err := reader.Queue("t", "0").Before(ctx, braid.End, 2)
					if err == nil && page[0].Tag != page[1].Tag {
						t.Errorf("Before saw part of a batch: %s is last", describe(page[1]))
					}
					return err
				})
			})
		}
		for round := 1; round < batches; round++ {
			write(round)
		}
	})
}

// The write path keeps a few queues at hand by the ends of their names, and keeps short names apart from long ones.
func TestBatchKeepsQueuesWithLikeNamesApart(t *testing.T) {
	t.Parallel()
	const queues, rounds = 600, 3
	s := newStore(t, async)
	name := func(i int) string { return strconv.Itoa(i) + strings.Repeat("x", i%30) }
	for write := range 2 {
		var b braid.Batch
		for i := range queues * rounds {
			check(t, b.Append("t", name(i%queues), keyed("k", name(i%queues))))
		}
		for i, r := range must(s.Write(t.Context(), &b))(t) {
			wantEqual(t, "the offset in "+r.Queue, r.Offset, braid.Offset(write*rounds+i/queues))
		}
	}
	for i := range queues {
		q := s.Queue("t", name(i))
		wantRecords(t, "the key in "+name(i), must(collect(q.Lookup(t.Context(), []byte("k"))))(t), reversed(readAll(t, q)))
	}
}

func TestBatchRefusesAnotherStoresCursor(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.putBatch("t", "q", numbered(3)...)
	own := s.Queue("t", "q").Cursor("g")
	check(t, own.Commit(ctx, 1))
	copied := newPath(t)
	must(braid.Backup(ctx, s.dir, copied, durable))(t)
	for what, other := range map[string]*testStore{"another store": newStore(t, async), "a backup": openStore(t, copied, async)} {
		foreign := other.Queue("t", "q").Cursor("g")
		for name, add := range map[string]func(*braid.Batch, *braid.Cursor) error{
			"CommitCursor":  func(b *braid.Batch, c *braid.Cursor) error { return b.CommitCursor(c, 2) },
			"AdvanceCursor": func(b *braid.Batch, c *braid.Cursor) error { return b.AdvanceCursor(c, 2) },
			"DeleteCursor":  (*braid.Batch).DeleteCursor,
		} {
			var b braid.Batch
			check(t, add(&b, foreign))
			wantError(t, name+" of "+what, errorOf(s.Write(ctx, &b)), braid.ErrInvalid, "another store", other.dir)
			wantError(t, name+" of two stores", add(&b, own), braid.ErrInvalid, "another store")
			wantError(t, "a batch of two stores", errorOf(other.Write(ctx, &b)), braid.ErrInvalid)
			b.Reset()
			check(t, b.CommitCursor(s.Queue("t", "q").Cursor("after a reset"), 0))
			must(s.Write(ctx, &b))(t)
			wantError(t, name+" of no store", add(&b, new(braid.Cursor)), braid.ErrInvalid)
		}
	}
	wantEqual(t, "the store's own cursor", must(own.Info(ctx))(t).Offset, 1)
}

func TestBatchTakesACursorFromAnyHandleOfItsStore(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.putBatch("t", "q", numbered(3)...)
	var b braid.Batch
	check(t, b.CommitCursor(s.Queue("t", "q").Cursor("before"), 1))
	s.reopen()
	check(t, b.CommitCursor(openStore(t, s.dir, readOnly).Queue("t", "q").Cursor("reader"), 2))
	must(s.Write(ctx, &b))(t)
	wantEqual(t, "the cursors", each(must(collect(s.Cursors(ctx, "", "")))(t), cursorName), []string{"t/q/before", "t/q/reader"})
}
