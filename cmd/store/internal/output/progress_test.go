package output

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// showProgress returns what a run prints on a standard error of some width. The clock is a fake.
func showProgress(t *testing.T, columns int, run func(*Progress)) string {
	var stderr strings.Builder
	synctest.Test(t, func(*testing.T) {
		p := (&Console{columns: columns, Stderr: &stderr}).StartProgress("Run", CountOfTotal)
		run(p)
		p.Finish()
	})
	return stderr.String()
}

func TestShortRunShowsNoProgress(t *testing.T) {
	for _, columns := range []int{0, 80} {
		got := showProgress(t, columns, func(p *Progress) {
			p.Update(0, 10)
			time.Sleep(barPace.after / 2)
			p.Update(10, 10)
		})
		if got != "" {
			t.Errorf("with %d columns: got %q", columns, got)
		}
	}
}

func TestProgressWithoutATerminalIsALineNowAndThen(t *testing.T) {
	got := showProgress(t, 0, func(p *Progress) {
		for second := range int64(30) {
			p.Update(second%20, 20)
			time.Sleep(time.Second)
		}
	})
	if want := "Run: 10%, 2 of 20\nRun: 60%, 12 of 20\nRun, pass 2: 10%, 2 of 20\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProgressBarMakesWayAndFitsTheTerminal(t *testing.T) {
	const half, full = "Run [==========          ]  50%  5 of 10", "Run [====================] 100%  10 of 10"
	for _, columns := range []int{80, 12} {
		got := showProgress(t, columns, func(p *Progress) {
			time.Sleep(barPace.after)
			p.Update(5, 10)
			p.con.Notef("a warning")
			time.Sleep(barPace.every)
			p.Update(10, 10)
		})
		shownAndCleared := func(bar string) string {
			bar = bar[:min(len(bar), columns-1)]
			return "\r" + bar + "\r\r" + strings.Repeat(" ", len(bar)) + "\r"
		}
		if want := shownAndCleared(half) + "a warning\n" + shownAndCleared(full); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
