package main

import (
	"strings"
	"testing"

	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

// An interloper is a standard output that lets a test act once, while the command is printing.
type interloper struct {
	strings.Builder
	act func()
}

func (w *interloper) Write(p []byte) (int, error) {
	if act := w.act; act != nil {
		w.act = nil
		act()
	}
	return w.Builder.Write(p)
}

func TestOvertakenFollowerWarnsAndGoesOn(t *testing.T) {
	for name, flags := range map[string][]string{"one queue": {"--queue", "0"}, "a topic": nil} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			storeOutput(t, strings.NewReader("seen"), "append", "--dir", dir, "--topic", "t", "--raw")
			stdout := &interloper{act: func() {
				runStore(t, strings.NewReader("missed\nmissed\nleft"), "append", "--dir", dir, "--topic", "t", "--raw")
				runStore(t, nil, "delete", "--dir", dir, "--topic", "t", "--queue", "0", "--before", "3")
			}}
			var stderr strings.Builder
			args := append([]string{"read", "--dir", dir, "--topic", "t", "--follow", "--limit", "2", "--json"}, flags...)
			status := run(t.Context(), args, nil, stdout, &stderr)
			got := decodeLines[event](t, stdout.String())
			if status != exit.Done || len(got) != 2 || got[0].Offset != 0 || got[1].Offset != 3 {
				t.Errorf("ended with %d after %s; want offsets 0 and 3", status, stdout)
			}
			if !strings.Contains(stderr.String(), "warning: the offset has been trimmed: offsets 1 to 2 ") {
				t.Errorf("got %q, want a warning", &stderr)
			}
		})
	}
}

func TestFollowerNeitherSkipsNorRepeatsWhatComesDuringItsHistory(t *testing.T) {
	dir := t.TempDir()
	large := strings.Repeat("x", output.BufferBytes) // so that printing it reaches the interloper
	storeOutput(t, strings.NewReader(`{"topic":"b","tag":"x","body":"`+large+`"} {"topic":"c","tag":"x","body":"c0"}`), "append", "--dir", dir)
	stdout := &interloper{act: func() {
		runStore(t, strings.NewReader(`{"topic":"c","tag":"x","body":"c1"} {"topic":"b","tag":"y","body":"other tag"}
			{"topic":"b","queue":"1","tag":"x","body":"other queue"} {"topic":"b","tag":"x","time":"2000-01-01","body":"early"}
			{"topic":"a","tag":"x","body":"a0"} {"topic":"b","tag":"x","body":"b3"}`), "append", "--dir", dir)
	}}
	var stderr strings.Builder
	args := []string{"read", "--dir", dir, "--follow", "--queue", "0", "--tag", "x", "--since", "2001-01-01", "--limit", "5", "--json"}
	status := run(t.Context(), args, nil, stdout, &stderr)
	var bodies []string
	for _, e := range decodeLines[event](t, stdout.String())[1:] {
		bodies = append(bodies, *e.Body)
	}
	if got := strings.Join(bodies, " "); status != exit.Done || got != "c0 c1 a0 b3" || stderr.Len() > 0 {
		t.Errorf("ended with %d and %q after %s", status, &stderr, got)
	}
}
