package query

import (
	"context"

	"github.com/braidlog/braid/internal/view/deadletter"
)

// DeadLetters visits the live dead letters that a search selects, newest first. Their bodies may stay
// compressed.
func (r *Runner) DeadLetters(ctx context.Context, search deadletter.Search, visit Visit) error {
	l := Lookup{Queue: search.Queue, Key: search.Key, LookupKeys: true, Raw: true, confirms: search.Matches}
	return r.Lookup(ctx, &l, visit)
}
