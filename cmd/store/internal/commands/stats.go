package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/admin/socket"
	"github.com/braidlog/braid/metrics"
)

var statsCommand = &cmdline.Command{
	Name:    "stats",
	Summary: "Show counts, sizes, positions and health",
	Details: `Counts topics, queues and messages, and shows the size of the commit log and of each view. For each
of the largest topics it shows the bytes of its messages, the bytes of its dead messages, its dirty
ratio and its share of the commit log. The row (internal) is the store's own records: cursors,
dedupe receipts, scheduled messages and transactions. Measuring the topics takes time in proportion
to the store.

Health includes that of a running application, if it has an admin socket. The exit status is 3 if
the command meets damage, and 4 if the store is unhealthy for another reason. Only "store verify"
reads every checksum. The store is opened read-only.`,
	JSON: `One object, with these fields:
  "healthy", "health"      whether the store is healthy, and a text that says what is wrong
  "format_version"         the format of the store's files
  "topics", "queues", "messages"
                           counts
  "segments", "log_bytes"  the size of the commit log
  "unsorted_bytes"         how much of the log waits to be sorted by queue or merged
  "written", "durable", "checkpointed"
                           positions in the log: its end, what survives a power cut, and where
                           replay would start; the last two may lag beside a live writer
  "views"                  {"name","files","bytes"} for each view
  "backup"                 {"lag_ms","failing","last_error","last_error_at"}, if a continuous
                           backup has followed the store
  "reclaimable_bytes"      the size of the dead records that are still on the disk
  "usage"                  {"topic","queues","messages","bytes","reclaimable_bytes","compacted",
                           "dirty_ratio"} for each topic
  "internal"               {"records","bytes","reclaimable_bytes"} of the store's own records
The last three are null or absent if damage keeps them from being measured.`,
	Examples: []string{
		`store stats --dir data`, `store stats --dir data --all`,
		`store stats --dir data --prometheus > braid.prom`,
	},
	Flags: []cmdline.Flag{statsLimitFlag, statsAllFlag, prometheusFlag},
	Run:   action(runStats),
}

var (
	statsLimitFlag = limitFlag.Described("name the `N` largest topics and sum up the rest: 20, or 100 with --prometheus")
	statsAllFlag   = cmdline.Switch("all", "name every topic, as --json does")
	prometheusFlag = cmdline.Switch("prometheus", "print gauges in Prometheus's text format")
)

// topicLimit returns how many topics a report may name.
func (c *call) topicLimit(usual int) int {
	if statsAllFlag.On(c) {
		return math.MaxInt
	}
	return statsLimitFlag.Or(c, usual)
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
	Segments      int            `json:"segments"`
	LogBytes      int64          `json:"log_bytes"`
	UnsortedBytes int64          `json:"unsorted_bytes"`
	Written       braid.Position `json:"written"`
	Durable       braid.Position `json:"durable"`
	Checkpointed  braid.Position `json:"checkpointed"`
	Views         []viewReport   `json:"views"`
	// Both are null where damage keeps them from being measured.
	ReclaimableBytes *int64         `json:"reclaimable_bytes"`
	Usage            []usageRow     `json:"usage"`
	Internal         *internalUsage `json:"internal,omitempty"`
	Backup           *backupReport  `json:"backup,omitempty"`
}

