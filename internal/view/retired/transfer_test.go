package retired_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/viewtest"
)

// importOf returns the records that give a view what it lacks of another.
func importOf(t *testing.T, from, to *retired.View) (records []commitlog.Record) {
	t.Helper()
	viewtest.Must(t, from.Export(func(p retired.Part) error {
		lacking, err := to.Lacking(p)
		records = append(records, lacking.Records()...)
		return err
	}))
	return records
}

func TestAChainOfImportsFindsEachQueueAndNoOther(t *testing.T) {
	const queues = 5000 // more than one part has
	want := map[commitlog.QueueName]commitlog.Offset{}
	source := newView(viewtest.Constant)
	for store := range 3 { // Each retires some of the queues again.
		hash := view.KeyedHash(commitlog.StoreID{byte(store)})
		var batch []retired.Queue
		for i := store; i < queues; i += store + 1 {
			want[nameOf(i)] = 1<<(12*store) + commitlog.Offset(i)
			batch = append(batch, retired.Queue{Name: nameOf(i), Next: want[nameOf(i)]})
		}
		next := newView(hash)
		records := slices.Concat(importOf(t, source, next), next.Records(batch))
		viewtest.EachShape(t, func() *retired.View { return newView(hash) }, records, func(t *testing.T, v *retired.View) {
			for i := range queues + 100 {
				if got, err := v.Next(nameOf(i)); got != want[nameOf(i)] || err != nil {
					t.Fatalf("%q: got %d, %v, want %d", nameOf(i), got, err, want[nameOf(i)])
				}
			}
			if again := slices.Concat(importOf(t, source, v), importOf(t, v, v)); len(again) > 0 {
				t.Errorf("a second import has %d records", len(again))
			}
		})
		next.Lifecycle().Apply(records)
		source = next
	}
}

// An earlier copy of a store has the same key, and a log that does not reach the positions of the later drop marks.
func TestAnImportSaysNothingOfTopics(t *testing.T) {
	source, copied := newView(viewtest.Constant), newView(viewtest.Constant)
	source.Lifecycle().Apply(source.Records([]retired.Queue{{Name: nameOf(0), Next: 7, DroppedAt: 900}}))
	copied.Lifecycle().Apply(copied.Records([]retired.Queue{{Name: nameOf(1), Next: 1, DroppedAt: 100}}))
	copied.Lifecycle().Apply(importOf(t, source, copied))
	if got, err := copied.Next(nameOf(0)); got != 7 || err != nil {
		t.Errorf("the next offset is %d, %v", got, err)
	}
	if got, err := copied.LastDrop("chat"); got != 100 || err != nil {
		t.Errorf("the last drop is at %d, %v", got, err)
	}
}

func TestRewindKillsNoMessageByAnImportedSet(t *testing.T) {
	key := retired.Key{1}
	part := retired.Part{Key: key, Next: map[retired.Digest]commitlog.Offset{
		key.DigestOf(nameOf(0)): 7, key.DigestOf(nameOf(1)): 8,
	}}
	v := newView(viewtest.Constant)
	records, next := v.Rewind(part.Records(), 100, slices.Values([]commitlog.QueueName{nameOf(0)}))
	if !maps.Equal(next, map[commitlog.QueueName]commitlog.Offset{nameOf(0): 7}) {
		t.Errorf("the queues with records before the cut go on at %v", next)
	}
	v.Lifecycle().Apply(records)
	for i, want := range []commitlog.Offset{0, 8} {
		if got, err := v.Next(nameOf(i)); got != want || err != nil {
			t.Errorf("%q: got %d, %v, want %d", nameOf(i), got, err, want)
		}
	}
}
