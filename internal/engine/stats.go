package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

// ViewStats is the size of one view's files.
type ViewStats struct {
	Name  string
	Files int
	Bytes int64
}

// Stats describes a store. Package braid documents the fields.
type Stats struct {
	Segments                       int
	LogBytes                       int64
	Written, Durable, Checkpointed commitlog.Position
	Views                          []ViewStats
	CacheHits, CacheMisses         int64
	CacheBytes                     int64
	Erasing                        bool
	ReclaimedBytes                 int64
	ExpiryHold                     time.Duration
	CutBytes                       int64
	Health                         error
}

// Stats describes the store as it is now.
func (e *Engine) Stats(ctx context.Context) (s Stats, err error) {
	ctx = query.AllowStale(ctx) // it is about this copy, and most wanted when the others are away
	if _, err := e.snapshot(ctx); err != nil {
		return s, err
	}
	s.Checkpointed = e.checkpointedTo()
	if s.Durable, s.Written = e.extent(); !e.config.ReadOnly {
		s.ReclaimedBytes, s.Health = e.cleaner.Reclaimed(), e.health()
		s.ExpiryHold = e.clock.State().HoldLeft
		s.CutBytes = e.writer().CutBytes()
	}
	if e.config.Cluster == nil { // A running node's health has this already.
		s.Health = errors.Join(s.Health, e.parts.Dir.CheckDiverged())
	}
	s.Erasing, _ = cleaner.Erasing(ctx, &e.Runner) // damage is reported by the queries that meet it
	segments, err := e.Log.Segments(s.Written)
	if err == nil {
		err = e.Log.CheckLengths(segments)
	}
	if errors.Is(err, errs.Damaged) {
		s.Health, err = errors.Join(s.Health, err), nil
	}
	s.Segments, s.LogBytes = len(segments), logBytes(segments)
	for _, v := range e.views.Load().All {
		s.Views = append(s.Views, ViewStats{v.Directory().Name(), len(v.Files()), viewset.FileBytes(v)})
	}
	s.CacheHits, s.CacheMisses, s.CacheBytes = e.cache.Stats()
	return s, err
}

// health returns what keeps the writer from working, or nil.
func (e *Engine) health() error {
	err := e.writer().Err()
	if err != nil {
		return err
	}
	if e.config.Cluster != nil {
		err = e.config.Cluster.Health()
	}
	for _, w := range e.workers() {
		if failure := w.Err(); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", w.Name(), failure))
		}
	}
	return err
}
