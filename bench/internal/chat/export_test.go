package chat

import (
	"context"
	"errors"
	"time"
)

// Rehearse loads a store, and makes so many calls of the mix one after another, in this process. A row
// that measures the disk has no calls.
func Rehearse(ctx context.Context, c Contender, o Orders, calls int) (err error) {
	config := Config{Dir: o.Dir, MemoryBytes: o.Size.MemoryBytes}
	w, err := newWorld(&o)
	if err != nil {
		return err
	}
	if _, err := w.fill(&o, c, config); err != nil || o.Workload.Compacted {
		return err
	}
	s, err := c.Open(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	f, err := w.follow(ctx, s)
	if err != nil {
		return err
	}
	one := client{world: w, store: s}
	for range calls {
		if _, err := one.do(new(w.nextCall())); err != nil {
			return err
		}
	}
	_, err = f.catchUp(time.Minute)
	return err
}
