package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/metrics"
)

const usualLabels = 100

// printMetrics prints the gauges of a store, even of one that is not healthy, and then returns why not.
func (c *call) printMetrics(s *braid.Store) error {
	limit := cmp.Or(c.topicLimit(usualLabels), -1) // to the collector, zero is the default
	registry := prometheus.NewRegistry()
	// There is no later scrape, so this one waits for the surveys however long they take.
	registry.MustRegister(metrics.NewCollector(s, metrics.Options{
		MaxTopics: limit, MaxGroups: limit, Timeout: math.MaxInt64, Wait: math.MaxInt64,
	}))
	defer context.AfterFunc(c.ctx, func() { _ = s.Close() })() // it ends them; a reader has nothing to lose
	families, err := registry.Gather()
	if c.ctx.Err() != nil {
		err = c.ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("gather the metrics: %w", err)
	}

	stats, err := s.Stats(c.ctx)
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
		if _, err := expfmt.MetricFamilyToText(c.out, family); err != nil {
			return err
		}
	}
	return c.out.Flush()
}
