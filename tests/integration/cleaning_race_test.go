package integration_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// A table is a compacted queue that one writer updates, key after key, while others check it. The
// message at an offset is always the same, and one in every stride has a key that is never used again.
type table struct {
	queue        string
	acknowledged atomic.Int64 // messages so far
}

const (
	hotKeys = 7
	stride  = hotKeys + 1
)

// tableBodies is what the bodies are cut from, each at a place of its own.
var tableBodies = noise(1, 64*kib)

func tableMessage(offset braid.Offset) braid.Message {
	key := fmt.Sprint("hot-", offset%stride)
	if offset%stride == hotKeys {
		return keyed(fmt.Sprint("lasting-", offset), "small")
	}
	return braid.Message{Key: []byte(key), Body: tableBodies[offset%(32*kib):][:32*kib]}
}

func checkTableRecord(r braid.Record) error {
	if want := tableMessage(r.Offset); string(r.Key) != string(want.Key) || string(r.Body) != string(want.Body) {
		return fmt.Errorf("wrong bytes in %s", describe(r))
	}
	return nil
}

func (tb *table) update(ctx context.Context, s *braid.Store) error {
	_, err := s.Queue("t", tb.queue).Append(ctx, tableMessage(braid.Offset(tb.acknowledged.Load())))
	if err == nil {
		tb.acknowledged.Add(1)
	}
	return err
}

// checks returns the queries of one reader. Each demands all that was acknowledged when it began.
func (tb *table) checks(ctx context.Context, s *braid.Store) []func() error {
	q := s.Queue("t", tb.queue)
	var keys [][]byte
	for offset := range braid.Offset(hotKeys) {
		keys = append(keys, tableMessage(offset).Key)
	}
	var seen [hotKeys]braid.Offset
	current := func(what string, key int, r *braid.Record, acknowledged int64) error {
		switch {
		case r == nil:
			return fmt.Errorf("%s missed %s", what, keys[key])
		case r.Offset < max(seen[key], braid.Offset(acknowledged-stride)):
			return fmt.Errorf("%s of %s went back to offset %d, after %d, with %d acknowledged", what, keys[key], r.Offset, seen[key], acknowledged)
		}
		seen[key] = r.Offset
		return checkTableRecord(*r)
	}
	whole := func(what string, read func() ([]braid.Record, error)) func() error {
		return func() error {
			acknowledged := braid.Offset(tb.acknowledged.Load())
			records, err := read()
			lasting, last := braid.Offset(hotKeys), braid.Start
			for _, r := range records {
				if r.Offset <= last || r.Offset > lasting {
					return fmt.Errorf("%s went from offset %d to %d, and %d is alive", what, last, r.Offset, lasting)
				}
				if last, err = r.Offset, errors.Join(err, checkTableRecord(r)); last == lasting {
					lasting += stride
				}
			}
			if lasting < acknowledged && err == nil {
				return fmt.Errorf("%s ended before offset %d", what, lasting)
			}
			return err
		}
	}
	return []func() error{
		whole("Read", func() ([]braid.Record, error) { return collect(q.Read(ctx, 0)) }),
		whole("Scan", func() ([]braid.Record, error) { return collect(scanned(ctx, q, 0)) }),
		whole("Before", func() ([]braid.Record, error) { return q.Before(ctx, braid.End, 1<<20) }),
		func() error {
			acknowledged := tb.acknowledged.Load()
			latest, err := q.Latest(ctx, keys...)
			for key, r := range latest {
				err = errors.Join(err, current("Latest", key, r, acknowledged))
			}
			return err
		},
		func() error {
			acknowledged := tb.acknowledged.Load()
			found, err := collect(q.Lookup(ctx, keys[0], braid.Limit(1)))
			if err != nil || len(found) == 0 {
				return errors.Join(err, current("Lookup", 0, nil, acknowledged))
			}
			return current("Lookup", 0, &found[0], acknowledged)
		},
		func() error {
			acknowledged := tb.acknowledged.Load()
			info, err := q.Info(ctx)
			if err == nil && (info.First > hotKeys || int64(info.Next) < acknowledged || info.Messages < acknowledged/stride+hotKeys) {
				return fmt.Errorf("Info is %+v, with %d acknowledged", info, acknowledged)
			}
			return err
		},
		func() error { return errorOf(s.Usage(ctx)) },
	}
}

