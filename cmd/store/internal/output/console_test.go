package output

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/crashtest"
	"github.com/braidlog/braid/cmd/store/internal/exit"
)

func TestReport(t *testing.T) {
	for _, c := range []struct {
		err    error
		status exit.Status
		line   string
	}{
		{braid.ErrTooLarge, exit.Usage, "store: too large"},
		{braid.ErrNewerFormat, exit.Failed, "store: store has a newer format"},
		{fmt.Errorf("write: %w", braid.ErrNoSpace), exit.Failed, "store: write: " + braid.ErrNoSpace.Error()},
		{fmt.Errorf("%w: %w", crashtest.ErrViolation, braid.ErrNotFound), exit.Damaged, "store: the store broke a promise: not found"},
		{fmt.Errorf("a: %w", errors.Join(braid.ErrNotFound, braid.ErrDamaged)), exit.Damaged, "store: a: not found; store is damaged"},
		{errors.New("a\nb\x1b"), exit.Failed, `store: a\nb\x1b`},
		{exit.ErrOutputClosed, exit.Done, ""},
	} {
		var stderr strings.Builder
		status := NewConsole(t.Context(), Streams{Err: &stderr}).Report(c.err)
		if line, _, _ := strings.Cut(stderr.String(), "\n"); status != c.status || line != c.line {
			t.Errorf("%q: got %d and %q, want %d and %q", c.err, status, line, c.status, c.line)
		}
	}
}

func TestWarningsArePlainLines(t *testing.T) {
	var stderr strings.Builder
	logger := NewConsole(t.Context(), Streams{Err: &stderr}).Logger()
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
		if _, err := (stdout{ctx, w}).Write([]byte("x")); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		if err := stalled.Close(); err != nil {
			t.Error(err)
		}
	})
}
