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

// write runs the writers until each has done so many operations or has met an error.
func (s *session) write(ctx context.Context, operations int) error {
	var running sync.WaitGroup
	var errs [writers]error
	for w := range writers {
		running.Go(func() {
			for seq := 0; seq < operations && errs[w] == nil; seq++ {
				errs[w] = s.step(ctx, opID{s.number, w, seq})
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
	s.report(event{Kind: syncBegan, Writer: id.writer})
	if err := s.store.Sync(ctx); err != nil {
		return s.fail(failed, id.writer, fmt.Errorf("sync: %w", err))
	}
	s.report(event{Kind: syncEnded, Writer: id.writer})
	return nil
}

func (s *session) send(ctx context.Context, op []envelope) ([]braid.Receipt, error) {
	if e := op[0]; len(op) == 1 {
		receipt, err := s.store.Queue(e.to.topic, e.to.queue).Append(ctx, e.Message)
		return []braid.Receipt{receipt}, err
	}
	var batch braid.Batch
	for _, e := range op {
		if err := batch.Append(e.to.topic, e.to.queue, e.Message); err != nil {
			return nil, err
		}
	}
	return s.store.Write(ctx, &batch)
}

func (s *session) fail(kind eventKind, writer int, err error) error {
	s.report(event{Kind: kind, Writer: writer, Error: err.Error()})
	return err
}
