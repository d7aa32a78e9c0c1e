package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/flight"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
)

// A groupCommit lets durable writers share a write as well as a sync. Each puts its command on a list. One of them,
// the leader, takes the list, decides the commands in order, writes their batches with one call, applies them, syncs,
// and wakes the rest. Those who come meanwhile are the next group.
//
// The commands are decided against the views together with the command.Batch, which knows what the earlier ones have
// done. Nothing is applied until it has been written. So the views are never ahead of the file, and a write that
// finds the disk full leaves nothing to take back from them.
type groupCommit struct {
	leading flight.Flight

	mu      sync.Mutex // comes after the append lock
	waiting []*request

	// The append lock guards these, whose memory one group leaves to the next.
	taken []*request
	ends  []int
}

// A request is a command that waits for a leader. It holds a copy of the command, so that no writer's own has to be on
// the heap. The bytes of the messages are still the writer's.
type request struct {
	command  command.Command
	attempt  attempt
	receipts []dedupe.Receipt
	err      error
	// answered says that the fields above are the writer's again. The leader sets it under the append lock.
	answered atomic.Bool
}

var requests = sync.Pool{New: func() any { return new(request) }}

func (g *groupCommit) add(r *request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, r)
}

// take returns the requests that wait, in a slice that is valid until the next call. The caller holds the append lock.
func (g *groupCommit) take() []*request {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.taken)
	g.taken, g.waiting = g.waiting, g.taken[:0]
	return g.taken
}

// withdraw takes a request off the list, unless a leader has.
func (g *groupCommit) withdraw(r *request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = slices.DeleteFunc(g.waiting, func(other *request) bool { return other == r })
}

// appendInGroup is tryAppend for a durable writer, which mostly returns only after the sync.
func (p *commitPipeline) appendInGroup(
	ctx context.Context, c *command.Command, a *attempt, dst []dedupe.Receipt,
) ([]dedupe.Receipt, error) {
	r := requests.Get().(*request)
	defer r.release()
	r.command.Records = append(r.command.Records, c.Records...)
	r.command.Options = append(r.command.Options, c.Options...)
	r.attempt.rehearsal = a.rehearsal
	p.group.add(r)
	for !r.answered.Load() {
		if err := p.group.leading.Do(ctx, p.lead); err != nil {
			return nil, p.abandon(r, err)
		}
	}
	a.end = r.attempt.end
	a.room = r.attempt.room
	a.bytes = r.attempt.bytes
	if r.err != nil {
		return nil, r.err
	}
	return append(dst, r.receipts...), nil
}

func (r *request) release() {
	r.command.Reset()
	r.attempt = attempt{}
	r.receipts = r.receipts[:0]
	r.err = nil
	r.answered.Store(false)
	requests.Put(r)
}

// abandon returns the error for a writer whose context has ended. No leader uses the request afterwards, since one
// that has taken it holds the append lock until it has answered.
func (p *commitPipeline) abandon(r *request, cause error) error {
	p.exclusive(func() { p.group.withdraw(r) })
	if r.answered.Load() && (r.err == nil || errors.Is(r.err, errs.OutcomeUnknown)) {
		return fmt.Errorf("%w: %w", errs.OutcomeUnknown, cause)
	}
	return cause
}

// lead commits one group. It runs in the leading flight.
func (p *commitPipeline) lead() error {
	p.writer().AwaitSync() // It could not cover the group, which may as well grow meanwhile.
	p.group.leading.Gather()
	var succeeded bool
	p.exclusive(func() {
		for rest := p.group.take(); len(rest) > 0; {
			n := p.appendRun(rest)
			for _, r := range rest[:n] {
				succeeded = succeeded || r.err == nil
				r.answered.Store(true)
			}
			rest = rest[n:]
		}
	})
	if succeeded {
		// Each writer calls Sync itself when it wakes, and that reports a failure.
		_ = p.writer().Sync(context.Background(), p.applied.Load())
	}
	return nil
}

// appendRun takes the first of some requests through stage 2 with one write, and returns for how many it has the
// outcome. A refusal ends the run. It stands only if the command is the run's first, since otherwise its reason may be
// a batch that is never written. The caller holds mu.
func (p *commitPipeline) appendRun(run []*request) int {
	defer p.batch.Reset()
	clock := p.clock.Read()
	ends := p.group.ends[:0]
	var ahead int64
	for _, r := range run {
		first := len(p.batch.Receipts)
		if r.err = p.admit(&r.command, &r.attempt, clock, ahead); r.err != nil {
			break
		}
		r.receipts = append(r.receipts[:0], p.batch.Receipts[first:]...)
		ahead += r.attempt.bytes
		ends = append(ends, len(p.batch.Records))
	}
	p.group.ends = ends
	if len(ends) == 0 {
		return 1
	}
	written, room, err := p.write(ends, nil)
	for i, end := range ends {
		r := run[i]
		r.attempt.end = p.applied.Load()
		if end > written || written == 0 {
			r.attempt.room = room
			r.err = err
		}
	}
	return len(ends)
}
