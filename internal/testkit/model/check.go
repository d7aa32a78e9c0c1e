package model

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/internal/wire"
)

// A Checker asks a store every kind of query, and compares the answers with a brute-force search.
type Checker struct {
	Store      *engine.Engine
	Want       *State
	Now        commitlog.Stamp // by the store's clock
	Vocabulary *Vocabulary
	Random     *rand.Rand // picks ranges, times and page sizes
	// Excuse, if set, is given each error from the store, and passes it by returning true. What
	// the query found before the error must still be right.
	Excuse func(error) bool

	ctx     context.Context
	shown   *State // what queries have to find now
	failure error
}

// Check returns the first wrong answer, or nil.
func (c *Checker) Check(ctx context.Context) error {
	c.begin(ctx)
	c.listing()
	for _, queue := range c.Vocabulary.Queues {
		c.reads(queue)
		c.seeks(queue)
		c.keys(queue)
		c.count(queue)
	}
	for _, topic := range c.Vocabulary.Topics {
		c.keys(commitlog.JoinName(topic, ""))
	}
	c.ids()
	c.topics()
	c.groups()
	c.due()
	c.across()
	c.latestAcross()
	c.feed()
	c.inboxes()
	return c.failure
}

func (c *Checker) begin(ctx context.Context) {
	c.ctx = ctx
	c.shown = c.Want.At(c.Now)
	c.failure = nil
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func (c *Checker) fail(err error, format string, args ...any) {
	if c.failure == nil && err != nil {
		c.failure = fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
	}
}

// answered reports whether a query gave an answer to compare.
func (c *Checker) answered(err error, what string) bool {
	if err != nil && (c.Excuse == nil || !c.Excuse(err)) {
		c.fail(err, "%s", what)
	}
	return err == nil
}

// pages takes a query's answer in pages of a random size, and returns how it differs from want.
func (c *Checker) pages(what string, want []*commitlog.Record, next func(query.Visit) (done bool, err error)) error {
	var got []*commitlog.Record
	for size, done := 1<<c.Random.IntN(8), false; !done && len(got) <= len(want); {
		var err error
		done, err = next(func(r *commitlog.Record) bool {
			if n := len(got); n < len(want) && Same(r, want[n]) {
				got = append(got, want[n])
			} else {
				got = append(got, keep(r))
			}
			return len(got)%size != 0
		})
		if !c.answered(err, what) {
			return diffMessages(got, want[:min(len(got), len(want))])
		}
	}
	return diffMessages(got, want)
}

func (c *Checker) listing() {
	var want, got []viewset.Info
	for _, name := range c.Vocabulary.Queues {
		q := c.shown.Queues[name]
		in := c.shown.Where(func(m *commitlog.Record) bool { return m.Queue == name })
		info := viewset.Info{Queue: name, First: q.Next, Next: q.Next, Messages: int64(len(in)), Exists: true}
		if len(in) > 0 {
			info.First = in[0].Offset
		}
		if q.Listed {
			want = append(want, info)
		}
	}
	err := c.Store.Queues(c.ctx, "", "", func(info viewset.Info) bool {
		got = append(got, info)
		return true
	})
	if c.answered(err, "list the queues") && !slices.Equal(got, want) {
		c.fail(fmt.Errorf("got %+q, want %+q", fmt.Sprint(got), fmt.Sprint(want)), "list the queues")
	}
}

// time returns a time at or just after that of some message.
func (c *Checker) time() *commitlog.Time {
	var t commitlog.Time
	if n := len(c.shown.Messages); n > 0 {
		t = c.shown.Messages[c.Random.IntN(n)].Time
	}
	t.Nsec = min(t.Nsec+c.Random.Int32N(2), 1e9-1)
	return &t
}

// filter returns a random filter, and the same as a function.
func (c *Checker) filter() (f query.Filter, passes func(*commitlog.Record) bool) {
	tags := []string{pick(c.Random, c.Vocabulary.Tags)}
	if c.Random.IntN(2) == 0 {
		f.NotTag = c.Random.IntN(3) == 0
		f.ByTag = !f.NotTag
		f.Tag = tags[0]
		if c.Random.IntN(3) == 0 {
			tags = append(tags, pick(c.Random, c.Vocabulary.Tags))
			f.MoreTags = new(tags[1:])
		}
	}
	f.LatestOnly = c.Random.IntN(4) == 0
	if c.Random.IntN(3) == 0 {
		f.Since = c.time()
	}
	if c.Random.IntN(3) == 0 {
		f.Until = c.time()
	}
	return f, func(m *commitlog.Record) bool {
		at := m.Time.Std()
		tagged := slices.Contains(tags, m.Tag)
		return (!f.ByTag || tagged) && (!f.NotTag || !tagged) &&
			(f.Since == nil || !at.Before(f.Since.Std())) && (f.Until == nil || at.Before(f.Until.Std())) &&
			(!f.LatestOnly || m.Key == nil || c.shown.LastVersion(m.Queue, m.Key) == m)
	}
}

// sometimesFilter sets a random filter now and then, and returns what it has left there as a function.
func (c *Checker) sometimesFilter(f *query.Filter) (passes func(*commitlog.Record) bool) {
	if c.Random.IntN(4) > 0 {
		return func(*commitlog.Record) bool { return true }
	}
	*f, passes = c.filter()
	return passes
}

func (c *Checker) reads(queue commitlog.QueueName) {
	q := c.shown.Queues[queue]
	for i := range 5 {
		r := query.Range{Queue: queue, To: commitlog.EndOffset, Backward: i%2 == 1}
		passes := func(*commitlog.Record) bool { return true }
		if i >= 2 {
			r.From = c.offset(q)
			r.To = c.offset(q) + q.Next/2
			r.Expect = c.Random.IntN(4)
			r.Filter, passes = c.filter()
		}
		asked := r
		want := c.shown.Where(func(m *commitlog.Record) bool {
			return m.Queue == queue && m.Offset >= r.From && m.Offset < r.To && passes(m)
		})
		if r.Backward {
			slices.Reverse(want)
		}
		err := c.pages("read", want, func(visit query.Visit) (bool, error) {
			err := c.Store.Read(c.ctx, &r, visit)
			return r.Done(), err
		})
		if err != nil {
			c.fail(err, "read %+q", fmt.Sprintf("%+v", asked))
		}
	}
	for from := max(q.Start-1, 0); from <= q.Start; from++ {
		r := query.Range{Queue: queue, From: from, To: from + 1, Exact: true}
		err := c.Store.Read(c.ctx, &r, func(*commitlog.Record) bool { return false })
		trimmed := errors.Is(err, errs.Trimmed)
		if (trimmed || c.answered(err, "read at the start")) && trimmed != (from < q.Start) {
			err := fmt.Errorf("got %v, and the queue starts at %d", trimmed, q.Start)
			c.fail(err, "is offset %d of %q trimmed", from, queue)
		}
	}
}

func (c *Checker) offset(q Queue) commitlog.Offset {
	return commitlog.Offset(c.Random.Int64N(int64(q.Next) + 2))
}

func (c *Checker) seeks(queue commitlog.QueueName) {
	for range 4 {
		t := *c.time()
		want := c.shown.Where(func(m *commitlog.Record) bool { return m.Queue == queue && !m.Time.Std().Before(t.Std()) })
		offset, found, err := c.Store.OffsetAt(c.ctx, queue, t)
		if c.answered(err, "seek") && (found != (len(want) > 0) || found && offset != want[0].Offset) {
			c.fail(fmt.Errorf("got %d and %v, want the first of %s", offset, found, names(want)), "seek %q to %v", queue, t)
		}
	}
}

func (c *Checker) keys(scope commitlog.QueueName) {
	keys := c.Vocabulary.Keys
	latest := make([]*commitlog.Record, len(keys))
	err := c.Store.Latest(c.ctx, scope, keys, func(i int, r *commitlog.Record) {
		latest[i] = nil
		if r != nil {
			latest[i] = keep(r)
		}
	})
	gotLatest := c.answered(err, "latest")
	for i, key := range keys {
		if gotLatest {
			c.fail(diffMessages(listOf(latest[i]), c.valueOf(scope, key)), "latest of %q in %q", key, scope)
		}
		c.lookup(scope, key)
	}
}

func (c *Checker) lookup(scope commitlog.QueueName, key []byte) {
	l := query.Lookup{Queue: scope, Key: key, LookupKeys: true}
	passes := c.sometimesFilter(&l.Filter)
	want := c.shown.Where(func(m *commitlog.Record) bool {
		return Within(m, scope) && (HasKey(m, key) || HasLookupKey(m, key)) && passes(m)
	})
	slices.Reverse(want)
	c.fail(c.pages("look up", want, func(visit query.Visit) (bool, error) {
		err := c.Store.Lookup(c.ctx, &l, visit)
		return l.Done(), err
	}), "look up %q in %q", key, scope)
}

// ids gets some messages by their IDs, and by those that they had while they were scheduled.
func (c *Checker) ids() {
	for range min(len(c.Want.Messages), 8) {
		m := pick(c.Random, c.Want.Messages)
		want := c.shown.messageAt(m.Queue, m.Offset)
		c.get(query.ID{Queue: m.Queue, Offset: m.Offset, StoredAt: m.StoredAt}, want)
		if len(m.Envelope) > 0 {
			c.get(scheduledID(m), want)
		}
	}
	if len(c.Want.Scheduled) > 0 {
		c.get(scheduledID(&pick(c.Random, c.Want.Scheduled).Record), nil)
	}
}

// scheduledID returns the ID in the receipt of a message that was scheduled.
func scheduledID(m *commitlog.Record) query.ID {
	key := wire.Read(m.Envelope)
	serial := commitlog.Offset(key.Int())
	return query.ID{Queue: m.Queue, Offset: serial, StoredAt: commitlog.Stamp(key.Int()), Scheduled: true}
}

// get checks that an ID finds a message or, given nil, none.
func (c *Checker) get(id query.ID, want *commitlog.Record) {
	parsed, err := query.ParseID(id.String())
	var got []*commitlog.Record
	if err == nil {
		err = c.Store.Get(c.ctx, parsed, func(r *commitlog.Record) { got = append(got, keep(r)) })
	}
	if errors.Is(err, errs.NotFound) || c.answered(err, "get") {
		c.fail(diffMessages(got, listOf(want)), "get by the ID %+v", id)
	}
}
