package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Merge does the merges of view files that are due.
func (e *Engine) Merge(ctx context.Context) error {
	return e.mergeOrPurge(ctx, e.purgeDue.Swap(false))
}

// mergeOrPurge is Merge, or else rewrites all views without the entries of records that are gone. If
// that fails, the cleaner's next round asks again.
func (e *Engine) mergeOrPurge(ctx context.Context, purge bool) error {
	if purge { // only files are rewritten
		if err := e.Checkpoint(ctx); err != nil {
			return err
		}
	}
	return e.WithViews(ctx, func(*viewset.Set) error { return e.merge(ctx, view.Merging{MaxBytes: maxMergeBytes, All: purge}) })
}

func (e *Engine) merge(ctx context.Context, m view.Merging) error {
	e.merging.Lock()
	defer e.merging.Unlock()
	var merged bool
	err := e.maintain(func() (err error) {
		m.RemovedSet = e.Log.Removed()
		merged, err = e.views.Load().Merge(ctx, m)
		return errors.Join(err, m.RemovedSet.Close())
	})
	if !merged || err != nil {
		return err
	}
	return e.saveMerged()
}

// saveMerged frees the inputs of merges, without cutting a new layer from the views' memory.
func (e *Engine) saveMerged() (err error) {
	for ran := false; !ran && err == nil; { // a run that was joined may have missed the merges
		err = e.checkpointing.Do(context.Background(), func() error {
			ran = true
			return e.maintain(func() error {
				if views := e.views.Load(); views.InFiles != 0 {
					return e.save(views)
				}
				return nil // left to the checkpoint that is due
			})
		})
	}
	return err
}
