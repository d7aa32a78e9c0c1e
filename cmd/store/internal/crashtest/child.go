package crashtest

import (
	"context"
	"fmt"
	"strconv"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/childproc"
)

// childVariable holds a child's orders as JSON.
const childVariable = "BRAID_CRASHTEST_CHILD"

// orders tell a child what session to run.
type orders struct {
	Dir        string
	Async      bool
	Workload   workload
	Session    int
	Operations int // for each writer, before the store is closed
	Chores     int // for the churner; with none, the cleaner rests too
}

// RunChildIfAsked returns at once, unless this process was started by [Run] to be the writer. Then
// it never returns. Call it before anything else that reads the arguments or prints.
func RunChildIfAsked() { childproc.ServeIfAsked(childVariable, obey, failureEvent) }

func failureEvent(err error) event { return event{Kind: failed, Error: err.Error()} }

func obey(o orders, report func(event)) error {
	ctx := context.Background()

	report(event{Kind: entered, Phase: opening})
	store, err := braid.Open(o.Dir, braid.Options{Async: o.Async})
	if err != nil {
		return err
	}

	report(event{Kind: entered, Phase: writing})
	settings := map[string]string{"segment.bytes": strconv.Itoa(segmentBytes), "log.cleaner.backoff.ms": ""}
	if o.Chores > 0 {
		settings["log.cleaner.backoff.ms"] = "2"
	}
	if err := store.Configure(ctx, "", settings); err != nil {
		return fmt.Errorf("configure: %w", err)
	}
	s := session{store: store, workload: o.Workload, number: o.Session, async: o.Async, report: report}
	if err := s.write(ctx, o.Operations, o.Chores); err != nil {
		return err
	}

	report(event{Kind: entered, Phase: closing})
	if err := store.Close(); err != nil {
		return fmt.Errorf("close: %w", err)
	}
	report(event{Kind: entered, Phase: closed})
	return nil
}
