package ops

import (
	"context"
	"errors"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/cursors"
)

// MaxAdvances is how many cursors fit in one request, whatever the names of their queues.
const MaxAdvances = 500

// AdvanceCursors moves a group's cursors past what a reader has delivered, in one batch. Someone else may have moved or
// deleted a cursor, or deleted its queue, since the reader saw it. That change is the later one, so the cursor is then
// left alone. The result names the queues of such cursors.
type AdvanceCursors struct {
	Group, Topic string
	Advances     []Advance
}

// An Advance is the move of one cursor, and what the reader has seen of it and its queue.
type Advance struct {
	Queue       string
	From, To    braid.Offset // From is braid.Start if there was no cursor
	First, Next braid.Offset // of the queue
}

// Run implements Op.
func (op AdvanceCursors) Run(ctx context.Context, s *braid.Store) (changed []string, err error) {
	for {
		var moves command.Command
		changed, err = op.plan(ctx, s, &moves)
		if err != nil {
			return nil, err
		}
		err = finishing(ctx, func(ctx context.Context) error {
			_, err := engine.Of(s).Submit(ctx, &moves, nil)
			return err
		})
		if !errors.Is(err, command.ErrMoved) { // The application may move a cursor after the plan has looked at it.
			return changed, err
		}
	}
}

func (op AdvanceCursors) plan(ctx context.Context, s *braid.Store, moves *command.Command) (changed []string, _ error) {
	ctx = engine.Of(s).Once(ctx)
	for _, a := range op.Advances {
		if a.To < 0 {
			return nil, errs.Invalidf("the offset %d is negative", a.To)
		}
		q := s.Queue(op.Topic, a.Queue)
		at, err := q.Cursor(op.Group).Info(ctx)
		if err != nil {
			return nil, err
		}
		info, err := q.Info(ctx)
		if err != nil {
			return nil, err
		}
		info = Unreserved(info)
		emptied := info.First > a.First && info.First >= a.Next
		if at.Offset != a.From || at.Offset == braid.Start && emptied {
			changed = append(changed, a.Queue)
			continue
		}
		id := cursors.ID{Group: op.Group, Queue: commitlog.JoinName(op.Topic, a.Queue)}
		moves.Add(command.Move(id, cursors.Value{Offset: commitlog.Offset(a.To)}),
			command.WriteOptions{Forward: true, Expects: true, Expect: commitlog.Offset(a.From)})
	}
	return changed, nil
}
