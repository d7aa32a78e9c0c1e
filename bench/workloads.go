package main

import (
	"errors"
	"fmt"
	"time"
)

// A workload is a row of the comparison.
type workload struct {
	name  string
	unit  string
	shape shaper
	// preloaded rows only read. Each contender's store is loaded once, and serves every run of every
	// such row of the same shape. The other rows start each run with an empty directory.
	preloaded bool
	plan      *appendPlan // nil unless the row times appends
	byKey     bool        // the row needs an index by key
	cold      bool        // the row drops pages from the cache
	measure   func(*trial) (outcome, error)
}

// An outcome is what one turn measured.
type outcome struct {
	value   float64
	partial bool // the budget ended the turn early
}

func rateOf(done, wanted int, elapsed time.Duration) outcome {
	return outcome{float64(done) / elapsed.Seconds(), done < wanted}
}

// Less is better in these units, and more in all the others.
const (
	timeUnit = "ms"
	diskUnit = "bytes/message"
)

func lessIsBetter(unit string) bool { return unit == timeUnit || unit == diskUnit }

// A shaper sizes a row, given the number of messages in a full-sized one.
type shaper func(messages int) shape

// overQueues is a full-sized row. A small run has fewer queues, so that each gets minDepth messages.
func overQueues(queues, minDepth int) shaper {
	return func(messages int) shape { return spread(messages, queues, minDepth) }
}

// oneIn is a row of 8 queues with a fraction of the messages.
func oneIn(n int) shaper {
	return func(messages int) shape { return spread(messages/n, 8, 1) }
}

// withBodies is a row of large messages, with about as many bytes as a full-sized one.
func withBodies(bytes int) shaper {
	return func(messages int) shape {
		s := spread(max(2, messages/(bytes/bodyBytes)), 8, 1)
		s.largeBody = bytes
		return s
	}
}

const (
	manyWriters = 64
	// queryStride is how many queries go between readings of the clock, if there is a budget.
	queryStride = 16
	// messagesPerColdPage keeps a cold pass so short that it brings little of the store back.
	messagesPerColdPage = 4000
)

var singly = appendPlan{durability: async, writers: 1}

var workloads = []workload{
	appendRow("append/async", oneIn(1), singly),
	appendRow("append/async-10k-queues", overQueues(10_000, 2), singly),
	appendRow("append/async-1m-queues", overQueues(1_000_000, 2), singly),
	appendRow("append/batch-100", oneIn(1), appendPlan{durability: async, writers: 1, batch: batchLength}),
	appendRow("append/durable-1-writer", oneIn(200), appendPlan{durability: durable, writers: 1}),
	appendRow("append/durable-64-writers", oneIn(10), appendPlan{durability: durable, writers: manyWriters}),
	appendRow("append/async-4kib", withBodies(4<<10), singly),
	appendRow("append/async-1mib", withBodies(mebibyte), singly),
	inOrderRow("read/owned", store.read),
	inOrderRow("read/lent", store.scan),
	{name: "read/newest-20", unit: "pages/s", shape: overQueues(100_000, pageLength), preloaded: true, measure: warmQueries((*examiner).newestPages)},
	{name: "read/newest-20-cold", unit: "pages/s", shape: overQueues(100_000, pageLength), preloaded: true, cold: true, measure: coldPages},
	{name: "read/key-lookup", unit: "lookups/s", shape: oneIn(1), preloaded: true, byKey: true, measure: warmQueries((*examiner).lookups)},
	{name: "read/time-seek", unit: "seeks/s", shape: oneIn(1), preloaded: true, measure: warmQueries((*examiner).seeks)},
	{name: "reopen/after-kill", unit: timeUnit, shape: oneIn(1), measure: reopenAfterKill},
	{name: "disk/after-close", unit: diskUnit, shape: oneIn(1), preloaded: true, measure: diskBytes},
}

// appendRow times the appends to a new store and the final sync.
func appendRow(name string, size shaper, plan appendPlan) workload {
	measure := func(t *trial) (result outcome, err error) {
		offsets := make([]int64, t.data.messages())
		err = t.withConfig(t.configFor(plan), func(s store) error {
			var written int
			elapsed, err := t.profiler.time(func() (err error) {
				written, err = plan.writeWithin(s, t.data, offsets, t.budget)
				return err
			})
			if err != nil {
				return err
			}
			result = rateOf(written, len(offsets), elapsed)
			t.ledger, err = plan.verifyWithin(s, t.data, offsets[:written], t.budget/auditShare)
			return err
		})
		return result, err
	}
	return workload{name: name, unit: "messages/s", shape: size, plan: &plan, measure: measure}
}

