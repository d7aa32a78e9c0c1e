package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"

	"github.com/braidlog/braid"
)

// writerVariable holds, as JSON, the orders of a process that is to write a store and be killed.
const writerVariable = "BRAID_BENCH_WRITER"

type writerOrders struct {
	Dir           string
	Queues, Depth int
	Seed          uint64
	Laps          int // times round the dataset's keys
}

func killedStream(d *dataset) *stream { return newStream(d, topic, d.messages(), bodyBytes) }

// writeAndKill runs this program again as a writer, and kills it once its last append has returned.
func writeAndKill(o writerOrders) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	orders, err := json.Marshal(o)
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), writerVariable+"="+string(orders)), os.Stderr
	_, inErr := cmd.StdinPipe()
	out, err := cmd.StdoutPipe()
	if err = errors.Join(inErr, err); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start the writer: %w", err)
	}
	_, err = io.ReadFull(out, make([]byte, 1))
	err = errors.Join(err, cmd.Process.Kill())
	if ended := cmd.Wait(); err != nil {
		return fmt.Errorf("the writer ended early (%w): %w", ended, err)
	}
	return nil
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
	data := newDataset(shape{o.Queues, o.Depth}, o.Seed)
	db, err := braid.Open(o.Dir, braid.Options{Async: true})
	if err != nil {
		return err
	}
	if err := killedStream(data).write(db, o.Laps*data.messages()); err != nil {
		return err
	}
	if _, err := os.Stdout.WriteString("\n"); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin) // the parent holds the other end and writes nothing
	return errors.Join(errors.New("the parent has gone"), err)
}
