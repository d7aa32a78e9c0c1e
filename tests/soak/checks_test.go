//go:build linux

package soak

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	if text == "" {
		must(t, err)
	} else if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error that says %q", err, text)
	}
}

func TestGrowthCheckDistinguishesALeakFromASawtooth(t *testing.T) {
	const heap, descriptors, mappings, disk = 0, 1, 2, 3
	for _, c := range []struct {
		name        string
		lifeSeconds int
		gauge       int
		excess      func(at, age int) int
		want        string
	}{
		{"a sawtooth", 300, disk, func(at, _ int) int { return at % 30 * 1000 }, ""},
		{"growth while warming up", 300, disk, func(at, _ int) int { return min(at, 60) * 1000 }, ""},
		{"a heap that each kill resets", 300, heap, func(_, age int) int { return age * 5 }, "life 2: heap"},
		{"a descriptor in ten seconds", 300, descriptors, func(_, age int) int { return age / 10 }, "descriptors rose"},
		{"a mapping in five seconds", 300, mappings, func(_, age int) int { return age / 5 }, "mappings rose"},
		{"a file that each kill leaves", 300, disk, func(at, _ int) int { return at / 300 * 2048 }, "the run: disk"},
		{"no long life", 50, heap, func(int, int) int { return 0 }, "no life was long enough"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var samples []sample
			for at := range 1800 {
				age := at % c.lifeSeconds
				s := sample{Values: [...]int64{2000, 20, 60, 10000}, life: 1 + at/c.lifeSeconds}
				s.at, s.age = time.Duration(at)*time.Second, time.Duration(age)*time.Second
				s.Values[c.gauge] += int64(c.excess(at, age))
				samples = append(samples, s)
			}
			_, err := checkGrowth(samples)
			wantFailure(t, err, c.want)
		})
	}
}

// writeAlone runs the application's last life in this process, and returns its journal and what it leaves.
func writeAlone(t *testing.T, seed uint64) (journal []event, dir string) {
	b := brief{Dir: t.TempDir(), Async: true, Last: true, TidyEvery: time.Hour}
	newModel(seed, time.Hour).resume(&b)
	reports, ended := make(chan event), make(chan error)
	go func() { ended <- runApp(b, func(e event) { reports <- e }) }()
	for {
		select {
		case e := <-reports:
			if e.Error != "" {
				t.Error(e.Error)
			}
			journal = append(journal, e)
		case err := <-ended:
			must(t, err)
			return journal, b.Dir
		}
	}
}

func readSnapshot(ctx context.Context, t *testing.T, dir string) *snapshot {
	s, err := braid.Open(dir, braid.Options{ReadOnly: true})
	must(t, err)
	snap, err := takeSnapshot(ctx, s)
	must(t, err)
	must(t, s.Close())
	return snap
}

func TestModelCatchesAWrongStore(t *testing.T) {
	const seed = 1
	journal, dir := writeAlone(t, seed)
	busy := place{events, 0, 0}
	change := func(f func([]sighting) []sighting) func(*snapshot) {
		return func(s *snapshot) { s.queues[busy] = f(s.queues[busy]) }
	}
	for _, c := range []struct {
		name string
		harm func(*snapshot)
		want string
	}{
		{"nothing", func(*snapshot) {}, ""},
		{"a lost message", change(func(l []sighting) []sighting { return l[1:] }), "is missing"},
		{"a repeated message", change(func(l []sighting) []sighting { return slices.Insert(l, 0, l[0]) }), "out of order"},
		{"a changed message", func(s *snapshot) { s.queues[busy][0].Digest++ }, "not the message"},
		{"an early release", func(s *snapshot) { s.queues[busy][0].Early = true }, "early"},
		{"a message from nowhere", func(s *snapshot) { s.queues[busy][0].Offset = 1000 }, "never sent"},
		{"a part of a step", func(s *snapshot) { *s.next.of(busy)-- }, "no number of writer 0's steps"},
		{"a schedule that is there twice", func(s *snapshot) { *s.scheduled.of(busy.in(reminders)) += 2 }, "has taken"},
		{"a cursor that has moved", func(s *snapshot) { *s.cursors.of(busy) += 1000 }, "the cursor of"},
		{"a group that has gone back", func(s *snapshot) { *s.cursors.of(busy.in(orders))-- }, "the cursor of"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := &run{model: newModel(seed, time.Hour)}
			for _, e := range journal {
				must(t, r.record(&life{}, e))
			}
			snap, v := readSnapshot(t.Context(), t, dir), r.model.begin()
			r.model.end(v)
			c.harm(snap)
			wantFailure(t, r.model.explain(v, snap), c.want)
		})
	}
}

func TestModelCatchesAWrongFollower(t *testing.T) {
	const seed = 1
	journal, _ := writeAlone(t, seed)
	first := slices.IndexFunc(journal, func(e event) bool { return e.Followed != nil && e.Followed.Offset == 1 })
	for name, wrong := range map[string][]event{
		"a repeat": slices.Insert(slices.Clone(journal), first, journal[first]),
		"a gap": slices.DeleteFunc(slices.Clone(journal), func(e event) bool {
			return e.Followed != nil && e.Followed.Offset == 0
		}),
	} {
		t.Run(name, func(t *testing.T) {
			r := &run{model: newModel(seed, time.Hour)}
			var err error
			for i := 0; i < len(wrong) && err == nil; i++ {
				err = r.record(&life{}, wrong[i])
			}
			wantFailure(t, err, "was given offset")
		})
	}
}

func TestHistoryCatchesAWrongStore(t *testing.T) {
	if *sizeFlag == 0 {
		t.Skip("only a run with -store-mib has a history")
	}
	const batches = 3
	ctx, began := t.Context(), time.Now()
	h := history{Seed: 1, Batches: batches, Began: began, Lifetime: time.Hour}
	dir := t.TempDir()
	s, err := braid.Open(dir, braid.Options{Async: true})
	must(t, err)
	must(t, (&app{brief: brief{History: h}, store: s, report: func(event) {}}).writeHistory(ctx))
	audit := func(h history, least int) error {
		_, err := h.audit(ctx, s, least, least+1, true)
		return err
	}
	must(t, audit(h, batches))
	wantFailure(t, audit(h, batches+1), "has 3 batches")
	wantFailure(t, audit(history{Seed: 2, Batches: batches, Began: began, Lifetime: time.Hour}, batches), "another body")
	wantFailure(t, audit(history{Seed: 1, Batches: batches, Began: began}, batches), "should be gone")
	_, err = s.Queue(historyTopic, "5").DeleteAt(ctx, 0)
	must(t, err)
	wantFailure(t, audit(h, batches), "message 5 of the history is missing")
	must(t, s.Queue(historyTopic, "5").SkipTo(ctx, 2))
	wantFailure(t, audit(h, batches), "whole batches give 1")
	must(t, s.Close())
	_, _, err = h.countErased(dir, began)
	wantFailure(t, err, "message 0 of the history has outlived Erase")
}
