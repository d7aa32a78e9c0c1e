package metrics

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/engine/query"
)

// restFactor keeps a survey to a twentieth of one core, however large the store.
const restFactor = 20

var (
	surveySuccess  = newGauge("survey_success", "1 if the survey's last run succeeded, and 0 if it failed or none has ended.", "survey")
	surveyDuration = newGauge("survey_duration_seconds", "Time that the survey's last run took.", "survey")
	surveyTime     = newGauge("survey_timestamp_seconds", "When the run began whose figures are reported.", "survey")

	surveyGauges = []gauge{surveySuccess, surveyDuration, surveyTime}
)

// A survey is a measurement that is too dear for every scrape. One run goes on at a time, on a goroutine
// that ends at its timeout or when the store closes. A run that fails leaves the figures of the last
// good one, since part of a sum would look like good news.
type survey struct {
	name    string
	measure func(context.Context) ([]prometheus.Metric, error)
	opts    Options
	logger  *slog.Logger

	mu      sync.Mutex
	running bool
	awaited <-chan struct{} // closed when the latest run has ended, or has been waited for enough
	due     time.Time
	last    *run // nil until one has ended
	good    *run // nil until one has succeeded
}

type run struct {
	began   time.Time
	took    time.Duration
	samples []prometheus.Metric
	err     error
}

func (s *survey) startIfDue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running || time.Now().Before(s.due) {
		return
	}
	waiting, stopWaiting := context.WithTimeout(context.Background(), s.opts.Wait)
	s.running, s.awaited = true, waiting.Done()
	go func() {
		defer stopWaiting()
		s.record(s.run())
	}()
}

func (s *survey) run() *run {
	// A node reports on itself, and most needs to when its cluster has no leader to wait for.
	ctx, cancel := context.WithTimeout(query.AllowStale(context.Background()), s.opts.Timeout)
	defer cancel()
	r := &run{began: time.Now()}
	r.samples, r.err = s.measure(ctx)
	r.took = time.Since(r.began)
	if r.err != nil && !errors.Is(r.err, braid.ErrClosed) {
		s.logger.Warn("a survey for the metrics failed", "survey", s.name, "error", r.err)
	}
	return r
}

func (s *survey) record(r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.last, s.due = false, r, time.Now().Add(max(s.opts.Interval, restFactor*r.took))
	if r.err == nil {
		s.good = r
	}
}

// report returns the latest figures, and why the last run failed if it did. It follows startIfDue.
func (s *survey) report() (samples []prometheus.Metric, err error) {
	s.mu.Lock()
	awaited := s.awaited
	s.mu.Unlock()
	<-awaited

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.good != nil {
		samples = append(slices.Clone(s.good.samples), surveyTime.instant(s.good.began, s.name))
	}
	if s.last != nil {
		samples, err = append(samples, surveyDuration.of(s.last.took.Seconds(), s.name)), s.last.err
	}
	return append(samples, surveySuccess.flag(s.last != nil && err == nil, s.name)), err
}
