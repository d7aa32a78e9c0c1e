package refmodel_test

import (
	"context"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each check has to notice, on its own, a message that only the store or only the model has lost.
func TestEveryCheckCatchesADeletionOnOneSide(t *testing.T) {
	name := refmodel.QueueName{Topic: "t", Queue: "q"}
	deletion := refmodel.Deletion{Kind: refmodel.DeleteAt}
	for _, c := range []struct {
		name             string
		inStore, inModel bool
	}{{"neither", false, false}, {"both", true, true}, {"the store", true, false}, {"the model", false, true}} {
		t.Run(c.name, func(t *testing.T) {
			ctx := t.Context()
			s, err := braid.Open(t.TempDir(), braid.Options{Async: true})
			must(t, err)
			defer func() { must(t, s.Close()) }()
			for _, key := range []string{"a", "b"} {
				_, err := name.In(s).Append(ctx, braid.Message{Key: []byte(key), Body: []byte(key)})
				must(t, err)
			}
			model := refmodel.NewStore()
			for r, err := range name.In(s).Read(ctx, braid.Start) {
				must(t, err)
				model.Add(&r)
			}
			if c.inStore {
				_, err := deletion.Call(ctx, name.In(s))
				must(t, err)
			}
			if c.inModel {
				model.Queue(name).Delete(deletion, false)
			}

			v := refmodel.Verifier{Store: s, Model: model, Scope: refmodel.Scope{Sample: model.History}}
			checks := map[string]func(context.Context) error{
				"Listing":     func(ctx context.Context) error { return v.Listing(ctx, func(string) bool { return false }) },
				"WholeQueues": v.WholeQueues, "IDs": v.IDs, "Seeks": v.Seeks, "TopicLookups": v.TopicLookups,
				"QueueLookups": v.QueueLookups, "Latest": v.Latest, "Neighbours": v.Neighbours,
			}
			if c.inStore { // these two start at a message that the model holds
				checks["Reads"] = func(ctx context.Context) error { return v.Reads(ctx, nil) }
				checks["Filters"] = v.Filters
			}
			for name, check := range checks {
				if err := check(ctx); (err == nil) != (c.inStore == c.inModel) {
					t.Errorf("%s gives %v", name, err)
				}
			}
		})
	}
}
