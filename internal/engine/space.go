package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// headroomFraction of the cap is freed beyond the need, so that the oldest messages are dropped rarely.
const headroomFraction = 8

// A spaceManager knows the store's size, keeps it under its cap, and lends the reserve to those who free a full disk.
type spaceManager struct {
	*state
	maintenance *maintenanceLock
	cleaner     *cleaner.Cleaner

	// The store's size is the log's end plus these two.
	measured  atomic.Int64 // the views' files, less what cleaning has freed
	unflushed atomic.Int64 // about what the views' memory will add
	measuring sync.Mutex   // keeps an older measurement from replacing a newer one

	maxBytes atomic.Int64 // not positive if there is no cap

	// While the reserve is in use, appends that need more space wait, or they would take it.
	reserveMu       sync.Mutex
	reserveUsers    atomic.Int32  // written under reserveMu
	reserveRestored chan struct{} // closed when the last user is done; under reserveMu
	reserveLow      atomic.Bool   // the reserve's file may be short
}

func logBytes(segments []commitlog.SegmentInfo) (bytes int64) {
	for _, s := range segments {
		bytes += s.Bytes
	}
	return bytes
}

// viewBytes returns about what a message adds to the views.
func viewBytes(r *commitlog.Record) int64 {
	const queueEntry, keyEntry, queueRow = 8, 12, 24
	bytes := queueEntry + keyEntry*int64(1+len(r.LookupKeys)) + int64(r.Size)/100
	if r.Offset == 0 { // A new queue gets a row in the consume queue, and one in the time index.
		bytes += 2 * (queueRow + int64(len(r.Queue)))
	}
	return bytes
}

// growth returns about what some records add to the store.
func growth(records []commitlog.Record) (bytes int64) {
	for i := range records {
		bytes += int64(records[i].EncodedBytes()) + viewBytes(&records[i])
	}
	return bytes
}

// measure brings the store's size up to date after its files have changed. It does so whether or not there is a
// cap, since the very next batch may set one.
func (m *spaceManager) measure() error {
	m.measuring.Lock()
	defer m.measuring.Unlock()
	end := m.writer().Written()
	segments, err := m.parts.Log.Segments(end)
	if err != nil {
		return err
	}
	bytes := logBytes(segments)
	for _, v := range m.views.Load().All {
		bytes += viewset.FileBytes(v)
	}
	m.measured.Store(bytes - int64(end))
	return nil
}

// used returns the store's size.
func (m *spaceManager) used() int64 {
	return int64(m.writer().Written()) + m.measured.Load() + m.unflushed.Load()
}

func (m *spaceManager) isCapped() bool { return m.maxBytes.Load() > 0 }

// excess returns by how much the store would pass its cap with more bytes. It is negative if they fit.
func (m *spaceManager) excess(more int64) int64 {
	limit := m.maxBytes.Load()
	if limit <= 0 {
		return math.MinInt64
	}
	return m.used() + more - limit
}

// makeRoom frees so many bytes under the cap if store.full.policy allows it, and otherwise fails with errs.StoreFull.
func (m *spaceManager) makeRoom(ctx context.Context, bytes int64) error {
	current := m.views.Load().Settings
	limit := int64(current.Get("", settings.StoreMaxBytes))
	full := fmt.Errorf("%w (%d); delete messages, or raise it", errs.StoreFull, limit)
	headroom := limit / headroomFraction
	switch {
	case limit <= 0:
		return nil
	case current.Get("", settings.StoreFullPolicy) != settings.DropOldest || bytes > limit-headroom:
		return full
	case !m.coordinator.Leads():
		return m.coordinator.Delegate(ctx, Job{Kind: ShedJob, Bytes: bytes})
	}
	excess := func() int64 { return m.excess(bytes) }
	wasOver := excess()
	reclaimed := m.cleaner.Reclaimed()
	dropped, err := m.cleaner.Shed(ctx, excess, headroom)
	if errors.Is(err, errs.OutcomeUnknown) { // That is the outcome of the marks, and not of the caller's messages.
		return errors.Join(ctx.Err(), m.writer().Err())
	}
	if err != nil {
		return err
	}
	if !dropped && wasOver > 0 && excess() >= wasOver && m.cleaner.Reclaimed() == reclaimed {
		return full // What is left to drop would not make room.
	}
	return nil
}

// withReserve runs a step that frees space. If the disk is too full for it, it gives the reserve's space back to the
// file system, and runs the step again.
func (m *spaceManager) withReserve(step func(lowSpace bool) error) error {
	if err := step(false); !isFullDisk(err) {
		return err
	}
	m.addReserveUsers(+1)
	defer m.addReserveUsers(-1)
	if err := m.maintenance.shared(m.parts.Dir.ReleaseReserve); err != nil {
		return err
	}
	err := step(true)
	// The next checkpoint makes up what does not fit now, and reports a failure, which is not the step's.
	m.reserveLow.Store(true)
	_ = m.maintenance.shared(m.fillReserve)
	return err
}

func (m *spaceManager) addReserveUsers(change int32) {
	m.reserveMu.Lock()
	defer m.reserveMu.Unlock()
	users := m.reserveUsers.Add(change)
	m.writer().SetLowSpace(users > 0)
	switch {
	case users == 0:
		close(m.reserveRestored)
		m.reserveRestored = nil
	case m.reserveRestored == nil:
		m.reserveRestored = make(chan struct{})
	}
}

func (m *spaceManager) reserveInUse() bool { return m.reserveUsers.Load() > 0 }

// awaitReserve waits while the reserve is in use.
func (m *spaceManager) awaitReserve(ctx context.Context) error {
	m.reserveMu.Lock()
	restored := m.reserveRestored
	m.reserveMu.Unlock()
	if restored == nil {
		return nil
	}
	return waitFor(ctx, m.state, restored)
}

func (m *spaceManager) fillReserve() error { return m.parts.Dir.FillReserve(m.config.ReserveBytes) }

// topUpReserve fills the reserve if it may be short. The caller holds the maintenance lock.
func (m *spaceManager) topUpReserve() error {
	if !m.reserveLow.Swap(false) {
		return nil
	}
	return m.fillReserve()
}