// A backupReport describes the continuous backup.
type backupReport struct {
	LagMs       int64   `json:"lag_ms"`
	Failing     bool    `json:"failing"`
	LastError   string  `json:"last_error"`
	LastErrorAt *string `json:"last_error_at"` // null if it has never failed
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
	if err := c.Exclude(cmdline.JSONFlag, "prints every topic as JSON", prometheusFlag, statsLimitFlag); err != nil {
		return err
	}
	if err := c.Exclude(statsAllFlag, "names every topic", statsLimitFlag); err != nil {
		return err
	}
	return c.reading(func(s *braid.Store) error {
		if prometheusFlag.On(c) {
			return c.printMetrics(s)
		}
		stats, err := s.Stats(c.Ctx)
		if err != nil {
			return err
		}
		counts, err := countTotals(c.Ctx, s)
		if err != nil {
			return err
		}
		usage, err := s.Usage(c.Ctx)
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
		Segments: stats.Segments, LogBytes: stats.LogBytes, UnsortedBytes: stats.UnsortedBytes,
		Written: stats.Written, Durable: stats.Durable, Checkpointed: stats.Checkpointed,
	}
	if b := stats.Backup; b != nil {
		r.Backup = &backupReport{b.Lag.Milliseconds(), b.Failing, b.LastError, output.OptionalTime(b.LastErrorAt)}
	}
	if stats.Erasing {
		r.Health = "ok, but an erasure has begun and not finished"
	}
	if stats.Health != nil {
		r.Healthy = false
		r.Health = exit.Describe(stats.Health)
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
	if c.JSON {
		return c.JSONLines().Encode(r)
	}
	if err := output.PrintAll(c.Console, output.PlainLayout(), r.rows()...); err != nil {
		return err
	}
	if len(r.Usage) == 0 && r.Internal == nil {
		return nil
	}
	return r.printUsage(c)
}

func (r *statsReport) rows() [][]string {
	size := func(bytes int64, files int, noun string) string {
		return output.SizeCell(bytes) + " in " + output.Counted(files, noun)
	}
	reclaimable := "unknown"
	if r.ReclaimableBytes != nil {
		reclaimable = output.SizeCell(*r.ReclaimableBytes)
	}
	rows := [][]string{
		{"Health", r.Health},
		{"Format", output.NumberCell(r.FormatVersion)},
		{"Topics", humanize.Comma(r.Topics)},
		{"Queues", humanize.Comma(r.Queues)},
		{"Messages", humanize.Comma(r.Messages)},
		{"Commit log", size(r.LogBytes, r.Segments, "segment")},
		{"  written to", output.NumberCell(r.Written)},
		{"  durable to", output.NumberCell(r.Durable)},
		{"  checkpointed to", output.NumberCell(r.Checkpointed)},
		{"  reclaimable", reclaimable},
		{"  to be sorted", output.SizeCell(r.UnsortedBytes)},
		{"Views", ""},
	}
	for _, v := range r.Views {
		rows = append(rows, []string{"  " + v.Name, size(v.Bytes, v.Files, "file")})
	}
	if b := r.Backup; b != nil {
		rows = append(rows, []string{"Backup's lag", (time.Duration(b.LagMs) * time.Millisecond).String()})
		if b.LastErrorAt != nil {
			rows = append(rows, []string{"  last error", *b.LastErrorAt + ": " + b.LastError})
		}
	}
	return rows
}

// usualTopics is how many topics the table names by default.
const usualTopics = 20

// printUsage prints the table of what each topic takes of the commit log.
func (r *statsReport) printUsage(c *call) error {
	rows, others := largest(r.Usage, c.topicLimit(usualTopics))
	if others != nil {
		rows = append(rows, *others)
	}
	if own := r.Internal; own != nil {
		rows = append(rows, usageRow{Messages: own.Records, Bytes: own.Bytes, ReclaimableBytes: own.ReclaimableBytes})
	}
	if err := c.Sayf(""); err != nil {
		return err
	}
	if err := output.PrintAll(c.Console, usageLayout(r.LogBytes), rows...); err != nil {
		return err
	}
	if others != nil && !c.Has(statsLimitFlag) {
		c.Notef("Add --all to name every topic.")
	}
	return nil
}

func (u usageRow) onDisk() int64 { return u.Bytes + u.ReclaimableBytes }

// largest returns the topics that take most room, in the order of their names, and the sum of the
// others if there are any.
func largest(topics []usageRow, limit int) (named []usageRow, others *usageRow) {
	named = slices.Clone(topics)
	if len(named) <= limit {
		return named, nil
	}
	slices.SortStableFunc(named, func(a, b usageRow) int { return cmp.Compare(b.onDisk(), a.onDisk()) })
	others = &usageRow{Topic: "(" + output.Counted(len(named)-limit, "other") + ")"}
	for _, u := range named[limit:] {
		others.Queues += u.Queues
		others.Messages += u.Messages
		others.Bytes += u.Bytes
		others.ReclaimableBytes += u.ReclaimableBytes
	}
	named = named[:limit]
	slices.SortFunc(named, func(a, b usageRow) int { return strings.Compare(a.Topic, b.Topic) })
	return named, others
}

func usageLayout(logBytes int64) output.Layout[usageRow] {
	return output.Layout[usageRow]{
		Header: []string{"TOPIC", "QUEUES", "MESSAGES", "BYTES", "RECLAIMABLE", "DIRTY RATIO", "SHARE"},
		Cells: func(u usageRow) []string {
			name, queues := u.Topic, output.NumberCell(u.Queues)
			if u.Topic == "" {
				name = "(internal)"
				queues = output.AbsentCell
			}
			ratio := output.AbsentCell
			if u.Compacted {
				ratio = fmt.Sprintf("%.2f", u.DirtyRatio)
			}
			return []string{
				name, queues, output.NumberCell(u.Messages), output.SizeCell(u.Bytes), output.SizeCell(u.ReclaimableBytes), ratio,
				shareCell(u.onDisk(), logBytes),
			}
		},
	}
}

// shareCell shows a part as a percentage of a total. The part may be the larger if a writer has gone on since the
// total was measured.
func shareCell(part, total int64) string {
	percent := 100 * float64(part) / float64(max(total, part, 1))
	if percent < 1 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", percent)
}

const usualLabels = 100

// printMetrics prints the gauges of a store, even of one that is not healthy, and then returns why not.
func (c *call) printMetrics(s *braid.Store) error {
	limit := cmp.Or(c.topicLimit(usualLabels), -1) // to the collector, zero is the default
	registry := prometheus.NewRegistry()
	// There is no later scrape, so this one waits for the surveys however long they take.
	registry.MustRegister(metrics.NewCollector(s, metrics.Options{
		MaxTopics: limit, MaxGroups: limit, Timeout: math.MaxInt64, Wait: math.MaxInt64,
	}))
	defer context.AfterFunc(c.Ctx, func() { _ = s.Close() })() // it ends them; a reader has nothing to lose
	families, err := registry.Gather()
	if c.Ctx.Err() != nil {
		err = c.Ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("gather the metrics: %w", err)
	}

	stats, err := s.Stats(c.Ctx)
	if stats.Health != nil { // braid_healthy is then 0, whether or not the surveys have found damage too.
		_, err = s.Usage(c.Ctx)
	}
	health := c.health(stats, err)
	var unmeasured error
	for _, family := range families {
		for _, m := range family.GetMetric() {
			switch name, zero := family.GetName(), m.GetGauge().GetValue() == 0; {
			case name == "braid_healthy" && zero && health == nil:
				health = braid.ErrDamaged // nothing else makes a read-only store unhealthy; a warning has said where
			case name == "braid_healthy" && health != nil:
				m.Gauge.Value = new(0.0)
			case name == "braid_survey_success" && zero:
				unmeasured = errors.New("some of the metrics are missing; see the warnings above, then try again")
			}
		}
	}
	printErr := c.printFamilies(families)
	switch {
	case health != nil:
		return health
	case printErr != nil:
		return printErr
	}
	return unmeasured
}

func (c *call) printFamilies(families []*dto.MetricFamily) error {
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(c.Out, family); err != nil {
			return err
		}
	}
	return c.Out.Flush()
}

const healthTimeout = 2 * time.Second

// health returns the gravest sign that a store is not healthy: from its stats, from a measurement that failed with
// measureErr, or from the application that has it open. So a backup that is behind hides no damage and no failed sync.
func (c *call) health(stats braid.Stats, measureErr error) error {
	if errors.Is(stats.Health, braid.ErrDamaged) {
		return stats.Health
	}
	if measureErr != nil {
		return measureErr
	}
	return cmp.Or(c.liveHealth(), stats.Health)
}

// liveHealth returns what is wrong in the application that has the store open, such as a failed sync,
// which the files do not show. It is nil too if no application answers on an admin socket.
func (c *call) liveHealth() error {
	application, err := c.connect()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Ctx, healthTimeout)
	defer cancel()
	_, err = socket.Call(ctx, application, ops.Health{})
	for _, unanswered := range []error{socket.ErrNoSocket, socket.ErrNoReply, braid.ErrClosed, context.Canceled, ctx.Err()} {
		if errors.Is(err, unanswered) {
			return nil
		}
	}
	return err
}
