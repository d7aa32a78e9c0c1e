package cleaner

import (
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/settings"
)

const (
	// paceBytes is how much is looked at between checks of the throttle and of the context.
	paceBytes = 256 << 10
	// While the store takes writes, sorting rests so many times as long as it works, and at most maxRest at a time.
	restFactor = 3
	maxRest    = 100 * time.Millisecond
	// A sort that has been given up so often runs to its end, at full speed. Frequent erasures would starve it otherwise.
	maxYieldsInARow = 2
)

// errYielded ends a background sort for which another job would have to wait.
var errYielded = errors.New("sorting has made way for another job")

// A throttle holds a background rewrite's copying to log.cleaner.io.max.bytes.per.second. A background sort also
// leaves most of a processor to the writers.
type throttle struct {
	*job
	perSecond    settings.Value
	since        time.Time
	seen, copied int64

	applied  commitlog.Position // at the last check
	restedAt time.Time
}

// pace counts bytes that the rewrite has worked on. Now and then it sleeps until the copying is back within the limit,
// unless someone is waiting for the job.
func (t *throttle) pace(bytes int64, copied bool) error {
	if copied {
		t.copied += bytes
	}
	t.seen += bytes
	if t.seen < paceBytes {
		return nil
	}
	t.seen = 0
	if t.givesWay {
		if err := t.yield(); err != nil {
			return err
		}
	}
	for !t.forced && t.perSecond != settings.Unlimited && t.cleaner.waiting.Load() == 0 {
		ahead := time.Duration(float64(t.copied)/float64(t.perSecond)*float64(time.Second)) - time.Since(t.since)
		if ahead <= 0 {
			break
		}
		if err := t.sleep(ahead); err != nil {
			return err
		}
	}
	return t.queries.CheckOpen(t.ctx)
}

// yield fails if another job waits, unless the sort has its turn. Otherwise it rests if anything has been written since
// its last call.
func (t *throttle) yield() error {
	if t.cleaner.waiting.Load() > 0 {
		if t.cleaner.yieldsInARow < maxYieldsInARow {
			return errYielded
		}
		return nil
	}
	applied := t.queries.Applied()
	if t.applied != 0 && applied != t.applied {
		if err := t.sleep(min(restFactor*time.Since(t.restedAt), maxRest)); err != nil {
			return err
		}
	}
	t.applied = applied
	t.restedAt = time.Now()
	return nil
}

// sleep waits for some time, or until someone waits for the job.
func (t *throttle) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-t.cleaner.wakeThrottle:
	case <-t.queries.Closing.Done():
		return errs.Closed
	}
	return nil
}
