package dump

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/query"
)

// Epochs visits the record with which each leader has opened its term, in order. It reads no other.
func Epochs(ctx context.Context, store *engine.Engine, visit func(*commitlog.Record)) (err error) {
	for all := (query.Range{Queue: command.Epochs, To: commitlog.EndOffset}); !all.Done() && err == nil; {
		err = store.Read(ctx, &all, func(r *commitlog.Record) bool {
			visit(r)
			return true
		})
	}
	return err
}
