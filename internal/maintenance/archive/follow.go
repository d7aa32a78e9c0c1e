package archive

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/backupstatus"
)

const (
	// chunkInterval leaves a put more than a second in which to bring a write into the bucket within two.
	chunkInterval = 800 * time.Millisecond
	// watchInterval is how long a segment has to last to be sure of being kept open.
	watchInterval = 100 * time.Millisecond
	// busyUpkeepInterval is the time between two upkeeps while chunks are being sent.
	busyUpkeepInterval = 5 * time.Minute
	// maxBackoff bounds the wait after a failure, and so the delay in catching up.
	maxBackoff = 8 * chunkInterval
	// patience is how long the steps may fail before the store's files are let go of.
	patience = time.Minute
	// lastChunkTimeout bounds the sending of what was written just before the end.
	lastChunkTimeout = 5 * time.Second
)

// A Follower calls a Writer's steps as time passes, and keeps the store's status file.
type Follower struct {
	w *Writer

	// That of chunkStep belongs to the goroutine that calls Tick. The rest belong to the one that calls Tend.
	retriers     [steps]retrier
	upkeepAt     time.Time // by the store's clock, which unlike the uptime counts the time in which a machine sleeps
	upkeepSentTo point

	mu     sync.Mutex
	errs   [steps]error // of each one's last call
	warned bool         // of a status file that cannot be written
}

// A step is one of a Writer's.
type step int

const (
	chunkStep step = iota
	baseStep
	upkeepStep
	steps
)

// A retrier spaces out the calls of a step that fails. Its times are uptimes.
type retrier struct {
	failing      bool
	since, until time.Duration
	backoff      time.Duration
}

// NewFollower makes no request.
func NewFollower(w *Writer) *Follower { return &Follower{w: w} }

// Run follows the store until ctx ends, and then sends what has been written by then. It returns early only if the
// backup can never work, or if the credentials or the bucket are wrong from the start.
func (f *Follower) Run(ctx context.Context) error {
	defer f.w.Close()
	stepsCtx, stop := context.WithCancel(ctx)
	var others sync.WaitGroup
	others.Go(func() { every(stepsCtx, watchInterval, f.watcher()) })
	others.Go(func() { every(stepsCtx, watchInterval, func() { f.Tend(stepsCtx) }) })
	var fatal error
	every(stepsCtx, chunkInterval, func() {
		if fatal = f.Tick(stepsCtx); fatal != nil {
			stop()
		}
	})
	stop()
	others.Wait()
	if fatal != nil {
		return fatal
	}
	return f.finish(ctx)
}

// finish sends the last chunks, and a base if they are of no use without it.
func (f *Follower) finish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastChunkTimeout)
	defer cancel()
	err := f.w.SendChunks(ctx)
	f.w.mu.Lock()
	broken := f.w.progress.broken
	f.w.mu.Unlock()
	if err == nil && broken {
		err = f.w.SendBase(ctx)
	}
	f.record(chunkStep, err)
	return err
}

// every calls a step at once, and then each time that an interval has passed since it last started.
func every(ctx context.Context, interval time.Duration, call func()) {
	for ctx.Err() == nil {
		next := time.NewTimer(interval)
		call()
		select {
		case <-ctx.Done():
		case <-next.C:
		}
		next.Stop()
	}
}

// watcher returns a step that opens new segments. It lists the log only if that has been synced since the last time.
func (f *Follower) watcher() func() {
	var seen commitlog.Position
	return func() {
		mark, err := commitlog.ReadDurableMark(f.w.dir.FS, f.w.dir.Log(), f.w.id)
		// SendChunks meets the same failures, and reports them.
		if err == nil && mark != seen && f.w.OpenSegments() == nil {
			seen = mark
		}
	}
}

// Tick sends the chunks, unless it is waiting after a failure. It returns only the errors that end Run.
func (f *Follower) Tick(ctx context.Context) error {
	err := f.try(ctx, chunkStep, f.w.SendChunks, f.w.CloseSegments)
	misconfigured := !f.w.labelled && (errors.Is(err, ErrDenied) || errors.Is(err, ErrNoBucket))
	if misconfigured || isPermanent(err) {
		return err
	}
	return nil
}

// Tend sends a base that has been begun, and does the upkeep if that is due.
func (f *Follower) Tend(ctx context.Context) {
	f.w.mu.Lock()
	sent, begun := f.w.progress.sent.point, f.w.bases > 0
	f.w.mu.Unlock()
	if begun {
		_ = f.try(ctx, baseStep, f.w.SendBase, f.w.GiveUpBases) // It is in the status.
	}
	interval := max(f.w.baseInterval(), chunkInterval)
	if sent != f.upkeepSentTo {
		interval = min(interval, busyUpkeepInterval)
	}
	now := f.w.config.Store.Now().Round(0)
	if sent.Position == 0 || now.Sub(f.upkeepAt).Abs() < interval {
		return
	}
	upkeep := func(ctx context.Context) error {
		err := f.w.Upkeep(ctx)
		if err == nil {
			f.upkeepAt = now
			f.upkeepSentTo = sent
		}
		return err
	}
	_ = f.try(ctx, upkeepStep, upkeep, func() {}) // likewise
}

// try calls a step unless it is too soon after a failure. It calls release each time that the step has gone on failing
// for the length of patience.
func (f *Follower) try(ctx context.Context, s step, call func(context.Context) error, release func()) error {
	r := &f.retriers[s]
	began := f.w.config.Store.Uptime()
	if r.failing && began < r.until {
		return nil
	}
	err := call(ctx)
	if ctx.Err() != nil || errors.Is(err, errOvertaken) { // The next base goes on from there.
		return nil
	}
	f.record(s, err)
	if err == nil {
		*r = retrier{}
		return nil
	}
	if !r.failing {
		*r = retrier{failing: true, since: began}
	}
	now := f.w.config.Store.Uptime()
	r.until = now + r.backoff
	r.backoff = min(max(2*r.backoff, chunkInterval), maxBackoff)
	if now-r.since >= patience {
		release()
		r.since = now
	}
	return err
}

// record notes how a step has ended, logs a change, and brings the status file up to date.
func (f *Follower) record(s step, err error) {
	f.w.mu.Lock()
	restorable, joined := f.w.progress.restorable, f.w.progress.sent.Position != 0
	f.w.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	logger, now := f.w.config.Store.Logger, commitlog.StampOf(f.w.config.Store.Now())
	switch failed := f.errs[s] != nil; {
	case err != nil && !failed:
		logger.Warn("the backup has failed", "error", err)
	case err == nil && failed:
		logger.Info("the backup works again")
	}
	f.errs[s] = err

	// The file is read each time, since a second follower that was refused has left its own failure there. It also
	// keeps a backup that has been behind so across a restart.
	saved, _, _ := backupstatus.Load(f.w.dir.FS, f.w.dir.Path)
	status := saved
	if joined {
		status.SentTo = restorable.Position
	}
	if restorable.at != 0 {
		status.SentAt = restorable.at
	} else if status.SentAt == 0 {
		status.SentAt = now
	}
	status.Failing = errors.Join(f.errs[:]...) != nil
	if err != nil {
		status.LastError = err.Error()
		status.FailedAt = now
	}
	if status == saved {
		return
	}
	saveErr := backupstatus.Save(f.w.dir.FS, f.w.dir.Path, status)
	if saveErr != nil && !f.warned {
		logger.Warn("the backup cannot write its status, so the store's health does not show it", "error", saveErr)
	}
	f.warned = saveErr != nil
}
