package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/internal/engine/dedupe"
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

// observers is a list that is read without a lock.
type observers struct {
	adding sync.Mutex
	list   atomic.Pointer[[]Observer]
}

// Observe adds an observer, until Close. Without one, a write reads the clock once and not three times.
func (e *Engine) Observe(o Observer) { e.observers.add(o) }

func (l *observers) add(o Observer) {
	l.adding.Lock()
	defer l.adding.Unlock()
	var all []Observer
	l.each(func(o Observer) { all = append(all, o) })
	all = append(all, o)
	l.list.Store(&all)
}

func (l *observers) present() bool { return l.list.Load() != nil }

func (l *observers) each(notify func(Observer)) {
	if all := l.list.Load(); all != nil {
		for _, o := range *all {
			notify(o)
		}
	}
}

func (l *observers) wrote(took time.Duration, receipts []dedupe.Receipt, err error) {
	messages := 0
	for i := range receipts {
		if !receipts[i].Duplicate && !receipts[i].Scheduled && !receipts[i].Deleted {
			messages++
		}
	}
	l.each(func(o Observer) { o.Wrote(took, messages, err) })
}
