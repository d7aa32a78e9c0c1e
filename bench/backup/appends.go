package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/s3backup"
)

const (
	bodyBytes = 256
	queues    = 1000
)

// A load is writers that each append as fast as they can.
type load struct {
	name    string
	writers int
	async   bool
}

var loads = []load{{"durable, 1 writer", 1, false}, {"durable, 64 writers", 64, false}, {"async, 1 writer", 1, true}}

// A turn is what one load has come to on a new store.
type turn struct {
	rate          float64       // messages a second
	lag           time.Duration // of the backup as the appends ended
	uploadedRatio float64       // bytes uploaded for each byte of log
}

func (c *config) appendTable(ctx context.Context) (table [][]string, met bool, _ error) {
	table = [][]string{{"Appends a second", "Without", "With", "Ratio", "Lag at the end", "Uploaded for each byte"}}
	met = true
	for _, l := range loads {
		if !c.only.MatchString(l.name) {
			continue
		}
		var without, with, uploaded report.Samples
		var lag time.Duration
		for range c.runs {
			plain, err := c.takeTurn(ctx, l, "")
			if err != nil {
				return nil, false, err
			}
			backed, err := c.takeTurn(ctx, l, c.newAddress())
			if err != nil {
				return nil, false, err
			}
			without = append(without, plain.rate)
			with = append(with, backed.rate)
			uploaded = append(uploaded, backed.uploadedRatio)
			lag = max(lag, backed.lag)
		}
		ratio := with.Median() / without.Median()
		met = met && ratio >= minAppendRatio
		table = append(table, []string{
			l.name, report.Abbreviate(without.Median()), report.Abbreviate(with.Median()), formatRatio(ratio),
			fmt.Sprintf("%.1f s", lag.Seconds()), fmt.Sprintf("%.2f", uploaded.Median()),
		})
	}
	return table, met, nil
}

// takeTurn backs the store up to an address meanwhile, unless that is empty.
func (c *config) takeTurn(ctx context.Context, l load, address string) (t turn, err error) {
	dir := filepath.Join(c.dir, "store")
	s, err := braid.Open(dir, braid.Options{Async: l.async})
	if err != nil {
		return t, err
	}
	defer func() { err = errors.Join(err, s.Close(), os.RemoveAll(dir)) }()
	if address == "" {
		t.rate, err = l.appendFor(ctx, s, c.duration)
		return t, err
	}
	stop, err := follow(ctx, dir, address)
	if err != nil {
		return t, err
	}
	var stats braid.Stats
	for err == nil && stats.Backup == nil { // until the follower has reported
		time.Sleep(10 * time.Millisecond)
		stats, err = s.Stats(ctx)
	}
	if err == nil {
		t.rate, err = l.appendFor(ctx, s, c.duration)
	}
	if err == nil {
		stats, err = s.Stats(ctx)
	}
	if err := errors.Join(err, stop()); err != nil {
		return t, err
	}
	t.lag = stats.Backup.Lag
	uploaded, err := uploadedTo(ctx, address)
	t.uploadedRatio = float64(uploaded) / float64(stats.Written)
	return t, err
}

// follow returns once the backup has its first base. stop brings the backup up to date, with its upkeep.
func follow(ctx context.Context, dir, address string) (stop func() error, _ error) {
	if _, err := s3backup.Backup(ctx, dir, address, s3backup.Options{}); err != nil {
		return nil, err
	}
	following, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- s3backup.Follow(following, dir, address, s3backup.Options{}) }()
	return func() error {
		cancel()
		if err := <-ended; err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		_, err := s3backup.Backup(ctx, dir, address, s3backup.Options{})
		return err
	}, nil
}

// uploadedTo checks a backup, and returns its size. That is all that has been uploaded, as long as it is too young for
// the upkeep to have deleted anything.
func uploadedTo(ctx context.Context, address string) (int64, error) {
	found, err := s3backup.Verify(ctx, address, s3backup.Options{})
	return found.Bytes, err
}

func queuesOf(s *braid.Store) (all []*braid.Queue) {
	for i := range queues {
		all = append(all, s.Queue("t", fmt.Sprint(i)))
	}
	return all
}

// randomBytes returns a pool from which to cut bodies.
func randomBytes() []byte {
	b := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It never fails.
	return b
}

func (l load) appendFor(ctx context.Context, s *braid.Store, duration time.Duration) (rate float64, _ error) {
	pool, all := randomBytes(), queuesOf(s)
	var over atomic.Bool
	var appended atomic.Int64
	failures := make([]error, l.writers)
	var writers sync.WaitGroup
	began := time.Now()
	time.AfterFunc(duration, func() { over.Store(true) })
	for w := range l.writers {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(w), 0))
			var count int64
			for ; !over.Load() && failures[w] == nil; count++ {
				body := pool[random.IntN(len(pool)-bodyBytes):][:bodyBytes]
				_, failures[w] = all[random.IntN(queues)].Append(ctx, braid.Message{Body: body})
			}
			appended.Add(count)
		})
	}
	writers.Wait()
	return float64(appended.Load()) / time.Since(began).Seconds(), errors.Join(failures...)
}
