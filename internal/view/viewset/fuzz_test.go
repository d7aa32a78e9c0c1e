package viewset_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/internal/view/viewtest"
	"github.com/braidlog/braid/timeindex"
)

// How much of a file the fuzzer's bytes stand for. The rest is made to fit them.
const (
	asFile = iota
	asContents
	asValue // of a table's one row
	depths
)

// salt is that of a forged file.
const salt = 99

// FuzzViewFile puts a file of any bytes in the place of one view's golden file, or stacks it on top,
// and then opens, queries, dumps and merges the views. Answers may be nonsense, but never so that a
// caller who pages through them would go round in circles.
func FuzzViewFile(f *testing.F) {
	base, saved := goldenStore(f)
	w := newWorld(f, 1, viewtest.Constant)
	w.grow(60)
	for range 12 {
		w.appendInternal(queues[0])
	}
	w.dropAndRetire(queues[0])
	w.checkpoint()
	for i, g := range goldens {
		f.Add(uint8(i), uint8(asValue), false, g.value(f))
		f.Add(uint8(i), uint8(asContents), false, viewtest.Contents(w.disk.Files()[firstFile(g.name)]))
		f.Add(uint8(i), uint8(asFile), false, viewtest.Seal(g.name, 2, salt, g.contents(g.value(f))))
		f.Add(uint8(i), uint8(asValue), true, g.value(f)) // two layers that claim the same offsets
	}
	for i, g := range goldens {
		switch value := g.value(f); g.name {
		case cursors.Name: // The keys are out of order.
			f.Add(uint8(i), uint8(asContents), false, slices.Concat(value[18:36], value[:18], value[36:]))
		case timeindex.Name: // The spans are.
			later := append([]byte{9}, value[1:40]...)
			f.Add(uint8(i), uint8(asValue), false, slices.Concat(later, value))
		}
	}
	w.purge()
	removed := w.log.Removed()

	f.Fuzz(func(t *testing.T, which, depth uint8, stacked bool, data []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		probeFile(t, base, saved, removed, forgery{goldens[int(which)%len(goldens)], depth, stacked, data})
		runtime.ReadMemStats(&after)
		if n := after.TotalAlloc - before.TotalAlloc; n > 64<<20+10_000*uint64(len(data)) {
			t.Fatalf("allocated %d bytes for a file of %d", n, len(data))
		}
	})
}

// The fuzzer is slow to find the few bytes that hold widths and counts.
func TestEveryBitOfAnIndexForged(t *testing.T) {
	base, saved := goldenStore(t)
	for _, g := range goldens {
		if !slices.Contains([]string{consumequeue.Name, timeindex.Name, indexfile.Name, retired.Name}, g.name) {
			continue
		}
		for bit := range 8 * len(g.contents(g.value(t))) {
			contents := g.contents(g.value(t))
			contents[bit/8] ^= 1 << (bit % 8)
			probeFile(t, base, saved, nil, forgery{g, asContents, bit%2 == 0, contents})
		}
	}
}

// A forgery is bytes that stand for a view's file, or for part of one.
type forgery struct {
	of      golden
	depth   uint8
	stacked bool
	data    []byte
}

func probeFile(t *testing.T, base *simfs.Disk, saved *checkpoint.Checkpoint, removed *commitlog.RemovedSet, f forgery) {
	g, data := f.of, f.data
	disk := base.Kill()
	i := slices.IndexFunc(saved.Views, func(v checkpoint.View) bool { return v.Name == g.name })
	switch f.depth % depths {
	case asValue:
		data = viewtest.Seal(g.name, 2, salt, g.contents(data))
	case asContents:
		data = viewtest.Seal(g.name, 2, salt, data)
	}
	path := "/" + g.name + "/000000000002"
	must(t, vfs.WriteFile(disk, path, data))
	c := *saved
	c.Views = slices.Clone(c.Views)
	if c.Views[i].Files = []checkpoint.File{{Number: 2, Bytes: int64(len(data)), Salt: salt}}; f.stacked {
		c.Views[i].Files = append(c.Views[i].Files, saved.Views[i].Files...)
	}

	p := prober{t: t}
	p.ok(view.ReadLone(disk, path, func(contents view.Section, _ func(string) bool) error {
		return maker(disk, viewtest.Constant).Empty().All[i].Dump(contents, func(...slog.Attr) bool { return true })
	}))
	var err error
	if p.Set, err = maker(disk, viewtest.Constant).At(&c); p.ok(err) {
		p.queryAll()
		for _, removed := range []*commitlog.RemovedSet{nil, removed} {
			if _, err := p.All[i].Merge(t.Context(), view.Merging{All: true, MaxBytes: math.MaxInt64, RemovedSet: removed}); p.ok(err) {
				p.queryAll()
			}
		}
		p.Close()
	}
	if open := disk.InUse(); len(open) > 0 {
		t.Fatalf("%v stay mapped", open)
	}
}

// A prober makes every query of views that may hold nonsense.
type prober struct {
	*viewset.Set
	t *testing.T
}

// ok reports whether a call succeeded, and fails the test if its error is of no expected type.
func (p prober) ok(err error) bool {
	p.t.Helper()
	if err != nil && !errors.Is(err, view.ErrDamaged) && !errors.Is(err, errs.NewerFormat) {
		p.t.Fatalf("untyped error: %v", err)
	}
	return err == nil
}

