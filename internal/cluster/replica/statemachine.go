package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A stateMachine is a store as Raft sees it: the engine, and what its log says of terms and indexes.
//
// Each batch that a cluster has ordered ends in a stub whose offset is the applied index, so a crash cannot part the
// two. Each term starts with an epoch record.
type stateMachine struct {
	*engine.Engine

	// mu is taken under the engine's append lock, so its holder calls nothing.
	mu        sync.Mutex
	applied   appliedState
	replacing bool
}

// An appliedState is how far a store has followed its cluster.
type appliedState struct {
	Index AppliedIndex
	// End is just past the stub that says so, or zero if that is not the log's last record.
	End commitlog.Position
}

// openStateMachine opens a store. If that fails, the node goes on and keeps its directory's lock, so that it can
// fetch a snapshot.
func openStateMachine(c engine.Config) (*stateMachine, error) {
	m := new(stateMachine)
	c.Opened = func(e *engine.Engine) (err error) {
		m.Engine = e
		m.applied, err = m.findApplied()
		return err
	}
	if _, err := engine.Open(c); err != nil {
		return nil, err
	}
	return m, nil
}

// lastApplied returns how far the store has followed its cluster. Until restore returns, that is as of the old log.
func (m *stateMachine) lastApplied() appliedState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.applied
}

// findApplied reads the applied index from the views. It then looks for the stub where that has to be if only the
// cluster has written to the log.
func (m *stateMachine) findApplied() (a appliedState, _ error) {
	end := m.Applied()
	next, err := m.nextOffset(m.Closing, commitlog.AppliedIndexQueue)
	if err != nil {
		return a, err
	}
	if next == 0 {
		return a, nil
	}
	a.Index = AppliedIndex(next)
	want := a.Index.Record(0)
	var reader commitlog.Reader
	var got commitlog.Record
	// After a crash in a roll, a seal follows the stub.
	for _, end := range []commitlog.Position{end, end - commitlog.SealedBytes} {
		err := reader.Use(m.Log, func() error { return reader.Read(stubLocation(a.Index, end), &got) })
		if err == nil && got.Kind == want.Kind && got.Queue == want.Queue && got.Offset == want.Offset {
			a.End = end
			break
		}
	}
	return a, nil
}

// stubLocation returns where the stub of an applied index lies, given its end.
func stubLocation(index AppliedIndex, end commitlog.Position) commitlog.Location {
	stub := index.Record(0)
	size := stub.EncodedBytes()
	return commitlog.Location{Position: end - commitlog.Position(size), Size: uint32(size)}
}

func (m *stateMachine) nextOffset(ctx context.Context, queue commitlog.QueueName) (next commitlog.Offset, _ error) {
	err := m.WithViews(ctx, func(views *viewset.Set) (err error) {
		next, err = views.Queues.Next(queue, consumequeue.Unbounded)
		return err
	})
	return next, err
}

// apply carries out a command that has its Order. A refusal follows from the log alone, and so is the same on every
// node. An error is this node's own, and has changed nothing unless it matches errs.WriteFailed.
func (m *stateMachine) apply(ctx context.Context, c *command.Command) (_ []dedupe.Receipt, refusal, err error) {
	receipts, err := m.Replica.Apply(ctx, c, func(end commitlog.Position) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.applied = appliedState{AppliedIndex(c.Order.Trailer.Offset), end}
	})
	for _, logical := range []error{errs.Invalid, errs.Conflict, errs.NotFound, command.ErrOutdated, command.ErrMoved} {
		if errors.Is(err, logical) {
			return nil, err, nil
		}
	}
	return receipts, nil, err
}

