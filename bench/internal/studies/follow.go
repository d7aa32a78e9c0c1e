package studies

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

const (
	messagesPerTopic = 200 // of -messages: 10,000 topics at the full size
	maxProbes        = 2000
	// probePause lets the store finish with one probe, the group's commit included, before the next.
	probePause = 2 * time.Millisecond

	// The busy topic gets a batch in each period, or as near to that as the store allows.
	busyBatch  = 200
	busyPeriod = time.Millisecond
)

// followStudy measures a store with many queues, a follower for each topic and a group over them all:
// what it costs while nothing happens, and how soon a message reaches its follower.
func followStudy(name string, follow followFunc, d harness.Durability) Study {
	size := func(messages int) harness.Shape {
		return harness.Shape{Queues: messages / messagesPerTopic * queuesPerTopic, Depth: 1}
	}
	return Study{name, size, func(t *harness.Trial) (figures []Figure, err error) {
		if err := t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
			return fillTopics(db, t.Data)
		}); err != nil {
			return nil, err
		}
		before := readProcessUsage()
		err = t.WithBraid(braid.Options{Async: d == harness.Async}, func(db *braid.Store) (err error) {
			a := newSubscriberSet(db, t.Data.Queues/queuesPerTopic)
			if err = a.start(follow); err == nil {
				figures, err = measureSubscribers(t, a, before)
			}
			// A follower's failure cancels the measurement, so it is the better error to report.
			if failure := a.stop(); failure != nil {
				return failure
			}
			return err
		})
		return figures, err
	}}
}

func fillTopics(db *braid.Store, data *harness.Dataset) error {
	for i := range data.Queues {
		q := db.Queue(strconv.Itoa(i/queuesPerTopic), strconv.Itoa(i%queuesPerTopic))
		if _, err := q.Append(context.Background(), braid.Message{Body: data.Message(i).Body}); err != nil {
			return err
		}
	}
	return nil
}

// A processUsage is what the process holds at one moment.
type processUsage struct {
	heapBytes, stackBytes int64
	goroutines            int
}

func readProcessUsage() processUsage {
	heap := machine.LiveHeapBytes()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return processUsage{heap, int64(stats.StackInuse), runtime.NumGoroutine()}
}

func measureSubscribers(t *harness.Trial, a *subscriberSet, before processUsage) ([]Figure, error) {
	catchingUp, err := harness.Stopwatch(a.awaitGroup)
	if err == nil {
		err = harness.AwaitQuiet(a.db, t.QuietPeriod)
	}
	if err != nil {
		return nil, err
	}
	// The collection keeps the runtime's own, every two minutes, out of the idle time. The pause is for
	// the runtime to give back what it frees.
	now := readProcessUsage()
	time.Sleep(t.Idle / 2)
	began, _ := machine.ProcessCPU()
	time.Sleep(t.Idle)
	ended, known := machine.ProcessCPU()
	figures := []Figure{
		measured("topics, each with a follower", float64(a.topics)),
		measured("group's first pass over all queues, s", catchingUp.Seconds()),
		{"idle CPU, ms a second", (ended - began).Seconds() * 1000 / t.Idle.Seconds(), known},
		measured("goroutines besides the followers", float64(now.goroutines-before.goroutines-a.topics)),
		measured("live heap, MiB", float64(now.heapBytes-before.heapBytes)/harness.Mebibyte),
		measured("stacks of the process, MiB", float64(now.stackBytes)/harness.Mebibyte),
	}

	random := t.Data.Random()
	var quiet, busy []time.Duration
	var rate float64
	_, err = t.Profiler.Time(func() (err error) {
		if quiet, err = a.probe(t.Data, random); err != nil {
			return err
		}
		rate, err = a.whileBusy(t.Data, func() (err error) {
			busy, err = a.probe(t.Data, random)
			return err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	figures = slices.Concat(figures, delayFigures("quiet", quiet), delayFigures("busy", busy))
	return append(figures, measured("busy: other topic's messages/s", rate)), a.awaitGroup()
}

func delayFigures(when string, delays []time.Duration) []Figure {
	slices.Sort(delays)
	micros := func(percentile int) float64 { return delays[(len(delays)*percentile+99)/100-1].Seconds() * 1e6 }
	return []Figure{
		measured(when+": append to follower, median, µs", micros(50)),
		measured(when+": append to follower, 99th percentile, µs", micros(99)),
		measured(when+": append to follower, longest, µs", micros(100)),
	}
}

// probe appends to random topics, one message at a time, and returns the delays from the start of
// each Append to the loop of its follower.
func (a *subscriberSet) probe(data *harness.Dataset, random *rand.Rand) ([]time.Duration, error) {
	delays := make([]time.Duration, min(maxProbes, a.topics))
	for i := range delays {
		time.Sleep(probePause)
		topic, body := random.IntN(a.topics), data.Message(i).Body
		q := a.db.Queue(strconv.Itoa(topic), "0")
		a.unhandled.Add(1)
		start := time.Now()
		receipt, err := q.Append(a.ctx, braid.Message{Body: body})
		if err != nil {
			return nil, err
		}
		got, err := receive(a.ctx, a.arrivals)
		if err != nil {
			return nil, fmt.Errorf("wait for follower %d: %w", topic, err)
		}
		if got.follower != topic || got.record.ID() != receipt.ID() || !bytes.Equal(got.record.Body, body) {
			return nil, fmt.Errorf("after %+v, follower %d was given %+v", receipt, got.follower, got.record)
		}
		delays[i] = got.at.Sub(start)
	}
	return delays, nil
}

// whileBusy writes to the busy topic, which the group consumes too, for as long as a step runs. It
// returns the messages that it wrote in a second.
func (a *subscriberSet) whileBusy(data *harness.Dataset, step func() error) (rate float64, err error) {
	var b braid.Batch
	for i := range busyBatch {
		if err := b.Append(busyTopic, "0", braid.Message{Body: data.Message(i % data.Messages()).Body}); err != nil {
			return 0, err
		}
	}
	stepped, start := make(chan error, 1), time.Now()
	go func() { stepped <- step() }()
	for batches := 1; ; batches++ {
		a.unhandled.Add(busyBatch)
		if _, err := a.db.Write(a.ctx, &b); err != nil {
			return 0, errors.Join(err, <-stepped)
		}
		time.Sleep(time.Until(start.Add(time.Duration(batches) * busyPeriod)))
		if len(stepped) > 0 {
			return float64(batches*busyBatch) / time.Since(start).Seconds(), <-stepped
		}
	}
}
