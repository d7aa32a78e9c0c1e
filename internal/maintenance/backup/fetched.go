package backup

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/storedir"
	"github.com/braidlog/braid/internal/view/timeline"
)

// RestoreFetched is Restore for a source that fetch first has to make, in an empty directory. The destination is the
// directory that c names. The source lies inside it, so that its sealed segments can be linked and need no copying.
func RestoreFetched(
	ctx context.Context, c engine.Config, until commitlog.Stamp, fetch func(dir string) error,
) (Report, error) {
	j := job{ctx: ctx, config: c, progress: c.Progress, ownsSource: true}
	var err error
	if j.dest, err = storedir.At(c.FS, c.Dir); err != nil {
		return Report{}, err
	}
	if _, err := j.dest.Identify(); err == nil {
		return Report{}, j.refuse(occupied)
	}
	unlock, err := j.lockDest()
	if err != nil {
		return Report{}, err
	}
	err = j.restoreFetched(until, fetch)
	if err := errors.Join(err, j.dest.RemoveFetched(), unlock()); err != nil {
		return Report{}, err
	}
	return finishRestore(ctx, j.config, j.report)
}

func (j *job) restoreFetched(until commitlog.Stamp, fetch func(dir string) error) error {
	if j.earlier != nil {
		return j.refuse(occupied)
	}
	if err := errors.Join(j.dest.Unstage(), j.dest.RemoveFetched()); err != nil {
		return err
	}
	source := j.config
	source.Dir = j.dest.Fetched()
	if err := j.dest.FS.Mkdir(source.Dir); err != nil {
		return err
	}
	if err := fetch(source.Dir); err != nil {
		return err
	}
	closeSource, err := j.openSource(source)
	if err != nil {
		return err
	}
	defer closeSource()
	at, err := j.cutAt(until)
	if err != nil {
		return err
	}
	if until == commitlog.Never || at.corrections != nil { // Those start with a timeline.
		return j.restoreTo(at)
	}
	return j.copyStore(at.end, func() error { return j.stageWithTimeline(at.end) })
}

// stageWithTimeline builds a log that begins a timeline at its end. That tells the store from an earlier state of its
// source, so that its backup shows that it has gone back, even before it is written to.
func (j *job) stageWithTimeline(end commitlog.Position) error {
	staged, err := j.stage(end)
	if err != nil || staged.timeline == 0 { // Only a writer can leave format 1.
		return err
	}
	log, err := j.openLog(j.dest.Staged())
	if err != nil {
		return err
	}
	defer log.Close()
	next := timeline.Timeline{Number: staged.timeline + 1, ID: timeline.ID(j.config.Random())}
	if next.ParentEnd, err = log.BeforeSeal(end); err != nil {
		return err
	}
	r := next.Record()
	r.StoredAt = staged.at
	r.Time = staged.at.Time()
	return log.AddRecord(end, r)
}

// adopt links one of the job's own source's segments to a path, durably, and reports whether the system has links.
func (j *job) adopt(s commitlog.SegmentInfo, path string) (linked bool, _ error) {
	if j.dest.FS.Link(filepath.Join(j.parts.Dir.Log(), s.String()), path) != nil {
		return false, nil
	}
	file, err := j.dest.FS.Open(path, vfs.ReadWrite)
	if err != nil {
		return false, err
	}
	if err := errors.Join(file.Sync(), file.Close(), j.dest.FS.SyncDir(filepath.Dir(path))); err != nil {
		return false, fmt.Errorf("make %s durable: %w", path, err)
	}
	return true, nil
}
