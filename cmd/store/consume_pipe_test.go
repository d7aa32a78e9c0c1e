//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid/cmd/store/internal/exit"
)

func storeWithLines(t *testing.T, n int) (dir string) {
	dir = t.TempDir()
	storeOutput(t, strings.NewReader(strings.Repeat("line\n", n)), "append", "--dir", dir, "--topic", "t", "--raw")
	return dir
}

func TestConsumeIntoHeadCommitsNothing(t *testing.T) {
	// The output of 3 messages fits in head's buffer, and that of 200 in the pipe's.
	for _, messages := range []int{3, 200, 5000} {
		dir := storeWithLines(t, messages)
		shell := exec.CommandContext(t.Context(), "sh", "-c", `store consume --dir "$0" --group g --topic t --json | head -1`, dir)
		shell.Env = append(os.Environ(), childEnv...)
		out, err := shell.CombinedOutput()
		check(t, err)
		if got := committedIn(t, dir); got != 0 || !strings.Contains(string(out), "No message was committed") {
			t.Errorf("%d of %d messages are committed, with the output %q", got, messages, out)
		}
	}
}

// channels make the two ends of what a pipeline can be made of.
var channels = map[string]func() (r, w *os.File, err error){
	"pipe": os.Pipe,
	"socket": func() (r, w *os.File, err error) {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		return os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w"), err
	},
}

func TestConsumeCommitsWhatItsReaderHasComeBackFrom(t *testing.T) {
	const messages = 2*commitMessages + 100
	for name, open := range channels {
		for lines, want := range map[int]int{1: 0, commitMessages - 1: 0, commitMessages + 1: commitMessages, messages - 1: 2 * commitMessages, messages + 1: messages} {
			t.Run(fmt.Sprint(name, lines), func(t *testing.T) {
				if name == "socket" && runtime.GOOS != "linux" {
					t.Skip("this system does not say what a socket holds")
				}
				dir := storeWithLines(t, messages)
				r, w, err := open()
				check(t, err)
				status := make(chan exit.Status)
				go func() {
					s := run(t.Context(), consumeArgs(dir, "--json"), nil, w, io.Discard)
					if err := w.Close(); err != nil && !errors.Is(err, os.ErrClosed) {
						t.Error(err)
					}
					status <- s
				}()
				reader := bufio.NewScanner(r)
				for range lines {
					reader.Scan()
				}
				check(t, r.Close())
				if got := <-status; (got == exit.Done) != (want == messages) {
					t.Errorf("it ended with %d", got)
				}
				if got := committedIn(t, dir); got != want {
					t.Errorf("%d messages are committed, want %d", got, want)
				}
			})
		}
	}
}

func TestInterruptedConsumeGivesUpOnAPipeThatIsNotRead(t *testing.T) {
	dir := storeWithLines(t, 3)
	r, w, err := os.Pipe()
	check(t, err)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	status := make(chan exit.Status)
	go func() { status <- run(ctx, consumeArgs(dir), nil, w, io.Discard) }()
	_, err = r.Read(make([]byte, 1))
	check(t, err)
	interrupt()
	if got, committed := <-status, committedIn(t, dir); got != exit.Failed || committed != 0 {
		t.Errorf("it ended with %d, and %d messages are committed", got, committed)
	}
	check(t, r.Close())
	check(t, w.Close())
}

// inShell runs a script on a store, and returns what it prints. Any command that fails fails the test.
func inShell(t *testing.T, dir, script string) string {
	t.Helper()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	shell := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", script)
	shell.Env = append(append(os.Environ(), childEnv...), "BRAID_DIR="+dir)
	var stderr strings.Builder
	shell.Stderr = &stderr
	out, err := shell.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	return string(out)
}

func TestReaderOfConsumeCanWriteToTheStore(t *testing.T) {
	const many = 2*commitMessages + 5
	for name, c := range map[string]struct {
		reader            string
		consumed, written int
	}{
		"a command for each line": {`while read -r l; do echo "$l" | store append --raw --topic out; done`, 5, 5},
		"a command beside each commit": {
			`while read -r l; do case $l in *'"offset":'*99[89],*) echo "$l" | store append --raw --topic out;; esac; done`, many, 4,
		},
		"one command for all": {`{ read -r l; store append --raw --topic out; }`, many, many - 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := storeWithLines(t, c.consumed)
			out := inShell(t, dir, `store consume --group g --topic t --json | `+c.reader+`; store read --topic out --json`)
			if written, committed := strings.Count(out, "\n"), committedIn(t, dir); written != c.written || committed != c.consumed {
				t.Errorf("%d messages are written and %d committed, want %d and %d", written, committed, c.written, c.consumed)
			}
		})
	}
}

func TestConsumeMakesNoCursorInAQueueThatItsReaderHasDeleted(t *testing.T) {
	out := inShell(t, storeWithLines(t, 3), `store consume --group g --topic t --json 2>"$BRAID_DIR.err" |
		{ read -r l; store delete --topic t --queue 0 --yes; cat; } >/dev/null; store groups --json; cat "$BRAID_DIR.err"`)
	if strings.Contains(out, "{") || !strings.Contains(out, "commits nothing more") {
		t.Errorf("got %q, want no cursor and a warning", out)
	}
}

func TestAResetIsRefusedWhileConsumeHasTheCursor(t *testing.T) {
	dir := storeWithLines(t, 3)
	out := inShell(t, dir, `store consume --group g --topic t --json |
		{ read -r l; store groups reset --group g --topic t --to-start 2>&1 || true; cat >/dev/null; }`)
	if !strings.Contains(out, "store consume is running") || committedIn(t, dir) != 3 {
		t.Errorf("the reset has printed %q, and %d messages are committed", out, committedIn(t, dir))
	}
}

func TestConsumesOfOneGroupTakeTurns(t *testing.T) {
	dir := storeWithLines(t, 8)
	out := inShell(t, dir, `for i in 1 2 3 4; do store consume --group g --topic t --json --limit 2 | cat & done; wait`)
	offsets := map[int]bool{}
	for _, m := range decodeLines[struct{ Offset int }](t, out) {
		offsets[m.Offset] = true
	}
	if len(offsets) != 8 {
		t.Errorf("the runs printed %s", out)
	}
}

func TestConsumeCommitsWhenItsReaderTakesAllAndLeaves(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this system does not say what a reader has left unread")
	}
	dir := storeWithLines(t, 20)
	inShell(t, dir, `for i in 1 2 3 4 5; do
		store consume --group g --topic t --json --limit 1 | { read -r l; }
		store consume --group g --topic t --json --limit 3 | head -3
	done`)
	if got := committedIn(t, dir); got != 20 {
		t.Errorf("%d of 20 messages are committed", got)
	}
}
