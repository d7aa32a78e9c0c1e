package studies

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
	"github.com/braidlog/braid/bench/internal/stores"
)

const (
	messagesPerCacheRead = 40 // sets the number of reads by the size of the store
	zipfExponent         = 1.1
)

// cacheStudy drops the log's pages after every so many reads. What the cache gains depends on that
// above all, so there is a row for each of several rates.
func cacheStudy(name string, readsPerDrop int) Study {
	return Study{name, harness.OneIn(1), func(t *harness.Trial) ([]Figure, error) { return recordCache(t, readsPerDrop) }}
}

// recordCache makes the same skewed reads with the record cache and without it, while the log keeps
// losing its pages, as it would on a machine that is short of memory.
//
// The kernel does not drop a page that a process has mapped. Each side therefore starts with a store
// just opened, which has none. A page that Braid finds in memory later, it maps and so keeps: a record
// read twice between drops is fast on both sides from then on, and counts as neither hit nor miss.
func recordCache(t *harness.Trial, readsPerDrop int) ([]Figure, error) {
	if err := t.Load(); err != nil {
		return nil, fmt.Errorf("load: %w", err)
	}
	questions := skewedQuestions(t.Ledger, t.Data.Messages()/messagesPerCacheRead)
	bursts := slices.Collect(slices.Chunk(questions, readsPerDrop))
	var on, off coldReads
	err := on.measure(t, bursts, braid.Options{})
	if err == nil {
		err = off.measure(t, bursts, braid.Options{CacheBytes: -1})
	}
	known := err == nil
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, err
	}
	reads := float64(len(questions))
	return []Figure{
		{"reads", reads, known},
		{"default cache: reads/s", reads / on.elapsed.Seconds(), known},
		{"default cache: hits", float64(on.stats.CacheHits), known},
		{"default cache: misses", float64(on.stats.CacheMisses), known},
		{"no cache: reads/s", reads / off.elapsed.Seconds(), known},
		{"no cache: hits", float64(off.stats.CacheHits), known},
		{"no cache: misses", float64(off.stats.CacheMisses), known},
		{"reads/s, default cache/no cache", off.elapsed.Seconds() / on.elapsed.Seconds(), known},
	}, nil
}

// skewedQuestions picks n messages by Zipf's law, with the popular ones scattered over the log.
func skewedQuestions(l *harness.Ledger, n int) []harness.Question {
	random := l.Random()
	byRank := random.Perm(l.Messages())
	zipf := rand.NewZipf(random, zipfExponent, 1, uint64(len(byRank)-1))
	list := make([]harness.Question, n)
	for i := range list {
		list[i] = l.Question(byRank[zipf.Uint64()])
	}
	return list
}

// coldReads is the outcome of one side.
type coldReads struct {
	elapsed time.Duration // in reads, not in dropping pages
	stats   braid.Stats
}

func (c *coldReads) measure(t *harness.Trial, bursts [][]harness.Question, opts braid.Options) error {
	s, err := stores.OpenBareBraid(t.Dir, t.Data.Names, opts)
	if err != nil {
		return err
	}
	return harness.Using(s, func(s *stores.Braid) (err error) {
		for _, burst := range bursts {
			if err := machine.DropPages(filepath.Join(t.Dir, "commitlog")); err != nil {
				return fmt.Errorf("drop the log's pages: %w", err)
			}
			elapsed, err := harness.Stopwatch(func() error { return getEach(s, t.Ledger, burst) })
			if err != nil {
				return err
			}
			c.elapsed += elapsed
		}
		c.stats, err = s.DB.Stats(context.Background())
		return err
	})
}

func getEach(s *stores.Braid, l *harness.Ledger, questions []harness.Question) error {
	for _, q := range questions {
		r, found, err := s.Get(q.Queue, q.Offset)
		if err != nil {
			return fmt.Errorf("read queue %d at offset %d: %w", q.Queue, q.Offset, err)
		}
		if !found {
			return harness.Wrongf("queue %d has nothing at offset %d", q.Queue, q.Offset)
		}
		if err := l.CheckRecord(q.Queue, q.Offset, r); err != nil {
			return err
		}
	}
	return nil
}
