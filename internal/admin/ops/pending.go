package ops

import (
	"context"

	"github.com/braidlog/braid"
)

// Cancel takes back a scheduled message.
type Cancel struct {
	ID []byte // as it was typed, which need not be UTF-8
}

// Run implements Op.
func (op Cancel) Run(ctx context.Context, s *braid.Store) (Done, error) {
	return Done{}, finishing(ctx, func(ctx context.Context) error { return s.CancelScheduled(ctx, braid.ID(op.ID)) })
}

// Commit commits an open transaction.
type Commit struct{ Name string }

// A Receipt is a braid.Receipt together with its ID.
type Receipt struct {
	Topic, Queue string
	Offset       braid.Offset
	ID           braid.ID
	Duplicate    bool
	Deleted      bool
}

// Run implements Op.
func (op Commit) Run(ctx context.Context, s *braid.Store) (receipts []Receipt, err error) {
	err = finishing(ctx, func(ctx context.Context) error {
		stored, err := s.Commit(ctx, op.Name)
		for _, r := range stored {
			receipts = append(receipts, Receipt{r.Topic, r.Queue, r.Offset, r.ID(), r.Duplicate, r.Deleted})
		}
		return err
	})
	return receipts, err
}

// Abort aborts an open transaction.
type Abort struct{ Name string }

// Run implements Op.
func (op Abort) Run(ctx context.Context, s *braid.Store) (Done, error) {
	return Done{}, finishing(ctx, func(ctx context.Context) error { return s.Abort(ctx, op.Name) })
}

// finishing runs one write. An interrupt lets it finish once it has begun, so that its outcome is
// known.
func finishing(ctx context.Context, write func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return write(context.WithoutCancel(ctx))
}
