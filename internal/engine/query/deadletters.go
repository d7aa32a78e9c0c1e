package query

import (
	"context"

	"github.com/braidlog/braid/internal/view/deadletter"
	"github.com/braidlog/braid/internal/view/viewset"
)

// DeadLetters visits the live dead letters that a search selects, newest first. Their bodies may stay
// compressed. The first call on an index of format 1 has the views rebuilt.
func (r *Runner) DeadLetters(ctx context.Context, search deadletter.Search, visit Visit) error {
	err := r.WithViews(ctx, func(views *viewset.Set) error { return views.Keys.CheckDeadLetters() })
	if err != nil {
		return err
	}
	l := Lookup{Queue: search.Queue, Key: search.Key, LookupKeys: true, Raw: true, confirms: search.Matches}
	return r.Lookup(ctx, &l, visit)
}
