package main

import (
	"context"
	"errors"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/braidlog/braid"
)

var statsCommand = &command{
	name:    "stats",
	summary: "Show counts, sizes, positions and health",
	details: `Counts topics, queues and messages, and shows the size of the commit log and of each view that
is derived from it. For each of the largest topics it shows its bytes, those that "store compact"
would reclaim of messages that are dead already, its dirty ratio, and its share of the commit log.
The row (internal) is the store's own records: cursors, dedupe receipts, scheduled messages and
transactions.

Health includes that of a running application, if it has an admin socket. The exit status is 3 if it
meets damage, but only "store verify" reads every checksum. The store is opened read-only.`,
	examples: []string{`store stats --dir data`, `store stats --dir data --all`, `store stats --dir data --prometheus > braid.prom`},
	flags:    []flag{statsLimitFlag, statsAllFlag, prometheusFlag},
	run:      runStats,
}

var (
	statsLimitFlag = limitFlag.described("name the `N` largest topics and sum up the rest: 20, or 100 with --prometheus")
	statsAllFlag   = switchFlag{"all", "name every topic, as --json does"}
	prometheusFlag = switchFlag{"prometheus", "print gauges in Prometheus's text format"}
)

// topicLimit returns how many topics a report may name.
func (c *call) topicLimit(usual int) int {
	if statsAllFlag.on(c) {
		return math.MaxInt
	}
	return statsLimitFlag.or(c, usual)
}

// totals count what a store holds.
type totals struct {
	Topics   int64 `json:"topics"`
	Queues   int64 `json:"queues"`
	Messages int64 `json:"messages"`
}

type statsReport struct {
	Healthy       bool   `json:"healthy"`
	Health        string `json:"health"`
	FormatVersion int    `json:"format_version"`
	totals
	Segments     int            `json:"segments"`
	LogBytes     int64          `json:"log_bytes"`
	Written      braid.Position `json:"written"`
	Durable      braid.Position `json:"durable"`
	Checkpointed braid.Position `json:"checkpointed"`
	Views        []viewReport   `json:"views"`
	// Both are null where damage keeps them from being measured.
	ReclaimableBytes *int64         `json:"reclaimable_bytes"`
	Usage            []usageRow     `json:"usage"`
	Internal         *internalUsage `json:"internal,omitempty"`
}

// internalUsage is the share of the store's own records, which belong to no topic.
type internalUsage struct {
	Records          int64 `json:"records"`
	Bytes            int64 `json:"bytes"`
	ReclaimableBytes int64 `json:"reclaimable_bytes"`
}

type usageRow struct {
	Topic            string  `json:"topic"`
	Queues           int64   `json:"queues"`
	Messages         int64   `json:"messages"`
	Bytes            int64   `json:"bytes"`
	ReclaimableBytes int64   `json:"reclaimable_bytes"`
	Compacted        bool    `json:"compacted"`
	DirtyRatio       float64 `json:"dirty_ratio"`
}

type viewReport struct {
	Name  string `json:"name"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
}

func runStats(c *call) error {
	if err := c.exclude(jsonFlag, "prints every topic as JSON", prometheusFlag, statsLimitFlag); err != nil {
		return err
	}
	if err := c.exclude(statsAllFlag, "names every topic", statsLimitFlag); err != nil {
		return err
	}
	return c.reading(func(s *braid.Store) error {
		if prometheusFlag.on(c) {
			return c.printMetrics(s)
		}
		stats, err := s.Stats(c.ctx)
		if err != nil {
			return err
		}
		counts, err := countTotals(c.ctx, s)
		if err != nil {
			return err
		}
		usage, err := s.Usage(c.ctx)
		if err != nil && !errors.Is(err, braid.ErrDamaged) {
			return err
		}
		stats.Health = c.health(stats, err)
		report := reportOf(stats, counts)
		if err == nil || usage != nil {
			report.addUsage(usage)
		}
		printErr := report.print(c)
		if stats.Health != nil {
			return stats.Health
		}
		return printErr
	})
}

func countTotals(ctx context.Context, s *braid.Store) (counts totals, _ error) {
	last := ""
	for q, err := range s.Queues(ctx, "") {
		if err != nil {
			return totals{}, err
		}
		if q.Topic != last {
			last = q.Topic
			counts.Topics++
		}
		counts.Queues++
		counts.Messages += q.Messages
	}
	return counts, nil
}

func reportOf(stats braid.Stats, counts totals) *statsReport {
	r := &statsReport{
		Healthy: true, Health: "ok", FormatVersion: stats.FormatVersion, totals: counts,
		Segments: stats.Segments, LogBytes: stats.LogBytes,
		Written: stats.Written, Durable: stats.Durable, Checkpointed: stats.Checkpointed,
	}
	if stats.Erasing {
		r.Health = "ok, but an erasure has begun and not finished"
	}
	if stats.Health != nil {
		r.Healthy = false
		r.Health = describe(stats.Health)
	}
	for _, v := range stats.Views {
		r.Views = append(r.Views, viewReport{v.Name, v.Files, v.Bytes})
	}
	return r
}

func (r *statsReport) addUsage(usage []braid.Usage) {
	r.ReclaimableBytes = new(int64)
	r.Usage = []usageRow{}
	for _, u := range usage {
		*r.ReclaimableBytes += u.ReclaimableBytes
		if u.Topic == "" {
			r.Internal = &internalUsage{u.Messages, u.Bytes, u.ReclaimableBytes}
		} else {
			r.Usage = append(r.Usage, usageRow(u))
		}
	}
}

func (r *statsReport) print(c *call) error {
	if jsonFlag.on(c) {
		return c.jsonLines().Encode(r)
	}
	if err := printAll(c, plainLayout(), r.rows()...); err != nil {
		return err
	}
	if len(r.Usage) == 0 && r.Internal == nil {
		return nil
	}
	return r.printUsage(c)
}

func (r *statsReport) rows() [][]string {
	size := func(bytes int64, files int, noun string) string {
		return sizeCell(bytes) + " in " + counted(files, noun)
	}
	reclaimable := "unknown"
	if r.ReclaimableBytes != nil {
		reclaimable = sizeCell(*r.ReclaimableBytes)
	}
	rows := [][]string{
		{"Health", r.Health},
		{"Format", numberCell(r.FormatVersion)},
		{"Topics", humanize.Comma(r.Topics)},
		{"Queues", humanize.Comma(r.Queues)},
		{"Messages", humanize.Comma(r.Messages)},
		{"Commit log", size(r.LogBytes, r.Segments, "segment")},
		{"  written to", numberCell(r.Written)},
		{"  durable to", numberCell(r.Durable)},
		{"  checkpointed to", numberCell(r.Checkpointed)},
		{"  reclaimable", reclaimable},
		{"Views", ""},
	}
	for _, v := range r.Views {
		rows = append(rows, []string{"  " + v.Name, size(v.Bytes, v.Files, "file")})
	}
	return rows
}