func (p prober) queryAll() {
	p.ok(p.Check())
	p.Settings.Restate(func(commitlog.Position) bool { return true })
	p.names(func(from commitlog.QueueName) ([]commitlog.QueueName, commitlog.QueueName, error) {
		return p.Queues.Queues("", from, 1)
	})
	p.names(func(from commitlog.QueueName) ([]commitlog.QueueName, commitlog.QueueName, error) {
		return p.Marks.Queues(from, 1)
	})
	_, err := p.Retired.Restate()
	p.ok(err)
	p.cursors()
	p.pending(p.Schedule, "")
	p.pending(p.Schedule, queues[0])
	p.pending(p.Deadlines, "")
	for _, name := range queues[:2] {
		p.keyOrder(name)
		p.ok(p.Expiries.Each(name, pending.Expiry{}, func(pending.Expiry) bool { return true }))
		p.ok(p.Cursors.AllOf(goldenCursor.Group, name, new(cursors.Members)))
		for _, offset := range []commitlog.Offset{0, 2, 8, 1 << 40} {
			p.entries(consumequeue.Query{Queue: name, From: offset, To: commitlog.EndOffset, Below: consumequeue.Unbounded})
			p.entries(consumequeue.Query{Queue: name, To: offset, Below: 1000, Backward: true, ByTag: offset > 8})
			p.spans(name, offset)
			_, err := p.Marks.DeadForGood(name, offset, offset+3)
			p.ok(err)
		}
		_, _, err := p.Info(name, 1000)
		p.ok(err)
		_, err = p.Marks.Refs(name, nil)
		p.ok(err)
		p.ok(p.Marks.With(name, func(c *compaction.Iterator) error { return c.EachDead(func(compaction.Range) bool { return true }) }))
		p.keys(indexfile.Query{Queue: name, Below: math.MaxInt64})
		p.keys(indexfile.Query{Queue: commitlog.JoinName(name.Topic(), ""), LookupKeys: true, Below: 1000})
	}
}

func (p prober) names(page func(from commitlog.QueueName) ([]commitlog.QueueName, commitlog.QueueName, error)) {
	for from := commitlog.QueueName(""); ; {
		_, next, err := page(from)
		if !p.ok(err) || next == "" {
			return
		}
		if next <= from {
			p.t.Fatalf("the names from %q go on at %q", from, next)
		}
		from = next
	}
}

func (p prober) keyOrder(name commitlog.QueueName) {
	_, err := p.KeyOrder.CompleteFrom(name.Topic())
	p.ok(err)
	_, err = p.Without(nil).KeyStates(name, nil, nil, 4, 1000)
	p.ok(err)
}

func (p prober) cursors() {
	_, err := p.Cursor(goldenCursor)
	p.ok(err)
	for l := cursors.OnQueues("", ""); !l.Done(); {
		_, rest, err := p.Cursors.List(l, 1)
		if !p.ok(err) {
			return
		}
		if rest == l {
			p.t.Fatalf("the listing %q does not get on", fmt.Sprint(l))
		}
		l = rest
	}
}

func (p prober) pending(v *pending.View, scope commitlog.QueueName) {
	seen := map[pending.Entry]bool{}
	for q := (pending.Query{For: scope}); ; {
		page, err := p.FindPending(v, q, make([]pending.Entry, 0, 1))
		if !p.ok(err) || len(page) == 0 {
			return
		}
		if seen[page[0]] {
			p.t.Fatalf("the search finds %v again", page[0])
		}
		seen[page[0]], q.After = true, &page[0]
	}
}

func (p prober) entries(query consumequeue.Query) {
	for q := query; ; {
		page, err := p.Queues.Find(&q, make([]consumequeue.Entry, 0, 2))
		if !p.ok(err) || len(page) == 0 {
			break
		}
		for _, e := range page {
			if e.Offset < q.From || e.Offset >= q.To {
				p.t.Fatalf("%+v finds offset %d", q, e.Offset)
			}
		}
		if last := page[len(page)-1].Offset; q.Backward {
			q.To = last
		} else {
			q.From = last + 1
		}
	}
	p.ok(p.EachLive(query, func(consumequeue.Entry) bool { return true }))
}

func (p prober) spans(name commitlog.QueueName, from commitlog.Offset) {
	for _, sec := range []int64{-1, 6, 1 << 33} {
		span, found, err := p.Times.Find(name, commitlog.Time{Sec: sec}, from)
		if p.ok(err) && found && span.Last < max(from, span.First) {
			p.t.Fatalf("a search from offset %d finds the span %d to %d", from, span.First, span.Last)
		}
	}
}

func (p prober) keys(q indexfile.Query) {
	for {
		page, err := p.Keys.Find(&q, make([]indexfile.Hit, 0, 8))
		if !p.ok(err) || len(page) == 0 {
			return
		}
		for _, hit := range page {
			if hit.Position >= q.Below {
				p.t.Fatalf("a search below %d finds %v", q.Below, page)
			}
		}
		q.Below = page[len(page)-1].Position
	}
}
