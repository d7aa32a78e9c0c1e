package harness

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/braidlog/braid/internal/base/childproc"
)

// A writerReport is the one event that a writer process sends to its parent.
type writerReport struct {
	Written int    // messages appended
	Error   string // empty if the writer succeeded
}

// WriteAndKill runs this program again as the writer that [ServeWriter] serves under a variable, and kills
// it once its last append has returned. It returns how many messages the writer appended.
func WriteAndKill(variable string, orders any) (int, error) {
	reports := make(chan writerReport, 1)
	child, err := childproc.Start(variable, orders, func(r writerReport) { reports <- r })
	if err != nil {
		return 0, fmt.Errorf("start the writer: %w", err)
	}
	var r writerReport
	select {
	case r = <-reports:
	case <-child.Broken():
		r.Error = "it ended early"
	}
	err = child.Kill()
	if r.Error != "" {
		return 0, errors.Join(fmt.Errorf("the writer: %s", r.Error), err)
	}
	return r.Written, err
}

// ServeWriter returns at once, unless [WriteAndKill] has started this process with the variable. Then it calls
// write, which returns its open store and how many messages it appended, and waits to be killed.
func ServeWriter[O any](variable string, write func(orders O) (Store, int, error)) {
	childproc.ServeIfAsked(variable, func(orders O, report func(writerReport)) error {
		s, written, err := write(orders)
		if err != nil {
			return err
		}
		defer runtime.KeepAlive(s) // no finalizer may close it before the kill
		report(writerReport{Written: written})
		select {}
	}, func(err error) writerReport { return writerReport{Error: err.Error()} })
}

// contenderVariable holds the contenderOrders of a writer process.
const contenderVariable = "BRAID_BENCH_WRITER"

// contenderOrders ask a writer process to load a dataset into one contender's store.
type contenderOrders struct {
	Contender     string
	Dir           string
	Queues, Depth int
	Seed          uint64
	Budget        Budget
}

// ServeContenderWriter returns at once, unless this process is the writer of the row reopen/after-kill. That
// writer ends with a sync, because not every peer's async append outlives its process.
func ServeContenderWriter(known []Contender) {
	ServeWriter(contenderVariable, func(o contenderOrders) (Store, int, error) {
		i := slices.IndexFunc(known, func(c Contender) bool { return c.Name == o.Contender })
		if i < 0 {
			return nil, 0, fmt.Errorf("no store is named %q", o.Contender)
		}
		t := &Trial{Dir: o.Dir, Data: NewDataset(Shape{Queues: o.Queues, Depth: o.Depth}, o.Seed)}
		s, err := known[i].Open(t.configFor(LoadPlan))
		if err != nil {
			return nil, 0, err
		}
		written, err := LoadPlan.writeWithin(s, t.Data, make([]int64, t.Data.Messages()), o.Budget)
		return s, written, err
	})
}
