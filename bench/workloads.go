package main

import "fmt"

// A workload is a row of the comparison.
type workload struct {
	name  string
	unit  string
	shape shaper
	// preloaded rows only read. Each contender's store is loaded once, and serves all its runs.
	// The other rows start each run with an empty folder.
	preloaded bool
	measure   func(*trial) (float64, error)
}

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

var workloads = []workload{
	appendRow("append/async", oneIn(1), appendPlan{durability: async, writers: 1}),
	appendRow("append/async-10k-queues", overQueues(10_000, 2), appendPlan{durability: async, writers: 1}),
	appendRow("append/async-1m-queues", overQueues(1_000_000, 2), appendPlan{durability: async, writers: 1}),
	appendRow("append/batch-100", oneIn(1), appendPlan{durability: async, writers: 1, batched: true}),
	appendRow("append/durable-1-writer", oneIn(200), appendPlan{durability: durable, writers: 1}),
	appendRow("append/durable-64-writers", oneIn(10), appendPlan{durability: durable, writers: 64}),
	inOrderRow("read/owned", store.read),
	inOrderRow("read/lent", store.scan),
	queryRow("read/newest-20", "pages/s", overQueues(100_000, pageLength), (*examiner).newestPages),
	queryRow("read/key-lookup", "lookups/s", oneIn(1), (*examiner).lookups),
	queryRow("read/time-seek", "seeks/s", oneIn(1), (*examiner).seeks),
	{name: "disk/after-close", unit: "bytes/message", shape: oneIn(1), measure: diskBytes},
}

// appendRow times the appends to a new store and the final sync.
func appendRow(name string, size shaper, plan appendPlan) workload {
	measure := func(t *trial) (rate float64, err error) {
		offsets := make([]int64, t.data.messages())
		err = t.withStore(plan.durability, func(s store) error {
			elapsed, err := t.profiler.time(func() error { return plan.write(s, t.data, offsets) })
			if err != nil {
				return err
			}
			rate = float64(len(offsets)) / elapsed.Seconds()
			_, err = plan.verify(s, t.data, offsets)
			return err
		})
		return rate, err
	}
	return workload{name: name, unit: "messages/s", shape: size, measure: measure}
}

// inOrderRow times reading every queue from start to end.
func inOrderRow(name string, read readMethod) workload {
	measure := func(t *trial) (float64, error) {
		return warmRate(t, t.data.messages(), func(e *examiner) (err error) {
			for queue := 0; queue < t.data.queues && err == nil; queue++ {
				err = e.readQueue(read, queue)
			}
			return err
		})
	}
	return workload{name: name, unit: "messages/s", shape: oneIn(1), preloaded: true, measure: measure}
}

// queryRow times random queries, one for every four messages in the store.
func queryRow(name, unit string, size shaper, ask func(*examiner, []question) error) workload {
	measure := func(t *trial) (float64, error) {
		questions := t.ledger.questions(t.data.messages() / 4)
		return warmRate(t, len(questions), func(e *examiner) error { return ask(e, questions) })
	}
	return workload{name: name, unit: unit, shape: size, preloaded: true, measure: measure}
}

// warmRate opens a loaded store and makes a pass of so many operations twice. The first time fills
// the store's caches and compares every record in full. The second is timed.
func warmRate(t *trial, operations int, pass func(*examiner) error) (rate float64, err error) {
	err = t.withStore(async, func(s store) error {
		if err := pass(&examiner{store: s, ledger: t.ledger, stride: 1}); err != nil {
			return err
		}
		e := &examiner{store: s, ledger: t.ledger, stride: timedStride}
		elapsed, err := t.profiler.time(func() error { return pass(e) })
		rate = float64(operations) / elapsed.Seconds()
		return err
	})
	return rate, err
}

// diskBytes measures all the files of a settled store. The store is opened once more first, both to
// show that those files hold the messages and to let it delete logs that it kept for reuse.
func diskBytes(t *trial) (float64, error) {
	if err := t.load(); err != nil {
		return 0, fmt.Errorf("load: %w", err)
	}
	if err := t.withStore(async, func(s store) error { return audit(s, t.ledger) }); err != nil {
		return 0, err
	}
	usage, err := measureFolder(t.dir)
	return float64(usage.bytes) / float64(t.data.messages()), err
}
