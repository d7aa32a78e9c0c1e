package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"github.com/braidlog/braid"
)

// writerVariable holds, as JSON, the orders of a process that is to write a store and be killed.
const writerVariable = "BRAID_BENCH_WRITER"

type writerOrders struct {
	Dir           string
	Queues, Depth int
	Seed          uint64
	Laps          int // times round the dataset's keys

	// Contender, if set, names a store to be given the dataset in batches, in place of the laps.
	Contender string
	Budget    budget
}

func killedStream(d *dataset) *stream { return newStream(d, topic, d.messages(), bodyBytes) }

// writeAndKill runs this program again as a writer, and kills it once its last append has returned.
// It returns how many messages the writer appended.
func writeAndKill(o writerOrders) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	orders, err := json.Marshal(o)
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), writerVariable+"="+string(orders)), os.Stderr
	_, inErr := cmd.StdinPipe()
	out, err := cmd.StdoutPipe()
	if err = errors.Join(inErr, err); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, fmt.Errorf("start the writer: %w", err)
	}
	var written int
	_, err = fmt.Fscanln(out, &written)
	err = errors.Join(err, cmd.Process.Kill())
	if ended := cmd.Wait(); err != nil {
		return 0, fmt.Errorf("the writer ended early (%w): %w", ended, err)
	}
	return written, nil
}

// runWriterIfAsked returns only if this process was not started by writeAndKill.
func runWriterIfAsked() {
	if orders, asked := os.LookupEnv(writerVariable); asked {
		log.Fatalf("writer: %v", writeUntilKilled(orders))
	}
}

func writeUntilKilled(orders string) error {
	var o writerOrders
	if err := json.Unmarshal([]byte(orders), &o); err != nil {
		return err
	}
	data := newDataset(shape{queues: o.Queues, depth: o.Depth}, o.Seed)
	write := writeLaps
	if o.Contender != "" {
		write = writeContender
	}
	s, written, err := write(o, data)
	if err != nil {
		return err
	}
	defer runtime.KeepAlive(s) // no finalizer may close it
	if _, err := fmt.Fprintln(os.Stdout, written); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin) // the parent holds the other end and writes nothing
	return errors.Join(errors.New("the parent has gone"), err)
}

func writeLaps(o writerOrders, data *dataset) (_ store, written int, _ error) {
	s, err := openBareBraid(o.Dir, data.names, braid.Options{Async: true})
	if err != nil {
		return nil, 0, err
	}
	written = o.Laps * data.messages()
	return s, written, killedStream(data).write(s.db, written)
}

// writeContender ends with a sync, because not every peer's async append outlives its process.
func writeContender(o writerOrders, data *dataset) (_ store, written int, _ error) {
	i := slices.IndexFunc(contenders, func(c contender) bool { return c.name == o.Contender })
	if i < 0 {
		return nil, 0, fmt.Errorf("no store is named %q", o.Contender)
	}
	t := &trial{dir: o.Dir, data: data}
	s, err := contenders[i].open(t.configFor(loadPlan))
	if err != nil {
		return nil, 0, err
	}
	written, err = loadPlan.writeWithin(s, data, make([]int64, data.messages()), o.Budget)
	return s, written, err
}
