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
	"github.com/braidlog/braid/internal/maintenance/snapshot"
	"github.com/braidlog/braid/internal/view/timeline"
)

// A Report is what a copy holds. Package braid documents the fields.
type Report struct {
	Segments           int
	Bytes, CopiedBytes int64
	LastStoredAt       commitlog.Stamp // zero if it holds no record
	Overdue            int64           // the messages that are past their retention; only of a restore
}

// A job is the state of one backup or restore.
type job struct {
	ctx        context.Context
	config     engine.Config // of the copy
	progress   engine.Progress
	source     *snapshot.Store
	parts      *engine.Parts      // the source's
	lastRepair commitlog.Position // see Log.LastRepair
	ownsSource bool               // which is removed afterwards, so that the copy may share its files
	dest       storedir.Dir
	earlier    *commitlog.StoreID // of the store that dest holds already, if any

	timelines []timeline.Timeline // of the staged log, once it has been checked

	report      Report
	done, total int64 // bytes, each of which is copied and then checked
}

// run takes a snapshot of the source, locks the destination, and calls work. It calls plan before it touches the
// destination, so that a refusal leaves nothing behind.
func run(ctx context.Context, c engine.Config, dest string, plan, work func(*job) error) (_ Report, err error) {
	j := job{ctx: ctx, config: c, progress: c.Progress}
	if j.dest, err = storedir.At(c.FS, dest); err != nil {
		return Report{}, err
	}
	closeSource, err := j.openSource(c)
	if err != nil {
		return Report{}, err
	}
	defer closeSource()
	if err := checkApart(j.parts.Dir.Path, j.dest.Path); err != nil {
		return Report{}, err
	}
	if err := plan(&j); err != nil {
		return Report{}, err
	}
	// A copy of a private store must be no less private.
	if err := vfs.MakeDirLike(c.FS, j.dest.Path, j.parts.Dir.Path); err != nil {
		return Report{}, &DestError{err}
	}
	unlock, err := j.lockDest()
	if err != nil {
		return Report{}, err
	}
	if err = errors.Join(work(&j), unlock()); err != nil {
		return Report{}, err
	}
	return j.report, nil
}

// openSource takes a snapshot of the store that c names.
func (j *job) openSource(c engine.Config) (closeSource func(), err error) {
	if j.source, err = snapshot.Take(j.ctx, c); err != nil {
		return nil, err
	}
	if j.parts, err = engine.Inspect(j.source.Config); err != nil {
		j.source.Close()
		return nil, err
	}
	closeSource = func() {
		j.parts.Log.Close()
		j.source.Close()
	}
	if j.lastRepair, err = j.parts.Log.LastRepair(); err != nil {
		closeSource()
		return nil, err
	}
	return closeSource, nil
}

func (j *job) lockDest() (unlock func() error, err error) {
	j.config.Dir = j.dest.Path
	if j.earlier, unlock, err = j.dest.LockForCopy(j.config.Logger); err != nil {
		return nil, &DestError{fmt.Errorf("%s: %w", j.dest.Path, err)}
	}
	return unlock, nil
}

func (j *job) openLog(dir string) (*commitlog.Log, error) {
	return commitlog.Open(commitlog.Config{
		FS: j.dest.FS, Dir: dir, ID: j.parts.ID, MaxOpenSegments: 1, Logger: j.config.Logger,
	})
}

// advance counts bytes as done. Once in each MiB, it reports progress and checks for cancellation.
func (j *job) advance(bytes int64) error {
	const stepBytes = 1 << 20
	j.done += bytes
	if j.done/stepBytes == (j.done-bytes)/stepBytes {
		return nil
	}
	j.reportProgress(min(j.done, j.total))
	return j.ctx.Err()
}

// reportProgress reports progress against the log's own size: a byte is half done once it has been copied.
func (j *job) reportProgress(done int64) {
	if j.progress != nil {
		j.progress(done/2, j.total/2)
	}
}

// copyStore installs the log that stage builds. It then copies the source's views, unless they cover records past
// end.
func (j *job) copyStore(end commitlog.Position, stage func() error) error {
	if err := j.dest.Unstage(); err != nil {
		return err
	}
	if err := j.install(stage); err != nil {
		return errors.Join(err, j.dest.Unstage())
	}
	j.reportProgress(j.total)
	if err := j.copyViews(end); err != nil {
		return fmt.Errorf("%w: %w", ErrNoViews, err)
	}
	return nil
}

// install has stage build the log, and puts that in place. A hold is saved before and removed after, so that no crash
// leaves a log without the hold that it needs.
func (j *job) install(stage func() error) error {
	if err := stage(); err != nil {
		return err
	}
	if err := j.ctx.Err(); err != nil {
		return err
	}
	held, err := j.copyHold()
	if err != nil {
		return err
	}
	if err := j.dest.Install(); err != nil {
		return err
	}
	if held {
		return nil
	}
	return j.removeHold()
}

