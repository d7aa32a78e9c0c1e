// Package metrics reports on a Braid store to Prometheus. Register the result of [NewCollector], as the example does.
//
// No metric has a label for the queue, and those for topics and groups are bounded. What takes time in
// proportion to the store is measured by surveys, which a scrape starts in the background and whose
// results later scrapes repeat. A collector that nobody scrapes runs none.
//
// docs/metrics.md lists the metrics.
package metrics

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
)

// Options bound what a collector costs. A field that is zero takes its default. Durations must not be
// negative.
type Options struct {
	// MaxTopics is how many of the largest topics get series of their own: 100 by default, and none if
	// it is negative. The rest share one, whose topic is empty.
	MaxTopics int
	// MaxGroups is how many pairs of a group and a topic get series of their own: 100 by default, and
	// none if it is negative. The first that are found keep theirs while they have a cursor. The rest
	// share one, whose group and topic are empty.
	MaxGroups int
	// Groups, unless it is empty, names the only groups to measure. Give it where each user is a group.
	Groups []string

	// Interval is the least time from the end of a survey to its next start, one minute by default. A
	// survey also stays idle for twenty times as long as it has run.
	Interval time.Duration
	// Timeout is how long a survey may run, one minute by default.
	Timeout time.Duration
	// Wait is how long after a survey's start scrapes wait for it, one second by default. From then on
	// they report the one before.
	Wait time.Duration
}

const defaultMaxLabels = 100

func (o Options) withDefaults() Options {
	o.MaxTopics = max(cmp.Or(o.MaxTopics, defaultMaxLabels), 0)
	o.MaxGroups = max(cmp.Or(o.MaxGroups, defaultMaxLabels), 0)
	o.Groups = slices.Compact(slices.Sorted(slices.Values(o.Groups)))
	o.Interval = cmp.Or(o.Interval, time.Minute)
	o.Timeout = cmp.Or(o.Timeout, time.Minute)
	o.Wait = cmp.Or(o.Wait, time.Second)
	return o
}

type collector struct {
	store    *braid.Store
	dir      string
	activity *activity // nil for a read-only store
	surveys  []*survey
}

// NewCollector returns the collector of a store. It times the store's writes from this call until the
// store is closed, so make one for each store. To put several in one registry, give each a label with
// [prometheus.WrapRegistererWith].
//
// In a cluster it reports on the node as it is, and asks no other.
//
// A read-only store has gauges only. A closed one has braid_up 0 and what was counted of its writes.
// A failure of the store never fails a scrape: it shows in the metrics, and its cause goes to the store's logger.
func NewCollector(store *braid.Store, opts Options) prometheus.Collector {
	opts = opts.withDefaults()
	e := engine.Of(store)
	c := &collector{store: store, dir: e.Dir()}
	if !errors.Is(e.Writable(context.Background()), braid.ErrReadOnly) {
		c.activity = newActivity()
		e.Observe(c.activity)
	}
	topics := &topicSurvey{store: store, limit: opts.MaxTopics}
	groups := &groupSurvey{store: store, limit: opts.MaxGroups, only: opts.Groups}
	c.surveys = []*survey{
		{name: "topics", measure: topics.measure},
		{name: "groups", measure: groups.measure},
		{name: "pending", measure: pendingSurvey{store}.measure},
	}
	for _, s := range c.surveys {
		s.opts = opts
		s.logger = e.Logger()
	}
	return c
}

// Describe implements [prometheus.Collector].
func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	for _, g := range slices.Concat(stateGauges, surveyGauges, topicGauges, groupGauges, pendingGauges) {
		ch <- g.desc
	}
	if c.activity != nil {
		c.activity.describe(ch)
	}
}

// Collect implements [prometheus.Collector].
func (c *collector) Collect(ch chan<- prometheus.Metric) {
	if c.activity != nil {
		c.activity.collect(ch)
	}
	for _, m := range c.sample() {
		ch <- m
	}
}

// stateTimeout bounds what a scrape asks the store itself, which a stalled disk can hold up.
const stateTimeout = 5 * time.Second

// sample reads the store's state, starts the surveys that are due, and returns the state with their latest results.
func (c *collector) sample() []prometheus.Metric {
	ctx, cancel := context.WithTimeout(query.AllowStale(context.Background()), stateTimeout)
	defer cancel()
	stats, err := c.store.Stats(ctx)
	if err != nil {
		return c.down(err)
	}
	settings, err := c.store.Settings(ctx, "")
	if err != nil {
		return c.down(err)
	}

	for _, s := range c.surveys {
		s.startIfDue()
	}
	var samples []prometheus.Metric
	sound := stats.Health == nil
	for _, s := range c.surveys {
		found, err := s.report()
		samples = append(samples, found...)
		if errors.Is(err, braid.ErrDamaged) {
			sound = false
		}
	}
	if c.activity != nil {
		samples = append(samples, countersOf(stats)...)
	}
	return slices.Concat(samples, stateOf(stats, sound), capOf(settings), diskOf(c.dir))
}

// down returns the metrics of a store that does not answer, and logs why unless it is closed.
func (c *collector) down(cause error) []prometheus.Metric {
	if !errors.Is(cause, braid.ErrClosed) {
		engine.Of(c.store).Logger().Warn("the store gives no metrics", "error", cause)
	}
	return []prometheus.Metric{up.of(0), healthy.of(0)}
}
