//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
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
				if name == "socket" && pipeModes&os.ModeSocket == 0 {
					t.Skip("this system does not say what a socket holds")
				}
				dir := storeWithLines(t, messages)
				r, w, err := open()
				check(t, err)
				status := make(chan exitStatus)
				go func() {
					s := run(t.Context(), consumeArgs(dir, "--json"), streams{nil, w, io.Discard})
					if err := w.Close(); err != nil {
						t.Error(err)
					}
					status <- s
				}()
				reader := bufio.NewScanner(r)
				for range lines {
					reader.Scan()
				}
				check(t, r.Close())
				if got := <-status; (got == exitDone) != (want == messages) {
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
	status := make(chan exitStatus)
	go func() { status <- run(ctx, consumeArgs(dir), streams{nil, w, io.Discard}) }()
	_, err = r.Read(make([]byte, 1))
	check(t, err)
	interrupt()
	if got, committed := <-status, committedIn(t, dir); got != exitFailed || committed != 0 {
		t.Errorf("it ended with %d, and %d messages are committed", got, committed)
	}
	check(t, r.Close())
	check(t, w.Close())
}
