package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/braidlog/braid"
)

const (
	messagesPerCacheRead = 40 // sets the number of reads by the size of the store
	zipfExponent         = 1.1
)

// cacheStudy drops the log's pages after every so many reads. What the cache gains depends on that
// above all, so there is a row for each of several rates.
func cacheStudy(name string, readsPerDrop int) study {
	return study{name, oneIn(1), func(t *trial) ([]figure, error) { return recordCache(t, readsPerDrop) }}
}

// recordCache makes the same skewed reads with the record cache and without it, while the log keeps
// losing its pages, as it would on a machine that is short of memory.
//
// The kernel does not drop a page that a process has mapped. Each side therefore starts with a store
// just opened, which has none. A page that Braid finds in memory later, it maps and so keeps: a record
// read twice between drops is fast on both sides from then on, and counts as neither hit nor miss.
func recordCache(t *trial, readsPerDrop int) ([]figure, error) {
	if err := t.load(); err != nil {
		return nil, fmt.Errorf("load: %w", err)
	}
	questions := skewedQuestions(t.ledger, t.data.messages()/messagesPerCacheRead)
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
	return []figure{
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
func skewedQuestions(l *ledger, n int) []question {
	random := l.random()
	byRank := random.Perm(l.messages())
	zipf := rand.NewZipf(random, zipfExponent, 1, uint64(len(byRank)-1))
	list := make([]question, n)
	for i := range list {
		list[i] = l.question(byRank[zipf.Uint64()])
	}
	return list
}

// coldReads is the outcome of one side.
type coldReads struct {
	elapsed time.Duration // in reads, not in dropping pages
	stats   braid.Stats
}

func (c *coldReads) measure(t *trial, bursts [][]question, opts braid.Options) error {
	s, err := openBareBraid(t.dir, t.data.names, opts)
	if err != nil {
		return err
	}
	return using(s, func(s *braidStore) (err error) {
		for _, burst := range bursts {
			if err := dropPages(filepath.Join(t.dir, "commitlog")); err != nil {
				return fmt.Errorf("drop the log's pages: %w", err)
			}
			elapsed, err := stopwatch(func() error { return getEach(s, t.ledger, burst) })
			if err != nil {
				return err
			}
			c.elapsed += elapsed
		}
		c.stats, err = s.db.Stats(context.Background())
		return err
	})
}

func getEach(s *braidStore, l *ledger, questions []question) error {
	for _, q := range questions {
		r, found, err := s.get(q.queue, q.offset)
		if err != nil {
			return fmt.Errorf("read queue %d at offset %d: %w", q.queue, q.offset, err)
		}
		if !found {
			return wrongf("queue %d has nothing at offset %d", q.queue, q.offset)
		}
		if err := l.checkRecord(q.queue, q.offset, r); err != nil {
			return err
		}
	}
	return nil
}
