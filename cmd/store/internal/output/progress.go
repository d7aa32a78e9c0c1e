package output

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// A pace says when progress is first shown, and how often after that.
type pace struct{ after, every time.Duration }

var (
	barPace  = pace{time.Second, 100 * time.Millisecond}
	linePace = pace{2 * time.Second, 10 * time.Second} // slow enough for a log file
)

const barColumns = 20

// A Progress shows on standard error how far a long run has come: as a bar on a terminal, and else
// as a line now and then. A short run shows nothing.
type Progress struct {
	con    *Console
	label  string                         // "Verifying"
	amount func(done, total int64) string // "1 MiB of 2 MiB"
	pace   pace

	mu   sync.Mutex // the store may report from a goroutine of its own
	due  time.Time
	pass int
	done int64
}

// StartProgress starts the clock of a run. Call Finish before printing its result.
func (con *Console) StartProgress(label string, amount func(done, total int64) string) *Progress {
	p := &Progress{con: con, label: label, amount: amount, pace: linePace, pass: 1}
	if con.columns > 0 {
		p.pace = barPace
	}
	p.due = time.Now().Add(p.pace.after)
	return p
}

// BytesOfTotal words progress that is counted in bytes.
func BytesOfTotal(done, total int64) string { return SizeCell(done) + " of " + SizeCell(total) }

// CountOfTotal words progress that is counted in items.
func CountOfTotal(done, total int64) string {
	return humanize.Comma(done) + " of " + humanize.Comma(total)
}

// Update notes how far the run has come. Less than before means that another pass has begun.
func (p *Progress) Update(done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if done < p.done {
		p.pass++
	}
	p.done = done
	now := time.Now()
	if now.Before(p.due) || total <= 0 {
		return
	}
	p.due = now.Add(p.pace.every)

	label, percent := p.label, int(100*min(done, total)/total)
	if p.pass > 1 {
		label += fmt.Sprintf(", pass %d", p.pass)
	}
	if p.con.columns == 0 {
		p.con.Notef("%s: %d%%, %s", label, percent, p.amount(done, total))
		return
	}
	bar := strings.Repeat("=", percent*barColumns/100)
	p.con.setStatus(fmt.Sprintf("%s [%-*s] %3d%%  %s", label, barColumns, bar, percent, p.amount(done, total)))
}

// Finish takes the bar off the screen.
func (p *Progress) Finish() { p.con.setStatus("") }
