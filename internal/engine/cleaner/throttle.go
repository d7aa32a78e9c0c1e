package cleaner

import (
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/pace"
	"github.com/braidlog/braid/internal/view/settings"
)

const (
	// paceBytes is how much is looked at between checks of the throttle and of the context.
	paceBytes = 256 << 10
	// stepBytes of a large record count as one more step of work.
	stepBytes = 1 << 10
	// A sort that has been given up so often runs to its end, at full speed. Frequent erasures would starve it otherwise.
	maxYieldsInARow = 2
)

// errYielded ends a background sort for which another job would have to wait.
var errYielded = errors.New("sorting has made way for another job")

// A throttle holds a background rewrite's copying to log.cleaner.io.max.bytes.per.second.
type throttle struct {
	*job
	perSecond    settings.Value
	since        time.Time
	seen, copied int64
}

// pace counts bytes that the rewrite has worked on. Now and then it sleeps until the copying is back within the limit,
// unless someone is waiting for the job.
func (t *throttle) pace(bytes int64, copied bool) error {
	if copied {
		t.copied += bytes
	}
	t.pacer.Count(1 + int(bytes/stepBytes))
	t.seen += bytes
	if t.seen < paceBytes {
		return nil
	}
	t.seen = 0
	if t.givesWay && t.cleaner.waiting.Load() > 0 && t.cleaner.yieldsInARow < maxYieldsInARow {
		return errYielded
	}
	for !t.forced && t.perSecond != settings.Unlimited && t.cleaner.waiting.Load() == 0 {
		ahead := time.Duration(float64(t.copied)/float64(t.perSecond)*float64(time.Second)) - time.Since(t.since)
		if ahead <= 0 {
			break
		}
		if err := t.cleaner.sleep(ahead); err != nil {
			return err
		}
	}
	return t.queries.CheckOpen(t.ctx)
}

// newPacer returns the pacer of a background job, which rests while the store takes writes. It stops doing so when the
// log has grown by so many bytes, and while someone waits for the job.
func (c *Cleaner) newPacer(leadBytes int64) *pace.Pacer {
	growing := pace.WhileGrowing(c.queries.Applied, commitlog.Position(leadBytes))
	busy := func() bool { return growing() && c.waiting.Load() == 0 }
	return pace.New(busy, func(d time.Duration) { _ = c.sleep(d) }) // The job's own next check sees a Close.
}

// sleep waits for some time, or until someone waits for the running job.
func (c *Cleaner) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-c.wakeThrottle:
	case <-c.queries.Closing.Done():
		return errs.Closed
	}
	return nil
}
