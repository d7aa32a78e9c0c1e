package main

import (
	"errors"
	"io"
	"log"
	"os"
	"os/exec"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/admin"
)

// serve DIR is hold with an admin socket.
func cmdServe(ts *testscript.TestScript, args []string) {
	s, err := braid.Open(ts.MkAbs(args[0]), braid.Options{Async: true})
	ts.Check(err)
	ts.Defer(func() { ts.Check(s.Close()) })
	srv, err := admin.Listen(s)
	ts.Check(err)
	ts.Defer(func() { ts.Check(srv.Close()) })
}

// clone FROM TO copies a directory.
func cmdClone(ts *testscript.TestScript, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
}

// both STATUS ARGS... runs a command on the stores "data" and "served". Each run must end with that
// status, and both must print the same.
func cmdBoth(ts *testscript.TestScript, args []string) {
	var printed [2]string
	for i, dir := range []string{"data", "served"} {
		status := 0
		err := ts.Exec("store", append(args[1:len(args):len(args)], "--dir", dir)...)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			status, err = exit.ExitCode(), nil
		}
		if ts.Check(err); status != scriptInt(ts, args[0]) {
			ts.Fatalf("the exit status in %s is %d", dir, status)
		}
		printed[i] = ts.ReadFile("stdout") + "\nstandard error:\n" + ts.ReadFile("stderr")
	}
	if printed[0] != printed[1] {
		ts.Fatalf("the outputs differ")
	}
}

// runApplication is a program that serves the store in its argument until its input ends.
func runApplication() {
	s, err := braid.Open(os.Args[1], braid.Options{Async: true})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := admin.Listen(s); err != nil {
		log.Fatal(err)
	}
	_, writeErr := os.Stdout.WriteString("listening\n")
	_, readErr := io.Copy(io.Discard, os.Stdin)
	if err := errors.Join(writeErr, readErr, s.Close()); err != nil {
		log.Fatal(err)
	}
}
