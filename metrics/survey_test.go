package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/engine/query"
)

func TestTheLargestTopicsHaveLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir(), braid.Options{})
		registry := watch(s, Options{MaxTopics: 1})
		put(t, s, "a", "0", 1, "x", "y")
		put(t, s, "b", "0", 1000, "x")
		put(t, s, "c", "0", 1, "x")
		scrape(t, registry).expect(t, values{"topics": 3, "topic_messages/b": 1, "topic_messages/": 3, "topic_queues/": 2}, "topic_messages/a")

		put(t, s, "c", "0", 1500, "y")
		scrape(t, registry).expect(t, values{"topic_messages/": 3}) // the same survey
		time.Sleep(time.Minute)
		scrape(t, registry).expect(t, values{"topic_messages/b": 1, "topic_messages/": 4})

		put(t, s, "c", "0", 1500, "z") // now it is twice as large
		time.Sleep(time.Minute)
		scrape(t, registry).expect(t, values{"topic_messages/c": 3, "topic_messages/": 3}, "topic_messages/b")
	})
}

func TestTheFirstGroupsKeepTheirLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, s := t.Context(), open(t, t.TempDir(), braid.Options{})
		registry, q := watch(s, Options{MaxGroups: 1}), s.Queue("t", "0")
		put(t, s, "t", "0", 1, "x", "y", "z")
		check(t, q.Cursor("worker").Commit(ctx, 2))
		scrape(t, registry).expect(t, values{"group_lag_messages/worker/t": 1})

		var b braid.Batch
		for i := range 1000 {
			check(t, b.CommitCursor(q.Cursor(fmt.Sprint("user", i)), braid.Offset(i%2)))
		}
		_, err := s.Write(ctx, &b)
		check(t, err)
		time.Sleep(time.Minute)
		scrape(t, registry).expect(t, values{
			"group_lag_messages/worker/t": 1, "group_cursors//": 1000, "group_lag_messages//": 2500, "group_max_lag_messages//": 3,
		}, "group_cursors/user0/t")
		scrape(t, watch(s, Options{})).expect(t, values{"group_cursors//": 901})
		scrape(t, watch(s, Options{MaxGroups: -1})).expect(t, values{"group_cursors//": 1001})
		scrape(t, watch(s, Options{Groups: []string{"worker", "absent", "", "worker"}})).expect(t, values{"group_cursors/worker/t": 1}, "group_cursors//")

		check(t, q.Cursor("worker").Delete(ctx))
		time.Sleep(time.Minute)
		scrape(t, registry).expect(t, nil, "group_cursors/worker/t")
		time.Sleep(time.Minute)
		scrape(t, registry).expect(t, values{"group_cursors/user0/t": 1, "group_cursors//": 999})
	})
}

func TestASlowSurveyHoldsUpNoScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		s := &survey{name: "slow", opts: Options{}.withDefaults(), logger: slog.New(slog.DiscardHandler)}
		s.measure = func(ctx context.Context) ([]prometheus.Metric, error) {
			if runs.Add(1) > 1 {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			time.Sleep(10 * time.Second)
			return []prometheus.Metric{topicCount.of(7)}, nil
		}
		began := time.Now()
		// at scrapes at a second since the start, and requires it to take so many seconds.
		at := func(second int, takes float64, wantRuns int64) values {
			t.Helper()
			start := began.Add(time.Duration(second) * time.Second)
			time.Sleep(time.Until(start))
			s.startIfDue()
			samples, _ := s.report()
			if took := time.Since(start); took.Seconds() != takes || runs.Load() != wantRuns {
				t.Errorf("the scrape at %d s took %v, after %d runs", second, took, runs.Load())
			}
			registry := prometheus.NewRegistry()
			registry.MustRegister(prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) {
				for _, m := range samples {
					ch <- m
				}
			}))
			return scrape(t, registry)
		}
		first := values{"topics": 7, "survey_timestamp_seconds/slow": float64(began.Unix())}

		at(0, 1, 1).expect(t, values{"survey_success/slow": 0}, "topics", "survey_timestamp_seconds/slow")
		at(5, 0, 1).expect(t, nil, "topics")
		at(11, 0, 1).expect(t, values{"survey_success/slow": 1, "survey_duration_seconds/slow": 10})
		at(209, 0, 1).expect(t, first) // it rests for twenty times ten seconds
		at(210, 1, 2).expect(t, first)
		timedOut := at(271, 0, 2)
		timedOut.expect(t, first)
		timedOut.expect(t, values{"survey_success/slow": 0, "survey_duration_seconds/slow": 60})
	})
}

func TestASurveyDoesNotWaitForACluster(t *testing.T) {
	s := &survey{opts: Options{}.withDefaults(), logger: slog.New(slog.DiscardHandler)}
	s.measure = func(ctx context.Context) ([]prometheus.Metric, error) {
		return nil, query.Current(ctx, func(context.Context) error { return errors.New("there is no leader") })
	}
	check(t, s.run().err)
}
