package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
)

// These script commands leave in the store "data" what only an application can.

func asApplication(ts *testscript.TestScript, work func(*braid.Store) error) {
	s, err := braid.Open(ts.MkAbs("data"), braid.Options{})
	ts.Check(err)
	ts.Check(errors.Join(work(s), s.Close()))
}

// prepare NAME FILE [GROUP TOPIC QUEUE] leaves a transaction open that holds a file's messages, and
// perhaps the move of a cursor to its queue's end.
func cmdPrepare(ts *testscript.TestScript, args []string) {
	var batch braid.Batch
	input := msgjson.NewReader(bufio.NewReader(strings.NewReader(ts.ReadFile(args[1]))), msgjson.Defaults{Queue: "0", Zone: time.UTC})
	for e, err := input.Next(); !errors.Is(err, io.EOF); e, err = input.Next() {
		ts.Check(err)
		ts.Check(e.AddTo(&batch))
	}
	asApplication(ts, func(s *braid.Store) error {
		if len(args) == 5 {
			ts.Check(batch.CommitCursor(s.Queue(args[3], args[4]).Cursor(args[2]), braid.End))
		}
		return s.Prepare(context.Background(), args[0], &batch, time.Hour)
	})
}

// failonce GROUP TOPIC QUEUE TEXT has a group's handler fail once in a queue, with an error that may
// hold Go's escapes. The group handles whatever else the topic has.
func cmdFailOnce(ts *testscript.TestScript, args []string) {
	text, err := strconv.Unquote(`"` + args[3] + `"`)
	ts.Check(err)
	asApplication(ts, func(s *braid.Store) error {
		ctx, stop := context.WithCancel(context.Background())
		ended := make(chan error, 1)
		go func() {
			ended <- s.Topic(args[1]).Consume(ctx, args[0], braid.GroupOptions{Backoff: time.Hour}, func(_ context.Context, d *braid.Delivery) error {
				if d.Queue == args[2] {
					return errors.New(text)
				}
				return nil
			})
			stop()
		}()
		// An attempt that a stop cuts short does not count, and nothing announces one that has.
		for info, err := (braid.CursorInfo{}), error(nil); info.Attempts == 0 && err == nil; time.Sleep(time.Millisecond) {
			info, err = s.Queue(args[1], args[2]).Cursor(args[0]).Info(ctx)
		}
		stop()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
}
