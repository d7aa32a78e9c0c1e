package sim

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/internal/engine/cleaner"
)

// An uptime is the monotonic clock. It counts each step forward of the other clock as running time.
type uptime struct {
	mu   sync.Mutex
	seen int64
	ran  time.Duration
}

func (u *uptime) read(clock *atomic.Int64) func() time.Duration {
	u.seen = clock.Load()
	return func() time.Duration {
		u.mu.Lock()
		defer u.mu.Unlock()
		now := clock.Load()
		u.ran += time.Duration(max(now-u.seen, 0))
		u.seen = now
		return u.ran
	}
}

// leap moves the other clock by a step that this one does not see.
func (u *uptime) leap(clock *atomic.Int64, step time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ran += time.Duration(max(clock.Load()-u.seen, 0))
	u.seen = clock.Add(int64(step))
}

// runAhead does the background's work with the clock ten years ahead, and then puts the clock right. The store may
// destroy only what was due at the right time.
func (s *Sim) runAhead() error {
	const wrongBy = 10 * 365 * 24 * time.Hour
	resumes, err := cleaner.Erasing(s.ctx, &s.store.Runner)
	if err != nil {
		return err
	}
	if resumes { // An erasure replaces receipts, and the model cannot give the new ones the wrong time.
		return nil
	}
	s.Leaps++
	defer s.store.TrustClock()
	return s.clean(nil, false, func(c *cleaner.Cleaner) error {
		s.store.TrustClock() // which has it read the right time last
		s.uptime.leap(&s.clock, wrongBy)
		defer s.uptime.leap(&s.clock, -wrongBy)
		if _, err := c.Round(s.ctx, false); err != nil {
			return err
		}
		if len(s.history.current().Overdue(s.now().Add(-wrongBy))) > 0 {
			return nil
		}
		return s.store.Background.TimeOut(nil)
	})
}
