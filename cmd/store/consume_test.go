package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/admin/ops"
)

// commitMessages is how many messages share a commit, as the manual says.
const commitMessages = 1000

// backlog is the messages of each of two queues. Together they take several commits.
const backlog = commitMessages * 3 / 2

func storeWithBacklog(t *testing.T) (dir string) {
	dir = t.TempDir()
	for _, queue := range []string{"a", "b"} {
		storeOutput(t, strings.NewReader(strings.Repeat("line\n", backlog)), "append", "--dir", dir, "--topic", "t", "--queue", queue, "--raw")
	}
	return dir
}

func consumeArgs(dir string, more ...string) []string {
	return append([]string{"consume", "--dir", dir, "--group", "g", "--topic", "t"}, more...)
}

func committedIn(t *testing.T, dir string) (messages int) {
	for _, row := range decodeLines[cursorRow](t, storeOutput(t, nil, "groups", "--dir", dir, "--json")) {
		messages += int(row.Offset)
	}
	return messages
}

// A troubledOutput takes some lines, and from then on returns what trouble does.
type troubledOutput struct {
	text    strings.Builder
	room    int // in lines
	trouble func() error
}

func (o *troubledOutput) Write(p []byte) (n int, _ error) {
	for line := range strings.Lines(string(p)) {
		if o.room <= 0 {
			if err := o.trouble(); err != nil {
				return n, err
			}
		}
		o.text.WriteString(line)
		n, o.room = n+len(line), o.room-strings.Count(line, "\n")
	}
	return n, nil
}

func TestConsumeCommitsOnlyWhatWasWritten(t *testing.T) {
	dir := storeWithBacklog(t)
	for _, cause := range []error{exit.ErrOutputClosed, errors.New("no space left on device")} {
		for _, format := range []string{"--json", "--wide"} {
			for room, want := range map[int]int{0: 0, commitMessages - 1: 0, 2*backlog - 1: 2 * commitMessages} {
				t.Run(fmt.Sprint(cause, format, room), func(t *testing.T) {
					storeOutput(t, nil, "groups", "delete", "--dir", dir, "--group", "g")
					var stderr strings.Builder
					out := &troubledOutput{room: room, trouble: func() error { return cause }}
					status := run(t.Context(), consumeArgs(dir, format), nil, out, &stderr)
					if status != exit.Failed || !strings.Contains(stderr.String(), cause.Error()) {
						t.Errorf("it ended with %d and %q", status, &stderr)
					}
					if got := committedIn(t, dir); got != want {
						t.Errorf("%d messages are committed, want %d", got, want)
					}
				})
			}
		}
	}
}

func TestInterruptedConsumeNeitherSkipsNorRepeats(t *testing.T) {
	dir := storeWithBacklog(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var stderr strings.Builder
	out := &troubledOutput{room: commitMessages + 1, trouble: func() error { interrupt(); return nil }}
	status := run(ctx, consumeArgs(dir, "--json"), nil, out, &stderr)
	printed := strings.Count(out.text.String(), "\n")
	if want := "interrupted\nCommitted " + output.Counted(printed, "message"); status != exit.Failed || printed == 2*backlog || !strings.Contains(stderr.String(), want) {
		t.Fatalf("it ended with %d and %q after %d messages", status, &stderr, printed)
	}
	rest := storeOutput(t, nil, consumeArgs(dir, "--json")...)
	if out.text.String()+rest != storeOutput(t, nil, "read", "--dir", dir, "--json") {
		t.Errorf("runs of %d and %d messages do not add up to the topic", printed, strings.Count(rest, "\n"))
	}
}

func TestConsumeWithALimitTakesTheOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		add := func(queue string, bodies ...string) {
			storeOutput(t, strings.NewReader(strings.Join(bodies, "\n")), "append", "--dir", dir, "--topic", "t", "--queue", queue, "--raw")
			time.Sleep(time.Second)
		}
		add("a", "a0", "a1", "a2", "a3")
		add("z", "z0")
		add("m", "m0")
		add("z", "z1")
		for i, want := range []string{"a0 a1 a2", "a3 z0 m0", "z1 b0 b0", "b0 b1 b1"} {
			var got []string
			for _, m := range decodeLines[struct{ Body string }](t, storeOutput(t, nil, consumeArgs(dir, "--limit", "3", "--json")...)) {
				got = append(got, m.Body)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("run %d prints %q, want %s", i, got, want)
			}
			busy := fmt.Sprint("b", i)
			add("a", busy, busy, busy)
		}
	})
}

func TestCursorChangesRefuseAnEmptyName(t *testing.T) {
	s, err := braid.Open(storeWithBacklog(t), braid.Options{})
	check(t, err)
	defer func() { check(t, s.Close()) }()
	if _, err := (ops.ResetCursors{Cursors: ops.Cursors{Group: "g"}}).Run(t.Context(), s); !errors.Is(err, braid.ErrInvalid) {
		t.Errorf("a reset with no topic returns %v", err)
	}
	if _, err := (ops.DeleteCursors{Cursors: ops.Cursors{Subject: ops.Subject{Topic: "t"}}}).Run(t.Context(), s); !errors.Is(err, braid.ErrInvalid) {
		t.Errorf("a deletion with no group returns %v", err)
	}
}
