package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid/bench/internal/machine"
)

// A Workload is a row of the comparison.
type Workload struct {
	Name  string
	Unit  string
	Shape Shaper
	// Preloaded rows only read. Each contender's store is loaded once, and serves every run of every
	// such row of the same shape. The other rows start each run with an empty directory.
	Preloaded bool
	// Fresh rows are preloaded ones that read the store before it is compacted. They run before the others.
	Fresh   bool
	InOrder bool        // the row reads whole queues
	Plan    *AppendPlan // nil unless the row times appends
	ByKey   bool        // the row needs an index by key
	Cold    bool        // the row drops pages from the cache
	Measure func(*Trial) (Outcome, error)
}

// An Outcome is what one turn measured.
type Outcome struct {
	Value     float64
	Partial   bool  // the budget ended the turn early
	OwedBytes int64 // of background work, when the clock of a row of appends has stopped
}

func rateOf(done, wanted int, elapsed time.Duration) Outcome {
	return Outcome{Value: float64(done) / elapsed.Seconds(), Partial: done < wanted}
}

// Less is better in these units, and more in all the others.
const (
	timeUnit = "ms"
	DiskUnit = "bytes/message"
)

// LessIsBetter reports whether a lower value wins in a unit.
func LessIsBetter(unit string) bool { return unit == timeUnit || unit == DiskUnit }

// A Shaper sizes a row, given the number of messages in a full-sized one.
type Shaper func(messages int) Shape

// overQueues is a full-sized row. A small run has fewer queues, so that each gets minDepth messages.
func overQueues(queues, minDepth int) Shaper {
	return func(messages int) Shape { return Spread(messages, queues, minDepth) }
}

// OneIn is a row of 8 queues with a fraction of the messages.
func OneIn(n int) Shaper {
	return func(messages int) Shape { return Spread(messages/n, 8, 1) }
}

// withBodies is a row of large messages, with about as many bytes as a full-sized one.
func withBodies(bytes int) Shaper {
	return func(messages int) Shape {
		s := Spread(max(2, messages/(bytes/BodyBytes)), 8, 1)
		s.LargeBody = bytes
		return s
	}
}

const (
	// ManyWriters is how many goroutines append in the concurrent row.
	ManyWriters = 64
	// queryStride is how many queries go between readings of the clock, if there is a budget.
	queryStride = 16
	// messagesPerColdPage keeps a cold pass so short that it brings little of the store back.
	messagesPerColdPage = 4000
)

// Singly is the plan of one writer that makes single async appends.
var Singly = AppendPlan{Durability: Async, Writers: 1}

// Workloads lists the rows of the comparison, in the order in which they run.
var Workloads = slices.Concat(appendRows, fresh(readRows), readRows, lastRows)

var appendRows = []Workload{
	appendRow("append/async", OneIn(1), Singly),
	appendRow("append/async-10k-queues", overQueues(10_000, 2), Singly),
	appendRow("append/async-1m-queues", overQueues(1_000_000, 2), Singly),
	appendRow("append/batch-100", OneIn(1), AppendPlan{Durability: Async, Writers: 1, Batch: batchLength}),
	appendRow("append/durable-1-writer", OneIn(200), AppendPlan{Durability: Durable, Writers: 1}),
	appendRow("append/durable-64-writers", OneIn(10), AppendPlan{Durability: Durable, Writers: ManyWriters}),
	appendRow("append/async-4kib", withBodies(4<<10), Singly),
	appendRow("append/async-1mib", withBodies(Mebibyte), Singly),
}

var readRows = []Workload{
	inOrderRow("read/owned", Store.Read),
	inOrderRow("read/lent", Store.Scan),
	{
		Name: "read/newest-20", Unit: "pages/s", Shape: overQueues(100_000, PageLength),
		Preloaded: true, Measure: warmQueries((*Checker).NewestPages),
	},
	{
		Name: "read/newest-20-cold", Unit: "pages/s", Shape: overQueues(100_000, PageLength),
		Preloaded: true, Cold: true, Measure: coldPages,
	},
	{
		Name: "read/key-lookup", Unit: "lookups/s", Shape: OneIn(1),
		Preloaded: true, ByKey: true, Measure: warmQueries((*Checker).Lookups),
	},
	{
		Name: "read/time-seek", Unit: "seeks/s", Shape: OneIn(1),
		Preloaded: true, Measure: warmQueries((*Checker).Seeks),
	},
}

var lastRows = []Workload{
	{Name: "reopen/after-kill", Unit: timeUnit, Shape: OneIn(1), Measure: reopenAfterKill},
	{Name: "disk/after-close", Unit: DiskUnit, Shape: OneIn(1), Preloaded: true, Measure: diskBytes},
}

// fresh returns the rows that do the same reads before the store is compacted.
func fresh(rows []Workload) []Workload {
	rows = slices.Clone(rows)
	for i := range rows {
		rows[i].Name = strings.Replace(rows[i].Name, "read/", "read-fresh/", 1)
		rows[i].Fresh = true
	}
	return rows
}

// appendRow times the appends to a new store and the final sync.
func appendRow(name string, size Shaper, plan AppendPlan) Workload {
	measure := func(t *Trial) (result Outcome, err error) {
		offsets := make([]int64, t.Data.Messages())
		err = t.withConfig(t.configFor(plan), func(s Store) error {
			var written int
			elapsed, err := t.Profiler.Time(func() (err error) {
				written, err = plan.writeWithin(s, t.Data, offsets, t.Budget)
				return err
			})
			if err != nil {
				return err
			}
			result = rateOf(written, len(offsets), elapsed)
			result.OwedBytes, err = s.Owed()
			if err != nil {
				return err
			}
			t.Ledger, err = plan.VerifyWithin(s, t.Data, offsets[:written], t.Budget/AuditShare)
			return err
		})
		return result, err
	}
	return Workload{Name: name, Unit: "messages/s", Shape: size, Plan: &plan, Measure: measure}
}

