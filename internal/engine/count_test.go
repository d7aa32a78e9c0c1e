package engine

import (
	"context"
	"math"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Between a count's snapshot and its look at the views, each key gets a new version and loses its old one.
func TestACountIsTrueOfOneMoment(t *testing.T) {
	const keys = 5
	for name, count := range map[string]func(context.Context, *query.Runner) (int64, error){
		"Info": func(ctx context.Context, r *query.Runner) (int64, error) {
			info, err := r.Info(ctx, queue)
			return info.Messages, err
		},
		"Count": func(ctx context.Context, r *query.Runner) (int64, error) {
			return r.Count(ctx, &query.Range{Queue: queue, To: commitlog.EndOffset}, math.MaxInt64)
		},
		"Queues": func(ctx context.Context, r *query.Runner) (n int64, err error) {
			err = r.Queues(ctx, "", "", func(info viewset.Info) bool {
				n += info.Messages
				return true
			})
			return n, err
		},
	} {
		r := open(t, newDisk(), "/s")
		r.configure(map[string]string{"cleanup.policy": "compact"})
		r.fill(0, keys)
		overtaken := r.Runner
		overtaken.Snapshot = func(ctx context.Context) (commitlog.Position, error) {
			below, err := r.Snapshot(ctx)
			r.fill(0, keys)
			check(t, r.cleaner.Compact(ctx, ""))
			return below, err
		}
		if n, err := count(t.Context(), &overtaken); n != keys || err != nil {
			t.Errorf("%s counts %d messages (%v), want %d", name, n, err, keys)
		}
	}
}
