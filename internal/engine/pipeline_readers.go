package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/watch"
)

// This file has the commitPipeline as a source: what readers see of it, and how they wait for it.

func (p *commitPipeline) visible() commitlog.Position {
	if p.config.Async {
		return p.applied.Load()
	}
	return min(p.applied.Load(), p.writer().Durable())
}

func (p *commitPipeline) extent() (durable, written commitlog.Position) {
	if p.isReplica() { // What a cluster has ordered is durable already.
		applied := p.applied.Load()
		return applied, applied
	}
	return p.writer().Durable(), p.writer().Written()
}

func (p *commitPipeline) snapshot(ctx context.Context) (commitlog.Position, error) {
	if err := p.queries.CheckOpen(ctx); err != nil {
		return 0, err
	}
	if p.isReplica() {
		if err := p.replica.awaitReadable(ctx); err != nil {
			return 0, err
		}
	}
	below := p.visible()
	syncFailed := below < p.applied.Load() && p.writer().Err() != nil
	if !syncFailed && p.views.Load().Marks.LastMark() < below {
		return below, nil
	}
	// A mark hides messages from the moment it is applied, so wait until it has been acknowledged. After a failed
	// sync, this rolls back whatever the batch was, since a skip of offsets shows in the views too.
	if err := p.waitVisible(ctx); err != nil {
		return 0, err
	}
	return p.visible(), nil
}

// waitVisible returns no error for a failed sync, since reads go on after one.
func (p *commitPipeline) waitVisible(ctx context.Context) error {
	p.exclusive(func() {}) // This waits for the rest of a batch that is being applied.
	err := p.syncApplied(ctx)
	if errors.Is(err, errs.WriteFailed) {
		return p.rebuilder.rollBack()
	}
	return err
}

// syncApplied waits until all that has been applied so far is visible, which in durable mode takes a sync.
func (p *commitPipeline) syncApplied(ctx context.Context) error {
	applied := p.applied.Load()
	if p.visible() >= applied { // Sync would wait for the log's recovery too.
		return nil
	}
	return p.writer().Sync(ctx, applied)
}

// await starts to wait before it checks the queue, so no append can fall between the two.
func (p *commitPipeline) await(ctx context.Context, queue commitlog.QueueName, offset commitlog.Offset) error {
	p.mu.Lock()
	signal := p.hub.Wait(queue)
	p.mu.Unlock()
	err := awaitOffset(ctx, p.state, signal, queue, offset)
	p.leave(signal) // This also waits for the rest of a batch that is being applied.
	if err != nil {
		return err
	}
	return p.syncApplied(ctx)
}

// follow starts its wait before it reads. The signal can then say where the scope's next record is, and the feed need
// not read what other topics append meanwhile.
func (p *commitPipeline) follow(ctx context.Context, f *query.Feed, advance func() (more bool)) error {
	p.mu.Lock()
	views := p.views.Load()
	signal := p.hub.Wait(f.Scope)
	end := p.applied.Load()
	p.mu.Unlock()
	defer p.leave(signal)
	if err := p.syncApplied(ctx); err != nil {
		return err
	}
	return followTo(ctx, p.state, views, signal, f, end, advance)
}

func (p *commitPipeline) leave(s *watch.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hub.Leave(s)
}

// withHub runs a function on the hub of waiting readers, under the append lock.
func (p *commitPipeline) withHub(fn func(*watch.Hub)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn(&p.hub)
}
