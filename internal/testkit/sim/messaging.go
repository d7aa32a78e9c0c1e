package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
)

// submit makes a call that has to do just what the model does with a command.
func (s *Sim) submit(c *command.Command, call func() ([]dedupe.Receipt, error)) error {
	next, want, refusal := s.history.current().Do(c, s.now())
	var got []dedupe.Receipt
	err := s.atomic(next, func() (err error) {
		got, err = call()
		return err
	})
	switch {
	case refusal != nil && errors.Is(err, refusal):
		s.Refusals++
		return nil
	case err != nil:
		return err
	case refusal != nil:
		return broken{fmt.Errorf("the store has taken a write that the model refuses: %w", refusal)}
	case !slices.Equal(got, want):
		return broken{fmt.Errorf("the receipts are %+q, want %+q", fmt.Sprint(got), fmt.Sprint(want))}
	}
	s.BatchDeletions += len(c.Deletions)
	if slices.ContainsFunc(got, func(r dedupe.Receipt) bool { return r.Duplicate }) {
		s.Duplicates++
	}
	return nil
}

func (s *Sim) send(c *command.Command) error {
	return s.submit(c, func() ([]dedupe.Receipt, error) { return s.store.Submit(s.ctx, c, nil) })
}

func (s *Sim) soon() time.Duration {
	return time.Duration(s.random.Int64N(int64(pick(s.random, 3, time.Second, time.Hour))))
}

func (s *Sim) addMove(c *command.Command) {
	before, id := s.history.current(), cursors.ID{Group: pick(s.random, s.words.Groups...), Queue: pick(s.random, s.words.Queues...)}
	within := s.offsetIn(id.Queue)
	to := cursors.Value{Offset: pick(s.random, within, within, within, cursors.None, command.QueueStart, commitlog.EndOffset)}
	if s.oneIn(5) && to.Offset != cursors.None {
		to.Retry = cursors.Retry{Attempts: 1 + s.random.IntN(3), At: s.now(), Cause: "failed"}
	}
	options := command.WriteOptions{Forward: s.oneIn(4)}
	if options.Forward && to.Offset != cursors.None {
		options.Existing = s.oneIn(2) // as in MarkRead
	}
	if s.oneIn(8) {
		options.Expect = before.Cursor(id).Offset + pick[commitlog.Offset](s.random, 0, 0, 1)
		options.Expects = true
	}
	c.Add(command.Move(id, to), options)
}

func (s *Sim) addMessage(c *command.Command) {
	m := s.message()
	var options command.WriteOptions
	if s.oneIn(2) {
		// The dedupe key may be the message's own key, another message's, or none's.
		other := string(pick(s.random, s.words.Keys...))
		options.SetKey(m.Queue, pick(s.random, string(m.Key), string(m.Key), string(m.Key), other, "1", "2"))
	}
	// On a real disk the engine's own timers would release it, at a moment that the model cannot know.
	if s.oneIn(3) && s.disk != nil {
		options.Due = s.now().Add(pick(s.random, s.soon(), s.soon(), -s.soon())).Time()
		options.Scheduled = true
	} else if s.oneIn(6) {
		options.Expect = s.history.current().Queues[m.Queue].Next + pick[commitlog.Offset](s.random, 0, 0, 1)
		options.Expects = true
		if options.Skips = s.oneIn(2); options.Skips {
			options.Expect = max(options.Expect+pick[commitlog.Offset](s.random, -1, 0, 7, 1<<33), 0)
		}
	}
	if options.Scheduled && m.Expires != 0 {
		m.Expires = max(m.Expires, commitlog.StampOf(options.Due.Std())+1)
	}
	if !options.Scheduled && m.Key != nil && s.oneIn(5) {
		s.addCondition(c, &m, &options)
	}
	c.Add(m, options)
}

// addCondition makes a message depend on its key, in a way that often holds.
func (s *Sim) addCondition(c *command.Command, m *commitlog.Record, options *command.WriteOptions) {
	state := s.history.current()
	if s.oneIn(2) {
		state = state.Append(slices.DeleteFunc(slices.Clone(c.Records), isMove), s.now())
	}
	last := pick(s.random, state, state.At(s.now())).LastVersion(m.Queue, m.Key)
	options.OnKey = command.KeyAbsent
	if last != nil && !s.oneIn(3) {
		options.OnKey = command.KeyAt
		options.Latest = last.Offset + pick[commitlog.Offset](s.random, 0, 0, 0, 1)
	}
}

func isMove(r commitlog.Record) bool { return r.Kind == commitlog.KindCursor }

