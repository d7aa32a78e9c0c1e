package main

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/braidlog/braid/cmd/store/internal/commands"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run carries out a command line in this process.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) exit.Status {
	return commands.Run(ctx, "test", args, output.Streams{In: stdin, Out: stdout, Err: stderr})
}

// runStore runs a command line in this process. Package cli keeps state in globals, so tests that
// call it do not run in parallel.
func runStore(t *testing.T, stdin io.Reader, args ...string) (stdout, stderr string, status exit.Status) {
	var out, errOut strings.Builder
	status = run(t.Context(), args, stdin, &out, &errOut)
	return out.String(), errOut.String(), status
}

// storeOutput runs a command line that must succeed.
func storeOutput(t *testing.T, stdin io.Reader, args ...string) string {
	t.Helper()
	stdout, stderr, status := runStore(t, stdin, args...)
	if status != exit.Done {
		t.Fatalf("store %q ended with %d: %s", args, status, stderr)
	}
	return stdout
}

func decodeLines[T any](t *testing.T, text string) (all []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var v T
		check(t, json.Unmarshal([]byte(line), &v))
		all = append(all, v)
	}
	return all
}
