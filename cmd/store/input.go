package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/braidlog/braid/cmd/store/internal/msgjson"
)

// An input is a file that the user has named, or standard input.
type input struct {
	io.Reader
	name string
	file *os.File // nil unless it is a regular file, which can be read twice
	size int64    // of that, when it was opened
}

// withInput runs work on the file at a path or, for -, on standard input.
func (c *call) withInput(path string, work func(input) error) error {
	if path == "-" {
		if isTerminal(c.in) {
			c.notef("Reading lines from the terminal, until the end of input.")
		}
		return work(input{Reader: c.in, name: "standard input"})
	}
	f, err := openInput(c.ctx, path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // it was only read
	info, err := f.Stat()
	if err != nil {
		return err
	}
	in := input{Reader: f, name: path}
	if info.Mode().IsRegular() {
		in.file = f
		in.size = info.Size()
	}
	return work(in)
}

// messageDefaults returns what fills in the fields that a message leaves out.
func (c *call) messageDefaults() msgjson.Defaults {
	return msgjson.Defaults{Topic: topicFlag.of(c), Queue: queueFlag.or(c, "0"), Zone: time.Local}
}

// openInput opens a file that the user has named. One that cannot be had is the user's mistake.
func openInput(ctx context.Context, path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, &failure{exitUsage, fmt.Errorf("%s is a directory, not a file", path), "Name a file. The store's directory goes after --dir."}
	}
	var f *os.File
	opened := make(chan error, 1)
	go func() { // opening a FIFO waits for its writer
		var err error
		f, err = os.Open(path)
		opened <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-opened:
		if err != nil {
			return nil, &failure{exitUsage, err, "Check the file's name and permissions."}
		}
		return f, nil
	}
}

// checkRegular refuses a path that the user has named, unless it is a plain file that can be read.
func checkRegular(ctx context.Context, path string) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return &failure{exitUsage, fmt.Errorf("%s is not a regular file", path), "Save its bytes in a file, and name that."}
	}
	f, err := openInput(ctx, path)
	if err != nil {
		return err
	}
	return f.Close()
}