// mixture returns a command of messages with all kinds of options, and moves. Where a write may shed, only moves.
func (s *Sim) mixture() *command.Command {
	c := new(command.Command)
	for range 1 + s.random.IntN(pick(s.random, 1, 5)) {
		if s.sheds || s.oneIn(4) {
			s.addMove(c)
		} else {
			s.addMessage(c)
		}
	}
	if s.oneIn(8) && !s.sheds {
		c.Key = dedupe.OfBatch(pick(s.random, "1", "2"))
	}
	return c
}

func (s *Sim) moveCursor() error {
	c := new(command.Command)
	s.addMove(c)
	return s.send(c)
}

func (s *Sim) skip() error {
	before, queue := s.history.current(), pick(s.random, s.words.Queues...)
	stub := commitlog.Record{Kind: commitlog.KindStub, Queue: queue, Offset: before.Queues[queue].Next + pick[commitlog.Offset](s.random, -1, 0, 1, 9)}
	return s.atomic(before.SkipTo(queue, stub.Offset), func() error {
		_, err := s.store.Submit(s.ctx, &command.Command{Records: []commitlog.Record{stub}}, nil)
		return err
	})
}

func (s *Sim) deliver() error {
	before := s.history.current()
	next := before.Deliver(s.now())
	s.Releases += len(before.Scheduled) - len(next.Scheduled)
	return s.atomic(next, s.store.Background.Deliver)
}

func (s *Sim) cancel() error {
	before := s.history.current()
	r, err := s.store.Scheduler(s.ctx)
	if err != nil || len(before.Scheduled) == 0 {
		return err
	}
	m := &pick(s.random, before.Scheduled...).Record
	id := query.ID{Queue: m.Queue, Offset: m.Offset, StoredAt: m.StoredAt, Scheduled: true}
	if err := s.atomic(before.Cancel(func(o *commitlog.Record) bool { return o == m }), func() error { return r.Cancel(s.ctx, id) }); err != nil {
		return err
	}
	if err := r.Cancel(s.ctx, id); !errors.Is(err, errs.NotFound) {
		return broken{fmt.Errorf("cancelling again returns %v", err)} //nolint:errorlint // it may be nil
	}
	return nil
}

func (s *Sim) transactionName() string { return pick(s.random, "x", "y", "z") }

func (s *Sim) prepare() error {
	if s.sheds {
		return nil
	}
	c := s.mixture()
	c.Txn = &command.TxnOp{Kind: commitlog.KindBegin, Name: s.transactionName(), Timeout: s.soon(), HasResolver: s.oneIn(2)}
	return s.send(c)
}

func (s *Sim) endTransaction() error {
	r, err := s.store.Scheduler(s.ctx)
	if err != nil {
		return err
	}
	step := command.TxnOp{Kind: pick(s.random, commitlog.KindCommit, commitlog.KindCommit, commitlog.KindAbort), Name: s.transactionName()}
	if step.Kind == commitlog.KindAbort {
		return s.submit(&command.Command{Txn: &step}, func() ([]dedupe.Receipt, error) { return nil, r.Abort(s.ctx, step.Name) })
	}
	if s.history.current().Transactions[step.Name] != nil {
		s.Commits++
	}
	return s.submit(&command.Command{Txn: &step}, func() ([]dedupe.Receipt, error) { return r.Commit(s.ctx, step.Name) })
}

// timeOut ends overdue transactions, each in a batch of its own. The application commits "x".
func (s *Sim) timeOut() error {
	ask := func(_ context.Context, t *pending.Transaction) (bool, error) { return t.Name == "x", nil }
	if s.oneIn(3) {
		ask = nil
	}
	h := &s.history
	for _, name := range h.current().Overdue(s.now()) {
		asks, end := h.current().Transactions[name].Asks, command.TxnOp{Kind: commitlog.KindAbort, Name: name}
		if asks && name == "x" {
			end.Kind = commitlog.KindCommit
		}
		if !asks || ask != nil {
			next, _, _ := h.current().Do(&command.Command{Txn: &end}, s.now()) // an open one can always end
			s.attempt(step{state: next})
			s.Timeouts++
		}
	}
	failure := s.store.Background.TimeOut(ask)
	if failure == nil || errors.Is(failure, errs.WriteFailed) {
		return s.acknowledges(failure)
	}
	got, err := model.Observe(s.ctx, s.store, &s.words)
	var at int
	if err == nil {
		at, err = h.find(got, h.acknowledged)
	}
	if err != nil {
		return brokenIf(err, "after a failed timeout")
	}
	h.steps = h.steps[:at+1]
	return errors.Join(s.acknowledges(nil), failure)
}
