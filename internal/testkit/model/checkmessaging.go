package model

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
)

func sameList[T comparable](got, want []T) error {
	if slices.Equal(got, want) {
		return nil
	}
	return fmt.Errorf("got %+q, want %+q", fmt.Sprint(got), fmt.Sprint(want))
}

// scope returns a topic, or the start of the name of one.
func (c *Checker) scope() commitlog.QueueName {
	name := commitlog.JoinName(c.Vocabulary.Topics[c.Random.IntN(len(c.Vocabulary.Topics))], "")
	return name[:c.Random.IntN(len(name)+1)]
}

func (c *Checker) topics() {
	var want, got []string
	for _, name := range c.Vocabulary.Queues {
		if c.shown.Queues[name].Listed {
			want = slices.Compact(append(want, name.Topic()))
		}
	}
	err := c.Store.Topics(c.ctx, "", "", func(topic string) bool {
		got = append(got, topic)
		return true
	})
	if c.answered(err, "list the topics") {
		c.fail(sameList(got, want), "list the topics")
	}
}

func (c *Checker) count(queue commitlog.QueueName) {
	r := query.Range{Queue: queue, From: c.offset(c.shown.Queues[queue]), To: commitlog.EndOffset}
	var passes func(*commitlog.Record) bool
	r.Filter, passes = c.filter()
	want := c.shown.Where(func(m *commitlog.Record) bool { return m.Queue == queue && m.Offset >= r.From && passes(m) })
	if got, err := c.Store.Count(c.ctx, &r, math.MaxInt64); c.answered(err, "count") && got != int64(len(want)) {
		c.fail(fmt.Errorf("got %d, want %s", got, names(want)), "count in %q", queue)
	}
}

// groups lists the cursors by group. Observe lists them by queue.
func (c *Checker) groups() {
	for _, group := range c.Vocabulary.Groups {
		var got, want []query.Cursor
		for _, queue := range c.Vocabulary.Queues {
			id := cursors.ID{Group: group, Queue: queue}
			if v, exists := c.shown.Cursors[id]; exists {
				want = append(want, query.Cursor{ID: id, Value: v})
			}
		}
		err := c.Store.Cursors(c.ctx, cursors.OfGroup(group, "", ""), func(found query.Cursor) bool {
			got = append(got, query.Cursor{ID: found.ID, Value: found.Value})
			return true
		})
		if c.answered(err, "list cursors") {
			c.fail(sameList(got, want), "list the cursors of %q", group)
		}
	}
}

// due lists the pending records by their times. Observe reads their queues.
func (c *Checker) due() {
	d := query.Due{For: c.Vocabulary.Queues[c.Random.IntN(len(c.Vocabulary.Queues))]}
	d.For = []commitlog.QueueName{"", d.For, commitlog.JoinName(d.For.Topic(), "")}[c.Random.IntN(3)]
	var got, want []commitlog.Offset
	for _, m := range c.shown.Scheduled {
		if (d.For == "" || Within(&m.Record, d.For)) && !hasExpired(&m.Record, c.Now) {
			want = append(want, m.Offset)
		}
	}
	var err error
	for !d.Done() && len(got) <= len(want) {
		err = c.Store.Due(c.ctx, &d, func(held *commitlog.Record) bool {
			got = append(got, held.Offset)
			return c.Random.IntN(3) > 0
		})
		if err != nil {
			break
		}
	}
	if c.answered(err, "list the schedule") {
		c.fail(sameList(got, want), "list what is scheduled for %q", d.For)
	}
	var open []string
	err = c.Store.Due(c.ctx, &query.Due{Transactions: true}, func(begin *commitlog.Record) bool {
		open = append(open, pending.TransactionOf(begin).Name)
		return true
	})
	slices.Sort(open)
	if c.answered(err, "list the transactions") {
		c.fail(sameList(open, slices.Sorted(maps.Keys(c.shown.Transactions))), "list the transactions")
	}
}

func (c *Checker) across() {
	a := query.Across{Prefix: c.scope().Topic(), Lookup: query.Lookup{Key: c.Vocabulary.Keys[c.Random.IntN(len(c.Vocabulary.Keys))], LookupKeys: true}}
	want := c.shown.Where(func(m *commitlog.Record) bool {
		return strings.HasPrefix(m.Queue.Topic(), a.Prefix) && (HasKey(m, a.Key) || HasLookupKey(m, a.Key))
	})
	slices.Reverse(want)
	c.fail(c.pages("look up across topics", want, func(visit query.Visit) (bool, error) {
		err := c.Store.Across(c.ctx, &a, visit)
		return a.Done(), err
	}), "look up %q under %q", a.Key, a.Prefix)
}

// feed follows a scope from the start, and resumes each page from its token alone.
func (c *Checker) feed() {
	scope, token := c.scope(), query.Token{From: commitlog.Origin}
	filter, passes := c.filter()
	want := c.shown.Where(func(m *commitlog.Record) bool { return Covers(scope, m.Queue) && passes(m) })
	c.fail(c.pages("follow", want, func(visit query.Visit) (done bool, err error) {
		end, err := c.Store.Snapshot(c.ctx)
		if err != nil {
			return false, err
		}
		f := query.Feed{Scope: scope, Filter: filter}
		if err := c.Store.Resume(c.ctx, &f, token); err != nil {
			return false, err
		}
		more := true
		for more && !f.Reached(end) {
			err := c.Store.Changes(c.ctx, &f, func(change *query.Change) bool {
				token = change.Token
				more = visit(change.Message)
				return more
			})
			if err != nil {
				return false, err
			}
		}
		return more, nil
	}), "follow %q", scope)
}
