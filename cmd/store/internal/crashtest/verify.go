package crashtest

import (
	"context"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// everything is the scope of all messages.
var everything = refmodel.Scope{}

// verify checks that every index finds each message in scope, and finds nothing else in its place.
func verify(ctx context.Context, s *braid.Store, m *refmodel.Store, in refmodel.Scope) error {
	for _, check := range checks(refmodel.Verifier{Store: s, Model: m, Scope: in}) {
		if err := check(ctx); err != nil {
			return violationf("%w", err)
		}
	}
	return nil
}

// checks lists the kinds of query that a round makes. Their cost follows the scope, and not the store's size.
func checks(v refmodel.Verifier) []func(context.Context) error {
	return []func(context.Context) error{
		func(ctx context.Context) error { return v.Listing(ctx, isChurned) },
		func(ctx context.Context) error { return v.Reads(ctx, tags) },
		v.IDs, v.Seeks, v.TopicLookups, v.Latest, v.Filters,
	}
}
