package engine

import (
	"errors"
	"sync"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A maintenanceLock is shared by all who write any file but the log's active segment. Whoever replaces the views or
// the log, and the end of Close, hold it alone.
type maintenanceLock struct {
	*state

	mu     sync.RWMutex
	closed bool // Close has let go of the directory
}

// shared runs a step that writes files, unless the store has closed or its writer has failed.
func (l *maintenanceLock) shared(step func() error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return errs.Closed
	}
	if err := l.writer().Err(); err != nil {
		return err
	}
	return l.failOnSync(step())
}

// exclusive runs a step while no other writes files, unless the store has closed.
func (l *maintenanceLock) exclusive(step func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return errs.Closed
	}
	return step()
}

// close runs the last step, and refuses all later ones.
func (l *maintenanceLock) close(last func() error) error {
	return l.exclusive(func() error {
		l.closed = true
		return last()
	})
}

// failOnSync stops the log's writer if err is a failed sync, since the disk can no longer be believed.
func (l *maintenanceLock) failOnSync(err error) error {
	if errors.Is(err, vfs.ErrSync) {
		return l.writer().Fail(err)
	}
	return err
}
