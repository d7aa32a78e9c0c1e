package sim

import (
	"sync"
	"sync/atomic"
	"time"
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
