package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// headroomFraction of the cap is freed beyond the need, so that shedding is rare.
const headroomFraction = 8

// capacity is what a writer knows of the store's cap.
type capacity struct {
	// The store's size is the log's end, plus these two.
	extra     atomic.Int64 // the views' files, less what cleaning has freed
	unflushed int64        // about what the views' memory will add; under mu
	maxBytes  int64        // not positive if there is no cap; under mu
	measuring sync.Mutex
}

func logBytes(segments []commitlog.SegmentInfo) (bytes int64) {
	for _, s := range segments {
		bytes += s.Bytes
	}
	return bytes
}

// viewBytes returns about what a message adds to the views.
func viewBytes(r *commitlog.Record) int64 {
	const queueEntry, keyEntry = 15, 22
	return queueEntry + keyEntry*int64(1+len(r.LookupKeys)) + int64(r.Size)/100
}

// measure brings the store's size up to date after its files have changed. It does so whether or not there is a
// cap, since the very next batch may set one.
func (e *Engine) measure() error {
	e.measuring.Lock()
	defer e.measuring.Unlock()
	end := e.writer().Written()
	segments, err := e.Log.Segments(end)
	extra := logBytes(segments) - int64(end)
	for _, v := range e.views.Load().All {
		extra += viewset.FileBytes(v)
	}
	if err == nil {
		e.extra.Store(extra)
	}
	return err
}

// excess returns by how much the store would pass its cap with more bytes. The caller holds mu.
func (e *Engine) excess(more int64) int64 {
	return int64(e.writer().Written()) + e.extra.Load() + e.unflushed + more - e.maxBytes
}

// growth returns about what some records add to the store.
func growth(records []commitlog.Record) (bytes int64) {
	for i := range records {
		bytes += int64(records[i].EncodedBytes()) + viewBytes(&records[i])
	}
	return bytes
}

// shed makes room under the cap for so many bytes, if the settings ask for that.
func (e *Engine) shed(ctx context.Context, bytes int64) error {
	current := e.views.Load().Settings
	limit := int64(current.Get("", settings.StoreMaxBytes))
	full := fmt.Errorf("%w (%d); delete messages, or raise it", errs.StoreFull, limit)
	headroom := limit / headroomFraction
	switch {
	case limit <= 0:
		return nil
	case current.Get("", settings.StoreFullPolicy) != settings.DropOldest || bytes > limit-headroom:
		return full
	case !e.leads():
		return e.config.Cluster.Delegate(ctx, Job{Kind: ShedJob, Bytes: bytes})
	}
	excess := func() int64 {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.maxBytes <= 0 {
			return math.MinInt64 // someone has lifted the cap
		}
		return e.excess(bytes)
	}
	wasOver, reclaimed := excess(), e.cleaner.Reclaimed()
	err := e.cleaner.Shed(ctx, excess, headroom)
	if err == nil && wasOver > 0 && excess() >= wasOver && e.cleaner.Reclaimed() == reclaimed {
		return full // nothing is left that can go
	}
	if errors.Is(err, errs.OutcomeUnknown) { // of the marks, and not of the caller's messages
		return errors.Join(ctx.Err(), e.writer().Err())
	}
	return err
}

// NotifyLowSpace hurries the cleaner, since a write has been refused for lack of space.
func (e *Engine) NotifyLowSpace() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.press()
}

func (e *Engine) press() {
	if e.pressed = true; e.cleans {
		e.sweeper.RunWithin(min(e.backoff(), time.Second))
	}
}
