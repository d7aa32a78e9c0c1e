package crashtest

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/braidlog/braid"
)

// syncEvery is how many operations an async writer does between calls of Sync.
const syncEvery = 40

// A session applies the workload to an open store, and reports what the store answers.
type session struct {
	store    *braid.Store
	workload workload
	number   int
	async    bool
	report   func(event) // safe for concurrent use
}

// write runs the writers until each has done so many operations, and the churner so many chores, or
// has met an error.
func (s *session) write(ctx context.Context, operations, chores int) error {
	var running sync.WaitGroup
	var errs [writers + 1]error
	if chores > 0 {
		running.Go(func() { errs[churner] = s.churn(ctx, chores) })
	}
	for w := range writers {
		running.Go(func() {
			for seq := range operations {
				if err := s.step(ctx, opID{s.number, w, seq}); err != nil {
					errs[w] = err
					return
				}
			}
		})
	}
	running.Wait()
	return errors.Join(errs[:]...)
}

func (s *session) step(ctx context.Context, id opID) error {
	receipts, err := s.send(ctx, s.workload.op(id))
	if err != nil {
		kind := refused
		if errors.Is(err, braid.ErrOutcomeUnknown) {
			kind = failed
		}
		return s.fail(kind, id.writer, fmt.Errorf("%v: %w", id, err))
	}
	e := event{Kind: acknowledged, Writer: id.writer, StoredAt: receipts[0].StoredAt.UnixNano()}
	for _, r := range receipts {
		e.Offsets = append(e.Offsets, r.Offset)
	}
	s.report(e)

	// The writers take turns, so that the others append while one syncs.
	if !s.async || (id.seq+1)%syncEvery != id.writer*syncEvery/writers {
		return nil
	}
	return s.sync(ctx, id.writer)
}

func (s *session) churn(ctx context.Context, chores int) error {
	for topic, values := range churnSettings {
		if err := s.store.Configure(ctx, topic, values); err != nil {
			return s.fail(failed, churner, fmt.Errorf("configure %s: %w", topic, err))
		}
	}
	for seq := range chores {
		c := s.workload.chore(s.number, seq)
		if err := c.do(ctx, s.store); err != nil {
			return s.fail(failed, churner, fmt.Errorf("%v: %w", c.id, err))
		}
		s.report(event{Kind: acknowledged, Writer: churner})
		if s.async && seq%lapChores == lapChores/2 {
			if err := s.sync(ctx, churner); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) sync(ctx context.Context, writer int) error {
	s.report(event{Kind: syncBegan, Writer: writer})
	if err := s.store.Sync(ctx); err != nil {
		return s.fail(failed, writer, fmt.Errorf("sync: %w", err))
	}
	s.report(event{Kind: syncEnded, Writer: writer})
	return nil
}

func (s *session) send(ctx context.Context, op []envelope) ([]braid.Receipt, error) {
	if len(op) == 1 {
		e := op[0]
		receipt, err := e.to.In(s.store).Append(ctx, e.Message)
		return []braid.Receipt{receipt}, err
	}
	var batch braid.Batch
	for _, e := range op {
		if err := batch.Append(e.to.Topic, e.to.Queue, e.Message); err != nil {
			return nil, err
		}
	}
	return s.store.Write(ctx, &batch)
}

func (s *session) fail(kind eventKind, writer int, err error) error {
	s.report(event{Kind: kind, Writer: writer, Error: err.Error()})
	return err
}