// inOrderRow times reading every queue from start to end.
func inOrderRow(name string, read readMethod) workload {
	measure := func(t *trial) (outcome, error) {
		result, err := warmRate(t, t.data.queues, 1, func(e *examiner, first, end int) (err error) {
			for queue := first; queue < end && err == nil; queue++ {
				err = e.readQueue(read, queue)
			}
			return err
		})
		result.value *= float64(t.data.depth)
		return result, err
	}
	return workload{name: name, unit: "messages/s", shape: oneIn(1), preloaded: true, measure: measure}
}

// warmQueries times random queries, one for every four messages in the store.
func warmQueries(ask func(*examiner, []question) error) func(*trial) (outcome, error) {
	return func(t *trial) (outcome, error) {
		questions := t.ledger.questions(t.data.messages() / 4)
		return warmRate(t, len(questions), queryStride, func(e *examiner, first, end int) error { return ask(e, questions[first:end]) })
	}
}

// warmRate opens a loaded store and goes through so many operations twice. The first pass fills the
// store's caches, compares every record in full, and goes as far as the budget allows. The second
// repeats just that much, and is timed.
func warmRate(t *trial, operations, stride int, pass func(e *examiner, first, end int) error) (result outcome, err error) {
	err = t.withLoaded(func(s store) error {
		e := &examiner{store: s, ledger: t.ledger, stride: 1}
		done, err := t.budget.spend(operations, stride, func(first, end int) error { return pass(e, first, end) })
		if err != nil {
			return err
		}
		e.stride = timedStride
		elapsed, err := t.profiler.time(func() error { return pass(e, 0, done) })
		result = rateOf(done, operations, elapsed)
		return err
	})
	return result, err
}

// coldPages times newest pages in a store just opened, whose files have left the page cache. They are
// dropped on both sides of the opening, because the kernel keeps the pages that a store has mapped.
func coldPages(t *trial) (result outcome, err error) {
	questions := t.ledger.questions(max(queryStride, t.data.messages()/messagesPerColdPage))
	drop := func() error { return errors.Join(flushFileSystem(t.dir), dropPages(t.dir)) }
	if err := drop(); err != nil {
		return result, fmt.Errorf("drop pages: %w", err)
	}
	err = t.withLoaded(func(s store) error {
		if err := drop(); err != nil {
			return fmt.Errorf("drop pages: %w", err)
		}
		e, done := &examiner{store: s, ledger: t.ledger, stride: 1}, 0
		// A cold pass speeds up as it goes, so a budget would count against a peer. Only one that is
		// hopelessly slow is stopped.
		const leeway = 5
		elapsed, err := t.profiler.time(func() (err error) {
			done, err = (leeway * t.budget).spend(len(questions), 1, func(first, end int) error { return e.newestPages(questions[first:end]) })
			return err
		})
		result = rateOf(done, len(questions), elapsed)
		return err
	})
	return result, err
}

// reopenAfterKill has another process write and sync the dataset, kills it, and times the opening
// of its store for writing. The files' pages are still in memory, as they are after a real kill.
func reopenAfterKill(t *trial) (outcome, error) {
	d := t.data
	written, err := writeAndKill(writerOrders{Dir: t.dir, Queues: d.queues, Depth: d.depth, Seed: d.seed, Contender: t.contender.name, Budget: t.budget})
	if err != nil {
		return outcome{}, err
	}
	var s store
	elapsed, err := t.profiler.time(func() (err error) {
		s, err = t.contender.open(t.configFor(loadPlan))
		return err
	})
	if err != nil {
		return outcome{}, fmt.Errorf("after the kill: %w", err)
	}
	offsets := make([]int64, written)
	for i := range offsets {
		offsets[i] = int64(i / d.queues)
	}
	return outcome{elapsed.Seconds() * 1000, written < d.messages()}, using(s, func(s store) error {
		_, err := loadPlan.verifyWithin(s, d, offsets, t.budget/auditShare)
		return err
	})
}

// diskBytes measures all the files of a settled store. The store is opened once more first, both to
// show that those files hold the messages and to let it delete logs that it kept for reuse.
func diskBytes(t *trial) (outcome, error) {
	if err := t.withLoaded(func(s store) error { return auditWithin(s, t.ledger, t.budget/auditShare) }); err != nil {
		return outcome{}, err
	}
	usage, err := measureDirectory(t.dir)
	return outcome{value: float64(usage.bytes) / float64(t.data.messages())}, err
}
