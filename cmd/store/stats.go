package main

import (
	"cmp"
	"context"

	"github.com/dustin/go-humanize"

	"github.com/braidlog/braid"
)

var statsCommand = &command{
	name:    "stats",
	summary: "Show counts, sizes, positions and health",
	details: `Counts topics, queues and messages, and shows the size of the commit log and of each view that
is derived from it. The exit status is 3 if a segment is missing or too short; checksums are not
read. The store is opened read-only.`,
	examples: []string{`store stats --dir data`},
	run:      runStats,
}

// A census is what a store holds.
type census struct {
	Topics   int64 `json:"topics"`
	Queues   int64 `json:"queues"`
	Messages int64 `json:"messages"`
}

type statsReport struct {
	Healthy       bool   `json:"healthy"`
	Health        string `json:"health"`
	FormatVersion int    `json:"format_version"`
	census
	Segments     int            `json:"segments"`
	LogBytes     int64          `json:"log_bytes"`
	Written      braid.Position `json:"written"`
	Durable      braid.Position `json:"durable"`
	Checkpointed braid.Position `json:"checkpointed"`
	Views        []viewReport   `json:"views"`
}

type viewReport struct {
	Name  string `json:"name"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
}

func runStats(c *call) error {
	return c.reading(func(s *braid.Store) error {
		stats, err := s.Stats(c.ctx)
		if err != nil {
			return err
		}
		counts, err := takeCensus(c.ctx, s)
		if err != nil {
			return err
		}
		report := reportOf(stats, counts)
		if jsonFlag.on(c) {
			err = c.jsonLines().Encode(report)
		} else {
			err = printAll(c, layout[[]string]{cells: func(row []string) []string { return row }}, report.rows()...)
		}
		return cmp.Or(stats.Health, err)
	})
}

func takeCensus(ctx context.Context, s *braid.Store) (counts census, _ error) {
	topic := ""
	for q, err := range s.Queues(ctx, "") {
		if err != nil {
			return census{}, err
		}
		if q.Topic != topic {
			topic = q.Topic
			counts.Topics++
		}
		counts.Queues++
		counts.Messages += q.Messages
	}
	return counts, nil
}

func reportOf(stats braid.Stats, counts census) *statsReport {
	r := &statsReport{
		Healthy: true, Health: "ok", FormatVersion: stats.FormatVersion, census: counts,
		Segments: stats.Segments, LogBytes: stats.LogBytes,
		Written: stats.Written, Durable: stats.Durable, Checkpointed: stats.Checkpointed,
	}
	if stats.Health != nil {
		r.Healthy, r.Health = false, describe(stats.Health)
	}
	for _, v := range stats.Views {
		r.Views = append(r.Views, viewReport{v.Name, v.Files, v.Bytes})
	}
	return r
}

func (r *statsReport) rows() [][]string {
	size := func(bytes int64, files int, noun string) string {
		return humanize.IBytes(uint64(bytes)) + " in " + counted(files, noun)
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
		{"Views", ""},
	}
	for _, v := range r.Views {
		rows = append(rows, []string{"  " + v.Name, size(v.Bytes, v.Files, "file")})
	}
	return rows
}
