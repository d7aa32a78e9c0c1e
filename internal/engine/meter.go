package engine

import (
	"context"

	"github.com/braidlog/braid/commitlog"
)

// meterStepBytes is how much log is read between reports of progress.
const meterStepBytes = 1 << 20

// A Progress is reported how many of about how many bytes of log have been read. It may be nil.
type Progress func(done, total int64)

// A Meter follows one pass over the log: it reports progress, and notices when a context ends.
type Meter struct {
	ctx                   context.Context
	progress              Progress
	done, reported, total int64
}

// Meter starts a pass.
func (p *Parts) Meter(ctx context.Context, progress Progress) *Meter {
	m := &Meter{ctx: ctx, progress: progress, reported: -meterStepBytes}
	if progress != nil {
		m.total = p.Log.FileBytes()
	}
	return m
}

// Add counts a record, and returns the context's error if the pass should stop.
func (m *Meter) Add(r *commitlog.Record) error {
	m.done += int64(r.Size)
	if m.done-m.reported < meterStepBytes {
		return nil
	}
	m.reported = m.done
	if m.progress != nil {
		m.progress(min(m.done, m.total), m.total)
	}
	return m.ctx.Err()
}

// Done reports the end of the pass.
func (m *Meter) Done() {
	if m.progress != nil {
		m.progress(m.total, m.total)
	}
}
