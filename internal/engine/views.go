package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/settings"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/timeindex"
)

// folders holds each view's folder, by the view's name.
type folders map[string]*view.Folder

func newFolders(env view.Env) folders {
	f := folders{}
	for _, name := range []string{settings.Name, consumequeue.Name, timeindex.Name, indexfile.Name} {
		f[name] = view.NewFolder(env, name)
	}
	return f
}

// A viewSet is every view, all covering the log to the same position. A rebuild replaces it whole.
type viewSet struct {
	settings *settings.View
	queues   *consumequeue.View
	times    *timeindex.View
	keys     *indexfile.View
	all      []view.View

	start commitlog.Position // where the replay into this set began

	// Owned by whoever takes checkpoints. Each is zero while the views have no such common position.
	inFiles commitlog.Position // the files cover the log up to here, and no further
	frozen  commitlog.Position // the frozen layers, which a checkpoint has yet to flush, end here

	// hopeless is why the set could not be replaced by a rebuild; owned by whoever rebuilds.
	hopeless error
}

func (e *Engine) emptyViews() *viewSet {
	vs := &viewSet{start: commitlog.Origin, inFiles: commitlog.Origin}
	vs.settings = settings.New(e.folders[settings.Name], e.config.BuiltIn)
	vs.queues = consumequeue.New(e.folders[consumequeue.Name])
	vs.times = timeindex.New(e.folders[timeindex.Name], func(topic string) int64 {
		return int64(vs.settings.Get(topic, settings.IndexIntervalBytes))
	})
	vs.keys = indexfile.New(e.folders[indexfile.Name])
	vs.all = []view.View{vs.settings, vs.queues, vs.times, vs.keys}
	return vs
}

// viewsAt opens the files that a checkpoint names.
func (e *Engine) viewsAt(c *checkpoint.Checkpoint) (*viewSet, error) {
	vs := e.emptyViews()
	vs.start, vs.inFiles = c.Position, c.Position
	for _, v := range vs.all {
		files, listed := c.Files(v.Folder().Name())
		err := v.Recover(files)
		if !listed {
			err = fmt.Errorf("%w: the checkpoint does not cover %s", view.ErrDamaged, v.Folder().Name())
		}
		if err != nil {
			vs.close()
			return nil, err
		}
	}
	return vs, nil
}

// apply is the only way that a view changes, whether the record is new or replayed.
func (vs *viewSet) apply(r *commitlog.Record) {
	for _, v := range vs.all {
		v.Apply(r)
	}
}

// replay is apply in the form that the log calls.
func (vs *viewSet) replay(r *commitlog.Record) error {
	vs.apply(r)
	return nil
}

// freeze sets aside what has been applied. Whatever was frozen before has been flushed.
func (vs *viewSet) freeze() {
	for _, v := range vs.all {
		v.Freeze()
	}
	vs.inFiles = 0
}

func (vs *viewSet) flush() error {
	for _, v := range vs.all {
		if err := v.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// merge does all merges that are due, of up to maxBytes each, and reports whether there were any.
func (vs *viewSet) merge(ctx context.Context, maxBytes int64) (merged bool, err error) {
	for _, v := range vs.all {
		for again := true; again; merged = merged || again {
			if again, err = v.Merge(ctx, maxBytes); err != nil {
				return merged, err
			}
		}
	}
	return merged, nil
}

func (vs *viewSet) describe(id commitlog.StoreID) *checkpoint.Checkpoint {
	c := &checkpoint.Checkpoint{ID: id, Position: vs.inFiles}
	for _, v := range vs.all {
		c.Views = append(c.Views, checkpoint.View{Name: v.Folder().Name(), Files: v.Files()})
	}
	return c
}

// sweep removes the view files that are neither in use nor named by the checkpoint on disk.
func (vs *viewSet) sweep(onDisk *checkpoint.Checkpoint) (err error) {
	for _, v := range vs.all {
		named, _ := onDisk.Files(v.Folder().Name())
		err = errors.Join(err, v.Folder().Sweep(named))
	}
	return err
}

func (vs *viewSet) limits() commitlog.Limits {
	return commitlog.Limits{
		SegmentBytes: int64(vs.settings.Get("", settings.SegmentBytes)),
		SegmentAge:   vs.settings.Get("", settings.SegmentMs).Duration(),
	}
}

func (vs *viewSet) close() {
	for _, v := range vs.all {
		v.Close()
	}
}

// withViews runs a step that only reads the views, and runs it again if they were replaced under
// it. If it finds one damaged, it has them rebuilt first.
func (e *Engine) withViews(ctx context.Context, step func(*viewSet) error) error {
	for healed := false; ; {
		vs := e.views.Load()
		err := step(vs)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, errs.Closed) && e.views.Load() != vs:
		case errors.Is(err, view.ErrDamaged) && !healed:
			if failure := e.heal(ctx, vs, err); failure != nil {
				return fmt.Errorf("%w; and rebuilding it failed: %w", err, failure)
			}
			healed = true
		default:
			return err
		}
	}
}
