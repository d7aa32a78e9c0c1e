package engine

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
)

// PastReserved returns the offset that an append gets in a queue that ends at an offset. It is that end, unless an
// import has reserved the offsets from there on.
func (e *Engine) PastReserved(
	ctx context.Context, queue commitlog.QueueName, end commitlog.Offset,
) (commitlog.Offset, error) {
	if end >= e.Views.Load().Reservations.Highest() {
		return end, nil
	}
	reserved, err := e.Next(ctx, command.ReservationOf(queue))
	return max(end, reserved), err
}
