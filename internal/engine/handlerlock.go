package engine

import (
	"context"
	"sync/atomic"
	"time"
)

// A HandlerLock is a readers-writer lock over the handlers of all of a store's consumer groups. Handlers
// normally share it. One that may kill the process holds it alone, so that a death can be attributed to
// its message. Unlike with sync.RWMutex, a wait can time out or be cancelled, and the lock can be downgraded.
type HandlerLock struct {
	// entry holds a token while someone enters, or is alone. Those who wait for it are served in order.
	entry   chan struct{}
	holders atomic.Int32
	empty   chan struct{} // is sent to when holders falls to zero
	// waitingSince is when the wait for the present holders began. All who want the lock alone count their
	// timeout from it, so a slow holder is waited for once. It is nil until a wait, and after the last holder leaves.
	waitingSince atomic.Pointer[time.Time]
}

func newHandlerLock() *HandlerLock {
	return &HandlerLock{entry: make(chan struct{}, 1), empty: make(chan struct{}, 1)}
}

// Enter takes the lock shared.
func (l *HandlerLock) Enter(ctx context.Context) error {
	if err := l.takeEntry(ctx); err != nil {
		return err
	}
	l.holders.Add(1)
	l.Share()
	return nil
}

// EnterAlone takes the lock alone, after which the caller has to call both Share and Leave. If those who hold it
// have not all left within a timeout, it takes the lock shared and returns false. The timeout counts from the
// call, or from the start of an earlier wait for the same holders.
func (l *HandlerLock) EnterAlone(ctx context.Context, timeout time.Duration) (alone bool, err error) {
	arrived := time.Now()
	if err := l.takeEntry(ctx); err != nil {
		return false, err
	}
	since := &arrived
	if earlier := l.waitingSince.Load(); earlier != nil {
		since = earlier
	}
	timer := time.NewTimer(time.Until(since.Add(timeout)))
	defer timer.Stop()
	for l.holders.Load() > 0 {
		select {
		case <-l.empty:
		case <-timer.C:
			l.holders.Add(1)
			l.waitingSince.Store(since)
			l.Share()
			return false, nil
		case <-ctx.Done():
			l.Share()
			return false, ctx.Err()
		}
	}
	l.holders.Add(1)
	l.waitingSince.Store(&arrived)
	return true, nil
}

func (l *HandlerLock) takeEntry(ctx context.Context) error {
	select {
	case l.entry <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Share lets others in again after EnterAlone.
func (l *HandlerLock) Share() { <-l.entry }

// Leave releases the lock.
func (l *HandlerLock) Leave() {
	if l.holders.Add(-1) > 0 {
		return
	}
	l.waitingSince.Store(nil)
	select {
	case l.empty <- struct{}{}:
	default:
	}
}
