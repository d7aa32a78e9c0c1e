package engine

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
)

func TestAStepThatTheClusterHasNotAnsweredIsOnlyAWarning(t *testing.T) {
	for err, want := range map[error]slog.Level{
		errs.Unavailable:    slog.LevelWarn,
		errs.OutcomeUnknown: slog.LevelWarn,
		errors.Join(errs.OutcomeUnknown, errs.WriteFailed): slog.LevelError,
		errors.Join(errs.OutcomeUnknown, errs.Damaged):     slog.LevelError,
		errs.NoSpace: slog.LevelError,
	} {
		if got := failureLevel(err); got != want {
			t.Errorf("%v is logged at %v, want %v", err, got, want)
		}
	}
}
