package engine

import "time"

// An Observer is told how long things take. Its methods are called from many goroutines, and return
// at once.
type Observer interface {
	// Wrote follows each of a caller's writes, and is told how many messages that had.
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

// Dir returns the store's folder, as an absolute path.
func (e *Engine) Dir() string { return e.parts.Dir.Path }
