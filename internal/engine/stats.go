package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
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
	Health                         error
}

// Stats describes the store as it is now.
func (e *Engine) Stats(ctx context.Context) (s Stats, err error) {
	if _, err := e.snapshot(ctx); err != nil {
		return s, err
	}
	s.Checkpointed = e.checkpointedTo()
	if e.config.ReadOnly {
		e.mu.Lock()
		s.Durable, s.Written = e.tail.Durable(), e.tail.End
		e.mu.Unlock()
	} else {
		s.Durable = e.writer.Durable()
		s.Written, s.Health = e.writer.Written(), e.health()
	}
	s.Segments, s.LogBytes, err = e.log.Usage(s.Written)
	if errors.Is(err, errs.Damaged) {
		s.Health, err = errors.Join(s.Health, err), nil
	}
	for _, v := range e.views.Load().all {
		stats := ViewStats{Name: v.Folder().Name()}
		for _, f := range v.Files() {
			stats.Files++
			stats.Bytes += f.Bytes
		}
		s.Views = append(s.Views, stats)
	}
	s.CacheHits, s.CacheMisses, s.CacheBytes = e.cache.Stats()
	return s, err
}

// health returns what keeps the writer from working, or nil.
func (e *Engine) health() error {
	err := e.writer.Err()
	if err != nil {
		return err
	}
	for _, w := range e.workers() {
		if failure := w.Err(); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", w.Name(), failure))
		}
	}
	return err
}
