package main

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/admin/socket"
)

const healthTimeout = 2 * time.Second

// health returns the first sign that a store is not healthy: from its stats, from a measurement that failed with
// measureErr, or from the application that has it open.
func (c *call) health(stats braid.Stats, measureErr error) error {
	if stats.Health != nil {
		return stats.Health
	}
	if measureErr != nil {
		return measureErr
	}
	return c.liveHealth()
}

// liveHealth returns what is wrong in the application that has the store open, such as a failed sync,
// which the files do not show. It is nil too if no application answers on an admin socket.
func (c *call) liveHealth() error {
	application, err := c.connect()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, healthTimeout)
	defer cancel()
	_, err = socket.Call(ctx, application, ops.Health{})
	for _, unanswered := range []error{socket.ErrNoSocket, socket.ErrNoReply, braid.ErrClosed, context.Canceled, ctx.Err()} {
		if errors.Is(err, unanswered) {
			return nil
		}
	}
	return err
}
