package main

import (
	"strings"
	"testing"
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
			status := run(t.Context(), args, streams{nil, stdout, &stderr})
			got := decodeLines[event](t, stdout.String())
			if status != exitDone || len(got) != 2 || got[0].Offset != 0 || got[1].Offset != 3 {
				t.Errorf("ended with %d after %s; want offsets 0 and 3", status, stdout)
			}
			if !strings.Contains(stderr.String(), "warning: the offset has been trimmed: offsets 1 to 2 ") {
				t.Errorf("got %q, want a warning", &stderr)
			}
		})
	}
}
