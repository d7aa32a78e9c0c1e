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

// idleFactor keeps a survey to a twentieth of one core, however large the store.
const idleFactor = 20

var (
	surveySuccess = newGauge("survey_success",
		"1 if the survey's last run succeeded, and 0 if it failed or none has ended.", "survey")
	surveyDuration = newGauge("survey_duration_seconds", "Time that the survey's last run took.", "survey")
	surveyTime     = newGauge("survey_timestamp_seconds", "When the run began whose figures are reported.", "survey")

	surveyGauges = []gauge{surveySuccess, surveyDuration, surveyTime}
)

// A survey is a measurement that is too expensive for every scrape. It has one run at a time, on a goroutine that ends
// at its timeout or when the store closes. After a failed run, the figures of the last good one are still reported,
// because a partial sum would look like good news.
type survey struct {
	name    string
	measure func(context.Context) ([]prometheus.Metric, error)
	opts    Options
	logger  *slog.Logger

	mu       sync.Mutex
	running  bool
	waitOver <-chan struct{} // closed when the latest run has ended, or Options.Wait has passed
	due      time.Time
	last     *run // nil until one has ended
	lastGood *run // nil until one has succeeded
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
	s.running = true
	s.waitOver = waiting.Done()
	go func() {
		defer stopWaiting()
		s.record(s.run())
	}()
}

func (s *survey) run() *run {
	// A node must report on itself even when its cluster has no leader, so it does not wait for one.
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
	s.running = false
	s.last = r
	s.due = time.Now().Add(max(s.opts.Interval, idleFactor*r.took))
	if r.err == nil {
		s.lastGood = r
	}
}

// report waits for the current run, for at most Options.Wait from its start. It returns the latest figures, and the
// error of the last run if that failed. startIfDue must have been called before.
func (s *survey) report() (samples []prometheus.Metric, err error) {
	s.mu.Lock()
	awaited := s.waitOver
	s.mu.Unlock()
	<-awaited

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastGood != nil {
		samples = append(slices.Clone(s.lastGood.samples), surveyTime.instant(s.lastGood.began, s.name))
	}
	if s.last != nil {
		samples = append(samples, surveyDuration.of(s.last.took.Seconds(), s.name))
		err = s.last.err
	}
	return append(samples, surveySuccess.flag(s.last != nil && err == nil, s.name)), err
}