// restore has install put a snapshot in place of the store's log: see engine.Replica.ReplaceLog.
func (m *stateMachine) restore(ctx context.Context, install func() error) error {
	m.mu.Lock()
	m.replacing = true
	m.mu.Unlock()
	if err := m.Replica.ReplaceLog(ctx, install); err != nil {
		return err
	}
	applied, err := m.findApplied()
	if err != nil {
		return fmt.Errorf("%w: read the applied index of a snapshot: %w", errs.WriteFailed, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applied = applied
	m.replacing = false
	return nil
}

// A pastTerms is what a store's log says of its time in clusters.
type pastTerms struct {
	// LastTerm is that of the last epoch, or zero. It holds even if a repair has lost the record.
	LastTerm uint64
	// End is just past the last stub if the log ends there, or else the log's end.
	End commitlog.Position
	// OwnWrites says that the log ends in a record that no cluster has ordered.
	OwnWrites bool
}

// pastTerms reads that from the store. Nothing may be applied meanwhile.
func (m *stateMachine) pastTerms(ctx context.Context) (p pastTerms, _ error) {
	nextTerm, err := m.nextOffset(ctx, epochsQueue)
	if err != nil {
		return p, err
	}
	p.LastTerm = uint64(max(nextTerm-1, 0))
	applied, err := m.findApplied()
	if err != nil {
		return p, err
	}
	if applied.End != 0 {
		p.End = applied.End
		return p, nil
	}
	p.End = m.Applied()
	p.OwnWrites, err = m.endsInOwnWrite(ctx, p.End)
	return p, err
}

// endsInOwnWrite walks the last segment that has a record. It is for a log whose stub was not found at its end, where
// only seals, or the witnesses of format 1, may follow it.
func (m *stateMachine) endsInOwnWrite(ctx context.Context, end commitlog.Position) (own bool, _ error) {
	segments, err := m.Log.Segments(end)
	if err != nil {
		return false, err
	}
	var reader commitlog.Reader
	var record commitlog.Record
	found := false
	visit := func() (more bool, _ error) {
		if !record.Kind.FrameOnly() {
			found = true
			own = record.Queue != commitlog.AppliedIndexQueue
		}
		return true, ctx.Err()
	}
	for i := len(segments) - 1; i >= 0 && !found; i-- {
		err := reader.Use(m.Log, func() error {
			_, err := reader.Walk(segments[i].Base, segments[i].Next, &record, visit)
			return err
		})
		if err != nil {
			return false, err
		}
	}
	return own, nil
}

// Epochs visits the records with which a store's leaders have opened their terms, from a term on, until visit returns
// false. It asks no other node.
func Epochs(ctx context.Context, store *engine.Engine, from uint64, visit func(*commitlog.Record) (more bool)) error {
	all := query.Range{Queue: epochsQueue, From: commitlog.Offset(from), To: commitlog.EndOffset}
	for more := true; more && !all.Done(); {
		err := store.Read(query.AllowStale(ctx), &all, func(r *commitlog.Record) bool {
			more = visit(r)
			return more
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A lastBatch is the last of a cluster's batches in a store.
type lastBatch struct {
	appliedState
	StoredAt commitlog.Stamp
	// Epoch is the record that opened the batch's term.
	Epoch commitlog.Record
}

// lastBatch finds that, unless the log does not end in such a batch or is being replaced. Commands may be applied
// meanwhile.
func (m *stateMachine) lastBatch(ctx context.Context) (b lastBatch, found bool, _ error) {
	ctx = query.AllowStale(ctx)
	for {
		m.mu.Lock()
		b.appliedState = m.applied
		replacing := m.replacing
		m.mu.Unlock()
		if b.End == 0 || replacing {
			return b, false, nil
		}
		err := m.Record(ctx, stubLocation(b.Index, b.End), func(stub *commitlog.Record) error {
			b.StoredAt = stub.StoredAt
			return nil
		})
		if err == nil {
			break
		}
		// Cleaning keeps only the last stub, so this one may be gone because another has come.
		if !errors.Is(err, commitlog.ErrGone) || m.lastApplied() == b.appliedState {
			return b, false, err
		}
	}
	epochs := query.Range{Queue: epochsQueue, To: commitlog.EndOffset, Backward: true, Expect: 1, Below: b.End}
	err := m.Read(ctx, &epochs, func(r *commitlog.Record) bool {
		b.Epoch = r.Clone()
		found = true
		return false
	})
	return b, found, err
}