// stage builds the log in its own directory, checks it and makes it durable.
func (j *job) stage(end commitlog.Position) (manifest, error) {
	segments, err := j.parts.Log.Segments(end)
	if err != nil {
		return manifest{}, err
	}
	last := &segments[len(segments)-1]
	last.Next = end
	last.Bytes = int64(end - last.Base)
	j.report.Segments = len(segments)
	for _, s := range segments {
		j.report.Bytes += s.Bytes
		j.total += 2 * s.Bytes
	}
	if err := j.dest.FS.Mkdir(j.dest.Staged()); err != nil {
		return manifest{}, err
	}
	linked := map[commitlog.Segment]commitlog.SegmentInfo{}
	for i, s := range segments {
		sealed := i+1 < len(segments)
		reused, err := j.stageSegment(s, sealed, sealed && j.earlier != nil)
		if err != nil {
			return manifest{}, err
		}
		if reused {
			linked[s.Segment] = s
		}
	}
	n, err := j.checkStaged(end, linked)
	j.report.LastStoredAt = n.at
	return n, err
}

// stageSegment puts a segment into the staged log, and reports whether the earlier backup's could be used.
func (j *job) stageSegment(s commitlog.SegmentInfo, sealed, reuse bool) (reused bool, err error) {
	image, err := j.parts.Log.Image(s, sealed)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, image.Close()) }()
	path := filepath.Join(j.dest.Staged(), s.String())
	if reuse && j.link(image, path) {
		return true, j.advance(s.Bytes)
	}
	j.report.CopiedBytes += s.Bytes
	if j.ownsSource && sealed {
		if linked, err := j.adopt(s, path); linked || err != nil {
			return false, errors.Join(err, j.advance(s.Bytes))
		}
	}
	return false, vfs.Replace(j.dest.FS, path, func(f vfs.File) error { return image.CopyTo(f, j.advance) })
}

// link hard-links the earlier backup's copy of a segment to path, and reports whether it did. No failure is an error,
// not even a file system without links, because the caller then copies the segment.
func (j *job) link(image *commitlog.Image, path string) bool {
	earlier := filepath.Join(j.dest.Log(), image.String())
	file, err := j.dest.FS.Open(earlier, vfs.ReadOnly)
	if err != nil {
		return false
	}
	same, err := image.Resembles(file)
	return errors.Join(err, file.Close()) == nil && same && j.dest.FS.Link(earlier, path) == nil
}

// checkStaged reads every record of the staged log back, writes its durable mark, and returns its manifest. A linked
// segment that turns out to be corrupt is copied again from the source.
func (j *job) checkStaged(
	end commitlog.Position, linked map[commitlog.Segment]commitlog.SegmentInfo,
) (manifest, error) {
	log, err := j.openLog(j.dest.Staged())
	if err != nil {
		return manifest{}, err
	}
	defer log.Close()
	for {
		n := manifest{end: end, lastRepair: j.lastRepair}
		corrupt := map[commitlog.Segment]bool{}
		j.timelines = nil
		_, err := log.Survey(end, commitlog.Visitor{
			Record: func(r *commitlog.Record) error {
				if r.Kind == commitlog.KindTimeline {
					t := timeline.Of(r)
					n.timeline = t.Number
					n.timelineID = t.ID
					j.timelines = append(j.timelines, t)
				}
				if !r.Kind.FrameOnly() {
					n.last = r.Location
					n.at = r.StoredAt
				}
				return j.advance(int64(r.Size))
			},
			Flaw: func(f commitlog.Flaw) error {
				if _, reused := linked[f.Segment]; !reused {
					return j.explainFlaw(f)
				}
				corrupt[f.Segment] = true
				return nil
			},
		})
		if err != nil {
			return n, err
		}
		if len(corrupt) == 0 {
			return n, log.WriteDurableMark(end)
		}
		for s := range corrupt {
			j.config.Logger.Warn("a segment of the earlier backup was damaged, and is copied again", "segment", s.String())
			if _, err := j.stageSegment(linked[s], true, false); err != nil {
				return n, err
			}
			delete(linked, s)
		}
	}
}

// explainFlaw returns the error for a flaw in the copy: the source's own corruption if it has any, and otherwise
// one that does not match errs.Damaged, since the flaw came with the copying.
func (j *job) explainFlaw(f commitlog.Flaw) error {
	if err := j.checkSource(); err != nil {
		return err
	}
	return fmt.Errorf("the copy does not read back as it was written, although the source is whole: %s in %s",
		f.Damage.Reason, f.Damage.File)
}

// checkSource reads the source's whole log, and fails at its first flaw.
func (j *job) checkSource() error {
	visit := func(*commitlog.Record) error { return j.ctx.Err() }
	_, err := j.parts.Log.Survey(j.source.End, commitlog.Visitor{Record: visit})
	return err
}
