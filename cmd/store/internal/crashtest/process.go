package crashtest

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/braidlog/braid/internal/base/childproc"
)

// crashSession runs a session in a child up to a point, and kills it. Unless power is nil, it cuts
// that first.
func crashSession(ctx context.Context, o orders, at crashPoint, power powerSupply) (*journal, error) {
	j := &journal{session: o.Session, async: o.Async}
	p, arrived, err := runUntil(ctx, childVariable, o, func(e event) bool {
		j.record(e)
		return at.reached(j) || j.failure != ""
	})
	if err != nil {
		return nil, err
	}
	if arrived {
		at.wait(o.Dir)
		if power != nil {
			err = cutPower(p, power)
		}
	}
	err = errors.Join(err, p.Kill())
	if err == nil && j.failure != "" {
		err = fmt.Errorf("the writer failed: %s", j.failure)
	}
	return j, errors.Join(err, ctx.Err())
}

// runUntil starts a child, and waits until record says that it has arrived, or it dies, or ctx ends.
// Its events go on being recorded until the caller kills it.
func runUntil(
	ctx context.Context, variable string, orders any, record func(event) (arrived bool),
) (_ *childproc.Process[event], arrived bool, _ error) {
	due := make(chan struct{})
	trigger := sync.OnceFunc(func() { close(due) })
	p, err := childproc.Start(variable, orders, func(e event) {
		if record(e) {
			trigger()
		}
	})
	if err != nil {
		return nil, false, fmt.Errorf("start the writer: %w", err)
	}
	select {
	case <-due:
		arrived = true
	case <-p.Broken():
	case <-ctx.Done():
	}
	return p, arrived, nil
}

func cutPower(p *childproc.Process[event], power powerSupply) error {
	if err := p.Mark(event{Kind: powerFailing}); err != nil {
		return fmt.Errorf("report the power cut: %w", err)
	}
	return power.cut()
}