func TestWritersAndReadersRaceCompaction(t *testing.T) {
	t.Parallel()
	compactions := effort.Choose(3, 10)
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, ctx := newStore(t, opts), t.Context()
		s.useSmallSegments()
		s.configure("", "log.cleaner.backoff.ms", "1")
		s.configure("t", "cleanup.policy", "compact")
		reader := openStore(t, s.dir, readOnly)
		tables := []*table{{queue: "a"}, {queue: "b"}}

		var running sync.WaitGroup
		done, updates := make(chan struct{}), make(chan struct{}, 40)
		for _, tb := range tables {
			for range stride {
				check(t, tb.update(ctx, s.Store))
			}
			running.Go(func() {
				for range updates {
					if err := tb.update(ctx, s.Store); err != nil {
						t.Error(err)
					}
				}
			})
		}
		running.Go(func() { repeatUntil(t, done, tables[0].checks(ctx, s.Store)...) })
		running.Go(func() { repeatUntil(t, done, tables[1].checks(ctx, reader.Store)...) })
		for i := 0; i < compactions && !t.Failed(); i++ {
			for range cap(updates) { // more than a segment holds
				updates <- struct{}{}
			}
			if err := s.Compact(ctx, "t"); err != nil {
				t.Error(err)
			}
		}
		close(updates)
		close(done)
		running.Wait()

		s.compact()
		s.wantSound()
		s.inEveryState(func(t *testing.T, s *braid.Store) {
			for _, tb := range tables {
				for _, query := range tb.checks(t.Context(), s) {
					check(t, query())
				}
				info := must(s.Queue("t", tb.queue).Info(t.Context()))(t)
				wantEqual(t, "messages", info.Messages, tb.acknowledged.Load()/stride+hotKeys)
			}
		})
	})
}

// A reader may be told that it has been overtaken, and that the store has closed, but nothing else.
// What it was given stays as it was, after the segments that it came from have been unmapped.
func TestReadersRaceRetentionDeletionAndClose(t *testing.T) {
	t.Parallel()
	rounds := effort.Choose(1, 2)
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, ctx := newStore(t, opts), t.Context()
		s.useSmallSegments()
		s.configure("", "log.cleaner.backoff.ms", "1")
		s.configure("", "retention.bytes", strconv.Itoa(200*kib))
		var mu sync.Mutex
		kept := map[braid.ID]braid.Record{}
		keep := func(records []braid.Record, err error) error {
			mu.Lock()
			defer mu.Unlock()
			for i, r := range records {
				if i > 0 && r.Offset != records[i-1].Offset+1 {
					return fmt.Errorf("a reader went from offset %d to %d untold", records[i-1].Offset, r.Offset)
				}
				if _, known := kept[r.ID()]; !known {
					kept[r.ID()] = r
				}
			}
			if errors.Is(err, braid.ErrTrimmed) {
				return nil
			}
			return err
		}

		for range rounds {
			var running sync.WaitGroup
			enough := make(chan struct{})
			stop := sync.OnceFunc(func() { close(enough) })
			untilClosed := func(what string, step func() error) {
				running.Go(func() {
					defer stop()
					var err error
					for ; err == nil; runtime.Gosched() {
						err = step()
					}
					wantError(t, what, err, braid.ErrClosed)
				})
			}
			reader := openStore(t, s.dir, readOnly)
			for _, topic := range []string{"trimmed", "deleted"} {
				q := s.Queue(topic, "q")
				next := must(q.Info(ctx))(t).Next
				untilClosed("Append", func() error {
					if next++; topic == "deleted" && next%15 == 0 {
						return errors.Join(errorOf(q.Append(ctx, tableMessage(next-1))), s.DeleteTopic(ctx, topic))
					}
					if next%100 == 0 {
						stop()
					}
					return errorOf(q.Append(ctx, tableMessage(next-1)))
				})
				for _, q := range []*braid.Queue{q, reader.Queue(topic, "q")} {
					untilClosed("Read, Scan or Before", func() error {
						return cmp.Or(keep(collect(q.Read(ctx, braid.Start))), keep(collect(scanned(ctx, q, braid.Start))), keep(q.Before(ctx, braid.End, 5)))
					})
					untilClosed("Follow", func() error { return keep(collect(q.Follow(ctx, braid.Start, braid.Limit(50)))) })
				}
			}
			untilClosed("Erase", func() error { return s.Erase(ctx) })
			<-enough
			if err := errors.Join(s.Close(), reader.Close()); err != nil {
				t.Errorf("Close: %v", err)
			}
			running.Wait()
			s.reopen()
			s.wantSound()
		}
		if len(kept) == 0 {
			t.Error("the readers were given nothing")
		}
		for _, r := range kept {
			check(t, checkTableRecord(r))
		}
	})
}

func TestReadGoesOnPastACompactionThatOvertakesIt(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("t", "cleanup.policy", "compact")
	q := s.Queue("t", "q")
	for i := range 1000 {
		must(q.Append(t.Context(), keyed(strconv.Itoa(i), "old")))(t)
	}
	seen := map[string]string{}
	for r, err := range q.Read(t.Context(), braid.Start) {
		if check(t, err); len(seen) == 0 {
			must(q.Append(t.Context(), keyed("900", "new")))(t)
			s.compact()
		}
		seen[string(r.Key)] = string(r.Body)
	}
	if len(seen) != 1000 || seen["900"] != "new" {
		t.Errorf("the read finds %d keys, and %q for the one that changed", len(seen), seen["900"])
	}
}
