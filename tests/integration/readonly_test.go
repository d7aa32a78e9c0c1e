package integration_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/effort"
)

func TestReadOnlyStoreSeesEachWriteAtOnce(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		reader := openStore(t, s.dir, readOnly)
		s.useSmallSegments()
		wantSetting(t, reader.Store, "", "segment.bytes", "1048576", braid.SourceStore)

		var want []braid.Record
		for i := range 24 {
			r := s.put("t", "q", braid.Message{Key: []byte("k"), Body: noise(i, 200*kib)})
			want = append(want, r)
			wantEqual(t, "Latest", must(reader.Latest(t.Context(), "t", r.Key))(t)[0], &r)
			switch i % 8 {
			case 2:
				s.reopen()
			case 4:
				check(t, s.Rebuild(t.Context()))
			case 6:
				s.reopenFromLog()
			}
		}
		wantRecords(t, "Read", readAll(t, reader.Queue("t", "q")), want)
		wantEqual(t, "Segments", reader.stats().Segments, s.stats().Segments)
	})
}

func TestReadOnlyStoreBesideABusyWriter(t *testing.T) {
	t.Parallel()
	const messages = 600
	message := func(i int) braid.Message {
		return braid.Message{Key: []byte(strconv.Itoa(i)), Body: noise(i, 1+i*7919%(40*kib))}
	}
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.useSmallSegments()
		want := []braid.Record{s.put("t", "q", message(0))}
		var acknowledged atomic.Pointer[braid.Record]
		acknowledged.Store(new(want[0]))

		// query checks that a store has whatever was acknowledged before it was asked.
		query := func(reader *braid.Store) error {
			r, q := *acknowledged.Load(), reader.Queue("t", "q")
			page, pageErr := q.Before(t.Context(), r.Offset+1, 1)
			found, lookupErr := collect(q.Lookup(t.Context(), r.Key))
			stats, statsErr := reader.Stats(t.Context())
			wantRecords(t, "Before and Lookup", append(page, found...), []braid.Record{r, r})
			return errors.Join(pageErr, lookupErr, statsErr, stats.Health)
		}
		reader := openStore(t, s.dir, readOnly)
		ctx, cancel := context.WithCancel(t.Context())
		var following, querying sync.WaitGroup
		defer following.Wait()
		defer querying.Wait()
		defer cancel()

		var followed []braid.Record
		var followErr error
		following.Go(func() { followed, followErr = collect(reader.Queue("t", "q").Follow(ctx, 0, braid.Limit(messages))) })
		querying.Go(func() { repeatUntil(t, ctx.Done(), func() error { return query(reader.Store) }) })
		querying.Go(func() {
			repeatUntil(t, ctx.Done(), func() error {
				fresh, err := braid.Open(s.dir, readOnly)
				if err != nil {
					return err
				}
				return errors.Join(query(fresh), fresh.Close())
			})
		})
		for i := 1; i < messages; i++ {
			want = append(want, s.put("t", "q", message(i)))
			if acknowledged.Store(new(want[i])); i%100 == 0 {
				s.reopen() // which replaces view files under the readers
			}
		}
		following.Wait()
		wantRecords(t, "Follow", must(followed, followErr)(t), want)
	})
}

// A reader that has replayed more than a writer would hold in memory moves on to the writer's files.
func TestReadOnlyLoopOutlastsALongCatchUp(t *testing.T) {
	t.Parallel()
	effort.NeedFull(t, "it writes 110 MiB")
	s := newStore(t, async)
	want := s.putBatch("t", "q", numbered(loopRecords)...)
	reader := openStore(t, s.dir, readOnly)
	l := loop{records: reader.Queue("t", "q").Read(t.Context(), 0)}
	got, err := l.run(func() {
		var last braid.Record
		for m, i := (braid.Message{Body: noise(1, mib)}), 0; i < 110; i++ {
			last = s.put("t", "q", m)
		}
		wantRecords(t, "the last page", must(reader.Queue("t", "q").Before(t.Context(), braid.End, 1))(t), []braid.Record{last})
	})
	wantRecords(t, "the loop", must(got, err)(t), want)
}

func TestReadOnlyStoreNeedsOnlyTheLog(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	want := s.putBatch("t", "q", numbered(10)...)
	check(t, s.Close())
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "commitlog"), os.DirFS(filepath.Join(s.dir, "commitlog"))))
	before := survey(t, dir)

	reader := openStore(t, dir, readOnly)
	wantRecords(t, "Lookup", must(collect(reader.Lookup(t.Context(), "t", []byte("k"))))(t), reversed(want))
	for _, r := range want {
		wantEqual(t, fmt.Sprint("Get ", r.Offset), must(reader.Get(t.Context(), r.ID()))(t), r)
	}
	check(t, reader.Close())
	wantEqual(t, "the files", survey(t, dir), before)
}
