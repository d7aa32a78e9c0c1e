package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
)

// The store counts these itself, since it was opened.
var (
	cacheHits   = prometheus.NewDesc(prefix+"cache_hits_total", "Reads that the record cache served.", nil, nil)
	cacheMisses = prometheus.NewDesc(prefix+"cache_misses_total", "Reads that went to the disk.", nil, nil)
	reclaimed   = prometheus.NewDesc(prefix+"cleaner_reclaimed_bytes_total",
		"Commit log that cleaning has freed.", nil, nil)
	cut = prometheus.NewDesc(prefix+"log_cut_bytes_total",
		"Torn tail that Open has cut off the commit log.", nil, nil)
)

func countersOf(stats braid.Stats) []prometheus.Metric {
	return []prometheus.Metric{
		prometheus.MustNewConstMetric(cacheHits, prometheus.CounterValue, float64(stats.CacheHits)),
		prometheus.MustNewConstMetric(cacheMisses, prometheus.CounterValue, float64(stats.CacheMisses)),
		prometheus.MustNewConstMetric(reclaimed, prometheus.CounterValue, float64(stats.ReclaimedBytes)),
		prometheus.MustNewConstMetric(cut, prometheus.CounterValue, float64(stats.CutBytes)),
	}
}

// causes labels a failed write by the first error that it matches.
var causes = []struct {
	label string
	err   error
}{
	{"disk_failed", braid.ErrWriteFailed},
	{"outcome_unknown", braid.ErrOutcomeUnknown},
	{"no_space", braid.ErrNoSpace},
	{"damaged", braid.ErrDamaged},
	{"conflict", braid.ErrConflict},
	{"invalid", braid.ErrInvalid},
	{"closed", braid.ErrClosed},
	{"canceled", context.Canceled},
	{"canceled", context.DeadlineExceeded},
}

const otherCause = "other"

func causeOf(err error) string {
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return cause.label
		}
	}
	return otherCause
}

// activity is the engine's observer: it counts and times what a writer does.
type activity struct {
	appends, syncs, rounds prometheus.Histogram
	messages, roundErrors  prometheus.Counter
	writeErrors            *prometheus.CounterVec
}

func newActivity() *activity {
	histogram := func(name, help string, buckets ...float64) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets})
	}
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: prefix + name, Help: help}
	}
	// An async append takes about a microsecond, and a sync on a busy disk seconds.
	latencies := []float64{
		1e-6, 5e-6, 25e-6, 1e-4, 25e-5, 5e-4, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10,
	}
	a := &activity{
		appends: histogram("append_duration_seconds",
			"Time from the call to the acknowledgement of a write that has messages.", latencies...),
		syncs: histogram("sync_duration_seconds", "Time that a sync of the commit log takes.", latencies[2:]...),
		rounds: histogram("cleaner_round_duration_seconds",
			"Time that a round of the background cleaner takes.", .001, .01, .1, 1, 10, 60, 300, 1800),
		messages: prometheus.NewCounter(counter("appended_messages_total",
			"Messages that have joined a queue, so no duplicates, and scheduled ones at their release.")),
		roundErrors: prometheus.NewCounter(counter("cleaner_errors_total",
			"Rounds of the background cleaner that failed.")),
		writeErrors: prometheus.NewCounterVec(counter("write_errors_total", "Writes that failed."), []string{"cause"}),
	}
	// A series that starts at 1 shows no increase, so each starts at 0.
	a.writeErrors.WithLabelValues(otherCause)
	for _, cause := range causes {
		a.writeErrors.WithLabelValues(cause.label)
	}
	return a
}

// Wrote records one write. It does not time a write that only moves cursors, because no producer waits for that.
func (a *activity) Wrote(took time.Duration, messages int, err error) {
	switch {
	case err != nil:
		a.writeErrors.WithLabelValues(causeOf(err)).Inc()
	case messages > 0:
		a.appends.Observe(took.Seconds())
		a.messages.Add(float64(messages))
	}
}

func (a *activity) Synced(took time.Duration) { a.syncs.Observe(took.Seconds()) }

func (a *activity) Cleaned(took time.Duration, err error) {
	a.rounds.Observe(took.Seconds())
	if err != nil && !errors.Is(err, braid.ErrClosed) {
		a.roundErrors.Inc()
	}
}

func (a *activity) parts() []prometheus.Collector {
	return []prometheus.Collector{a.appends, a.syncs, a.rounds, a.messages, a.roundErrors, a.writeErrors}
}

func (a *activity) describe(ch chan<- *prometheus.Desc) {
	for _, part := range a.parts() {
		part.Describe(ch)
	}
	for _, desc := range []*prometheus.Desc{cacheHits, cacheMisses, reclaimed, cut} {
		ch <- desc
	}
}

func (a *activity) collect(ch chan<- prometheus.Metric) {
	for _, part := range a.parts() {
		part.Collect(ch)
	}
}
