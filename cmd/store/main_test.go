package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/crashtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runStore runs a command line in this process. Package cli keeps state in globals, so tests that
// call it do not run in parallel.
func runStore(t *testing.T, stdin io.Reader, args ...string) (stdout, stderr string, status exitStatus) {
	var out, errOut strings.Builder
	status = run(t.Context(), args, streams{stdin, &out, &errOut})
	return out.String(), errOut.String(), status
}

// storeOutput runs a command line that must succeed.
func storeOutput(t *testing.T, stdin io.Reader, args ...string) string {
	t.Helper()
	stdout, stderr, status := runStore(t, stdin, args...)
	if status != exitDone {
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
	byPath := map[string]*command{}
	for _, cmd := range commands {
		byPath[cmd.name] = cmd
		for _, sub := range cmd.subcommands {
			byPath[cmd.name+" "+sub.name] = sub
		}
	}
	for path, cmd := range byPath {
		if help := storeOutput(t, nil, append(strings.Fields(path), "--help")...); len(cmd.examples) == 0 || !strings.Contains(help, cmd.examples[0]) {
			t.Errorf("the help of %s has no example", path)
		}
		if !strings.Contains(string(manual), "## "+path+"\n") {
			t.Errorf("the manual has no section for %s", path)
		}
		for _, f := range cmd.allFlags() {
			if !strings.Contains(string(manual), "--"+f.name()) {
				t.Errorf("the manual does not mention %s --%s", path, f.name())
			}
		}
	}
}

func TestArrangeFindsSubcommands(t *testing.T) {
	tree := []*command{{name: "outer", subcommands: []*command{{name: "inner", flags: []flag{topicFlag}, maxArgs: 1}}}}
	got, err := arrange(tree, []string{"outer", "inner", "x", "--topic", "t"})
	if want := "outer inner --topic=t -- x"; err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q, %v; want %s", got, err, want)
	}
	if _, err := arrange(tree, []string{"outer", "iner"}); err == nil || !strings.Contains(err.Error(), "did you mean inner?") {
		t.Errorf("got %v, want a suggestion", err)
	}
}

func TestReport(t *testing.T) {
	for _, c := range []struct {
		err    error
		status exitStatus
		line   string
	}{
		{braid.ErrTooLarge, exitUsage, "store: too large"},
		{braid.ErrNewerFormat, exitFailed, "store: store has a newer format"},
		{fmt.Errorf("write: %w", braid.ErrNoSpace), exitFailed, "store: write: " + braid.ErrNoSpace.Error()},
		{fmt.Errorf("%w: %w", crashtest.ErrViolation, braid.ErrNotFound), exitDamaged, "store: the store broke a promise: not found"},
		{fmt.Errorf("a: %w", errors.Join(braid.ErrNotFound, braid.ErrDamaged)), exitDamaged, "store: a: not found; store is damaged"},
		{errors.New("a\nb\x1b"), exitFailed, `store: a\nb\x1b`},
		{errOutputClosed, exitDone, ""},
	} {
		var stderr strings.Builder
		status := newConsole(t.Context(), streams{err: &stderr}).report(c.err)
		if line, _, _ := strings.Cut(stderr.String(), "\n"); status != c.status || line != c.line {
			t.Errorf("%q: got %d and %q, want %d and %q", c.err, status, line, c.status, c.line)
		}
	}
}

func TestWarningsArePlainLines(t *testing.T) {
	var stderr strings.Builder
	logger := newConsole(t.Context(), streams{err: &stderr}).logger()
	logger.Info("routine")
	logger.With("step", "sync").Warn("retrying", "cause", errors.New("a\x1b"))
	if want := "store: warning: retrying; step: sync; cause: a\\x1b\n"; stderr.String() != want {
		t.Errorf("got %q, want %q", &stderr, want)
	}
}

func TestInterruptGivesUpOnAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		stalled, w := io.Pipe()
		interrupt()
		if _, err := (output{ctx, w}).Write([]byte("x")); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		check(t, stalled.Close())
	})
}
