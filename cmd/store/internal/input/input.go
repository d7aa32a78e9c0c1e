// Package input opens and reads the files and the standard input that a user gives to a command. Every wait in it
// ends with its context, so that an interrupt always reaches a command that is waiting for input.
package input

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

// A Source is a file that the user has named, or standard input.
type Source struct {
	io.Reader
	Name string
	File *os.File // nil unless it is a regular file, which can be read twice
	Size int64    // of that, when it was opened
}

// With runs work on the file at a path or, for -, on standard input.
func With(ctx context.Context, con *output.Console, path string, work func(Source) error) error {
	if path == "-" {
		if output.IsTerminal(con.In) {
			con.Notef("Reading lines from the terminal, until the end of input.")
		}
		return work(Source{Reader: con.In, Name: "standard input"})
	}
	f, err := Open(ctx, path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // it was only read
	info, err := f.Stat()
	if err != nil {
		return err
	}
	in := Source{Reader: f, Name: path}
	if info.Mode().IsRegular() {
		in.File = f
		in.Size = info.Size()
	}
	return work(in)
}

// Open opens a file that the user has named. One that cannot be had is the user's mistake.
func Open(ctx context.Context, path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, exit.Error(exit.Usage, fmt.Errorf("%s is a directory, not a file", path),
			"Name a file. The store's directory goes after --dir.")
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
			return nil, exit.Error(exit.Usage, err, "Check the file's name and permissions.")
		}
		return f, nil
	}
}

// CheckRegular refuses a path that the user has named, unless it is a plain file that can be read.
func CheckRegular(ctx context.Context, path string) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return exit.Error(exit.Usage, fmt.Errorf("%s is not a regular file", path),
			"Save its bytes in a file, and name that.")
	}
	f, err := Open(ctx, path)
	if err != nil {
		return err
	}
	return f.Close()
}

// Confirm asks a question at the terminal. Any answer but a yes is a no.
func Confirm(ctx context.Context, con *output.Console, question string) (bool, error) {
	if err := con.Prompt(question + " [y/N] "); err != nil {
		return false, err
	}
	answer, err := bufio.NewReader(NewFeed(ctx, con.In, nil)).ReadString('\n')
	if err != nil {
		con.Notef("") // no Enter has ended the question's line
		if errors.Is(err, io.EOF) {
			return false, nil
		}
		return false, err
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", nil
}
