package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Copies of a store have each record at the same position, so a follower's token holds on any of them, and
// one copy's log can take another's place under running queries. For that, a copy appends nothing that the
// cluster has not ordered: no seal but where the records call for one.

// copyBatchBytes is a batch for which a copy's empty segment has room. After a crash just before an
// oversized one, it would otherwise roll a second time, and the others would not.
const copyBatchBytes = 256 << 20

// Replicated is how far a store has followed its cluster.
type Replicated struct {
	Progress command.AppliedIndex
	// End is just past the stub that says so, or zero if that is not the log's last record.
	End commitlog.Position
}

// Replicated returns how far the store has followed its cluster.
func (e *Engine) Replicated() Replicated {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.replicated
}

// Apply carries out a command that has its Order. A refusal is the same on every copy. An error is this
// one's own, and has changed nothing unless it matches errs.WriteFailed.
func (e *Engine) Apply(ctx context.Context, c *command.Command, dst []command.Receipt) (_ []command.Receipt, refusal, err error) {
	receipts, err := e.carryOut(ctx, c, dst)
	for _, logical := range []error{errs.Invalid, errs.Conflict, errs.NotFound, command.ErrOutdated, command.ErrMoved} {
		if errors.Is(err, logical) {
			return nil, err, nil
		}
	}
	if e.noteDamage(err); errors.Is(err, errs.NoSpace) {
		e.NotifyLowSpace()
	}
	return receipts, nil, err
}

// order completes a decided batch for a copy. The caller holds mu.
func (e *Engine) order(c *command.Command) {
	if c.RollPast != 0 {
		e.writer().RollPast(c.RollPast)
	}
	if len(e.batch.Records) > 0 || c.Order.Always || c.RollPast != 0 {
		e.batch.Records = append(e.batch.Records, c.Order.Applied.Record(c.Order.At))
	}
	if e.maxBytes > 0 && e.excess(0) > 0 && !e.pressed { // which only the leader refuses writes for
		e.press()
	}
}

// Capped reports whether the store has a cap.
func (e *Engine) Capped() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.maxBytes > 0
}

// Fits reports whether a command stays under the cap after so many bytes more, and adds its own to those.
func (e *Engine) Fits(c *command.Command, ahead *int64) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	bytes := growth(c.Records)
	if e.maxBytes > 0 && c.AddsData() && e.excess(*ahead+bytes) > 0 {
		return false
	}
	*ahead += bytes
	return true
}

func progressOf(views *viewset.Set) (command.AppliedIndex, error) {
	next, err := views.Queues.Next(command.AppliedIndexQueue, consumequeue.Unbounded)
	return command.AppliedIndex(next), err
}

// findReplicated looks for the last stub where it has to be if only the cluster has written to the log.
func (e *Engine) findReplicated(views *viewset.Set, end commitlog.Position) (r Replicated, err error) {
	if r.Progress, err = progressOf(views); r.Progress == 0 || err != nil {
		return r, err
	}
	want := r.Progress.Record(0)
	size := want.EncodedBytes()
	var reader commitlog.Reader
	var got commitlog.Record
	for _, end := range []commitlog.Position{end, end - commitlog.SealedBytes} { // the latter after a crash in a roll
		err := reader.Use(e.Log, func() error {
			return reader.Read(commitlog.Location{Position: end - commitlog.Position(size), Size: uint32(size)}, &got)
		})
		if err == nil && got.Kind == want.Kind && got.Queue == want.Queue && got.Offset == want.Offset {
			r.End = got.End()
			break
		}
	}
	return r, nil
}