// inOrderRow times reading every queue from start to end.
func inOrderRow(name string, read ReadMethod) Workload {
	measure := func(t *Trial) (Outcome, error) {
		result, err := warmRate(t, t.Data.Queues, 1, func(e *Checker, first, end int) error {
			for queue := first; queue < end; queue++ {
				if err := e.ReadQueue(read, queue); err != nil {
					return err
				}
			}
			return nil
		})
		result.Value *= float64(t.Data.Depth)
		return result, err
	}
	return Workload{Name: name, Unit: "messages/s", Shape: OneIn(1), Preloaded: true, InOrder: true, Measure: measure}
}

// warmQueries times random queries, one for every four messages in the store.
func warmQueries(ask func(*Checker, []Question) error) func(*Trial) (Outcome, error) {
	return func(t *Trial) (Outcome, error) {
		questions := t.Ledger.Questions(t.Data.Messages() / 4)
		return warmRate(t, len(questions), queryStride, func(e *Checker, first, end int) error {
			return ask(e, questions[first:end])
		})
	}
}

// warmRate opens a loaded store and goes through so many operations twice. The first pass fills the
// store's caches, compares every record in full, and goes as far as the budget allows. The second
// repeats just that much, and is timed.
func warmRate(
	t *Trial, operations, stride int, pass func(e *Checker, first, end int) error,
) (result Outcome, err error) {
	err = t.withLoaded(func(s Store) error {
		e := &Checker{Store: s, Ledger: t.Ledger, Stride: 1}
		done, err := t.Budget.run(operations, stride, func(first, end int) error { return pass(e, first, end) })
		if err != nil {
			return err
		}
		e.Stride = TimedStride
		elapsed, err := t.Profiler.Time(func() error { return pass(e, 0, done) })
		result = rateOf(done, operations, elapsed)
		return err
	})
	return result, err
}

// coldPages times newest pages in a store just opened, whose files have left the page cache. They are
// dropped on both sides of the opening, because the kernel keeps the pages that a store has mapped.
func coldPages(t *Trial) (result Outcome, err error) {
	questions := t.Ledger.Questions(max(queryStride, t.Data.Messages()/messagesPerColdPage))
	drop := func() error { return errors.Join(machine.FlushFileSystem(t.Dir), machine.DropPages(t.Dir)) }
	if err := drop(); err != nil {
		return result, fmt.Errorf("drop pages: %w", err)
	}
	err = t.withLoaded(func(s Store) error {
		if err := drop(); err != nil {
			return fmt.Errorf("drop pages: %w", err)
		}
		e, done := &Checker{Store: s, Ledger: t.Ledger, Stride: 1}, 0
		// A cold pass speeds up as it goes, so a budget would count against a peer. Only one that is
		// many times over its budget is stopped.
		const leeway = 5
		elapsed, err := t.Profiler.Time(func() (err error) {
			done, err = (leeway * t.Budget).run(len(questions), 1, func(first, end int) error {
				return e.NewestPages(questions[first:end])
			})
			return err
		})
		result = rateOf(done, len(questions), elapsed)
		return err
	})
	return result, err
}

// reopenAfterKill has another process write and sync the dataset, kills it, and times the opening
// of its store for writing, and the reading of a newest page. The files' pages are still in memory, as they are
// after a real kill.
func reopenAfterKill(t *Trial) (Outcome, error) {
	d := t.Data
	orders := contenderOrders{
		Contender: t.Contender.Name, Dir: t.Dir, Queues: d.Queues, Depth: d.Depth, Seed: d.Seed, Budget: t.Budget,
	}
	written, err := WriteAndKill(contenderVariable, orders)
	if err != nil {
		return Outcome{}, err
	}
	offsets := make([]int64, written)
	for i := range offsets {
		offsets[i] = int64(i / d.Queues)
	}
	lastQueue := int(d.QueueOf[written-1])
	var s Store
	var page []Record
	elapsed, err := t.Profiler.Time(func() (err error) {
		s, err = t.Contender.Open(t.configFor(LoadPlan))
		if err != nil {
			return err
		}
		page, err = s.Newest(lastQueue, make([]Record, PageLength))
		if err != nil {
			return errors.Join(err, s.Close())
		}
		return nil
	})
	if err != nil {
		return Outcome{}, fmt.Errorf("after the kill: %w", err)
	}
	return Outcome{Value: elapsed.Seconds() * 1000, Partial: written < d.Messages()}, Using(s, func(s Store) error {
		ledger, err := LoadPlan.VerifyWithin(s, d, offsets, t.Budget/AuditShare)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			return Wrongf("the first page after the kill is empty")
		}
		return ledger.CheckRecord(lastQueue, offsets[written-1], page[len(page)-1])
	})
}

// diskBytes measures all the files of a compacted store. The store is opened once more first, both to
// show that those files hold the messages and to let it delete logs that it kept for reuse.
func diskBytes(t *Trial) (Outcome, error) {
	if err := t.withLoaded(func(s Store) error { return auditWithin(s, t.Ledger, t.Budget/AuditShare) }); err != nil {
		return Outcome{}, err
	}
	usage, err := machine.MeasureDirectory(t.Dir)
	return Outcome{Value: float64(usage.Bytes) / float64(t.Data.Messages())}, err
}
