package crashtest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"

	"github.com/braidlog/braid"
)

const (
	// childVariable holds a child's orders as JSON.
	childVariable = "BRAID_CRASHTEST_CHILD"
	// exitOrphaned is the status of a child whose parent has gone.
	exitOrphaned = 3
)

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
func RunChildIfAsked() { serveIfAsked(childVariable, obey) }

// serveIfAsked obeys the orders in an environment variable, if it is set, and waits to be killed.
func serveIfAsked(variable string, obey func(orders string, report func(event)) error) {
	text, asked := os.LookupEnv(variable)
	if !asked {
		return
	}
	var mu sync.Mutex
	out := json.NewEncoder(os.Stdout) // unbuffered: an event is one write
	report := func(e event) {
		mu.Lock()
		defer mu.Unlock()
		if out.Encode(e) != nil {
			os.Exit(exitOrphaned)
		}
	}
	go func() {
		if err := obey(text, report); err != nil {
			report(event{Kind: failed, Error: err.Error()})
		}
	}()
	// The parent holds the other end and writes nothing, so this waits for the kill.
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(exitOrphaned)
}

func obey(text string, report func(event)) error {
	var o orders
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return fmt.Errorf("read $%s: %w", childVariable, err)
	}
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
