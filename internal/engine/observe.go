package engine

import (
	"time"

	"github.com/braidlog/braid/internal/engine/command"
)

// An Observer is told how long things take. Its methods are called from many goroutines, and return
// at once.
type Observer interface {
	// Wrote follows each write but deletions, settings and the cleaner's, and is told how many messages
	// joined a queue by it.
	Wrote(took time.Duration, messages int, err error)
	// Synced follows each sync of the log.
	Synced(took time.Duration)
	// Cleaned follows each round of the background cleaner.
	Cleaned(took time.Duration, err error)
}

// Observe adds an observer, until Close. Without one, a write reads the clock once and not three times.
func (e *Engine) Observe(o Observer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []Observer
	e.observe(func(o Observer) { all = append(all, o) })
	e.observers.Store(new(append(all, o)))
}

func (e *Engine) observe(tell func(Observer)) {
	if all := e.observers.Load(); all != nil {
		for _, o := range *all {
			tell(o)
		}
	}
}

func (e *Engine) observeWrite(took time.Duration, receipts []command.Receipt, err error) {
	messages := 0
	for i := range receipts {
		if !receipts[i].Duplicate && !receipts[i].Scheduled && !receipts[i].Deleted {
			messages++
		}
	}
	e.observe(func(o Observer) { o.Wrote(took, messages, err) })
}

// Dir returns the store's directory, as an absolute path.
func (e *Engine) Dir() string { return e.parts.Dir.Path }
