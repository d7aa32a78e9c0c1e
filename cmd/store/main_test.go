package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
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

func TestEveryCommandIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	check(t, err)
	byPath := map[string]*cmdline.Command{}
	for _, cmd := range commands.All {
		byPath[cmd.Name] = cmd
		for _, sub := range cmd.Subcommands {
			byPath[cmd.Name+" "+sub.Name] = sub
		}
	}
	for path, cmd := range byPath {
		if help := storeOutput(t, nil, append(strings.Fields(path), "--help")...); len(cmd.Examples) == 0 || !strings.Contains(help, cmd.Examples[0]) {
			t.Errorf("the help of %s has no example", path)
		}
		if !strings.Contains(string(manual), "## "+path+"\n") {
			t.Errorf("the manual has no section for %s", path)
		}
		for _, f := range cmd.AllFlags() {
			if !strings.Contains(string(manual), "--"+f.Name()) {
				t.Errorf("the manual does not mention %s --%s", path, f.Name())
			}
		}
	}
}
