package engine

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/format"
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
	FormatVersion                  int
	Segments                       int
	LogBytes, UnsortedBytes        int64
	Written, Durable, Checkpointed commitlog.Position
	Views                          []ViewStats
	CacheHits, CacheMisses         int64
	CacheBytes                     int64
	Erasing                        bool
	ReclaimedBytes                 int64
	ExpiryHold                     time.Duration
	CutBytes                       int64
	Backup                         *BackupStats
	Health                         error
}

// Stats describes the store as it is now.
func (e *Engine) Stats(ctx context.Context) (s Stats, err error) {
	ctx = query.AllowStale(ctx) // It is about this node, and most wanted when the others are away.
	if _, err := e.source.snapshot(ctx); err != nil {
		return s, err
	}
	if s.FormatVersion, err = e.formatVersion(); err != nil {
		return s, err
	}
	s.Checkpointed = e.checkpointed.Load()
	s.Durable, s.Written = e.source.extent()
	var unreadable error
	s.Backup, unreadable = e.backupStats(s.Written)
	s.Health = e.health()
	if failure := errors.Join(unreadable, s.Backup.health()); failure != nil {
		s.Health = errors.Join(s.Health, failure)
	}
	if !e.config.ReadOnly {
		s.ReclaimedBytes = e.cleaner.Reclaimed()
		s.ExpiryHold = e.clock.clock.State().HoldLeft
		s.CutBytes = e.writer().CutBytes()
	}
	s.Erasing, _ = cleaner.Erasing(ctx, &e.Runner) // Damage is reported by the queries that meet it.
	segments, err := e.Log.Segments(s.Written)
	if err == nil {
		err = e.Log.CheckLengths(segments)
	}
	if errors.Is(err, errs.Damaged) {
		s.Health = errors.Join(s.Health, err)
		err = nil
	}
	if err == nil {
		s.UnsortedBytes, err = cleaner.Unsorted(ctx, &e.Runner, segments)
	}
	s.Segments = len(segments)
	s.LogBytes = logBytes(segments)
	for _, v := range e.views.Load().All {
		s.Views = append(s.Views, ViewStats{v.Directory().Name(), len(v.Files()), viewset.FileBytes(v)})
	}
	s.CacheHits, s.CacheMisses, s.CacheBytes = e.cache.Stats()
	return s, err
}

// formatVersion returns the newest format among the checkpoint and the segments. Either may be the newer: a migration
// begins with a checkpoint, but goes on without one if the disk is full.
func (e *Engine) formatVersion() (int, error) {
	if !e.config.ReadOnly {
		return format.Version, nil
	}
	// A checkpoint that is missing or unreadable leaves the answer to the log.
	if saved, err := checkpoint.Read(e.parts.Dir.FS, e.parts.Dir.Path); err == nil && !saved.Outdated {
		return format.Version, nil
	}
	if old, err := e.Log.InFormat1(); !old {
		return format.Version, err
	}
	return 1, nil
}

// health returns what keeps the store from working or needs the operator, or nil.
func (e *Engine) health() error {
	if e.config.ReadOnly {
		return e.coordinator.Health()
	}
	failures := e.writer().Err()
	if failures == nil { // Otherwise every step fails for that reason.
		failures = e.Background.failures()
	}
	return errors.Join(failures, e.coordinator.Health())
}
