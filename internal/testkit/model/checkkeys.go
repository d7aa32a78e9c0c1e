package model

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
)

// CheckKeys is Check for the listings of keys. It is apart since those may rebuild the views, and so write to the disk.
func (c *Checker) CheckKeys(ctx context.Context) error {
	c.begin(ctx)
	for _, queue := range c.Vocabulary.Queues {
		if !c.Want.Compacts(queue.Topic()) {
			c.refusesKeys(queue)
			continue
		}
		c.listKeys(query.KeyListing{Queue: queue})
		key := pick(c.Random, c.Vocabulary.Keys)
		l := query.KeyListing{Queue: queue, Prefix: key[:c.Random.IntN(len(key)+1)], Expect: c.Random.IntN(3)}
		if c.Random.IntN(2) == 0 {
			l.From = append(bytes.Clone(pick(c.Random, c.Vocabulary.Keys)), 0)
		}
		c.listKeys(l)
	}
	return c.failure
}

func (c *Checker) refusesKeys(queue commitlog.QueueName) {
	err := c.Store.Keys(c.ctx, &query.KeyListing{Queue: queue}, func(*commitlog.Record) bool { return false })
	if !errors.Is(err, errs.Invalid) && c.answered(err, "list keys") {
		c.fail(fmt.Errorf("topic %q is not compacted", queue.Topic()), "the store lists keys")
	}
}

// Keys returns the values of a queue's keys that start with a prefix, in the order of the keys.
func (s *State) Keys(queue commitlog.QueueName, prefix []byte) []*commitlog.Record {
	values := s.Where(func(m *commitlog.Record) bool {
		return m.Queue == queue && m.Body != nil && s.LastVersion(queue, m.Key) == m && bytes.HasPrefix(m.Key, prefix)
	})
	slices.SortFunc(values, func(a, b *commitlog.Record) int { return bytes.Compare(a.Key, b.Key) })
	return values
}

func (c *Checker) listKeys(l query.KeyListing) {
	want := slices.DeleteFunc(c.shown.Keys(l.Queue, l.Prefix), func(m *commitlog.Record) bool {
		return bytes.Compare(m.Key, l.From) < 0
	})
	from := l.From
	c.fail(c.pages("list keys", want, func(visit query.Visit) (bool, error) {
		err := c.Store.Keys(c.ctx, &l, visit)
		return l.Done(), err
	}), "list the keys of %q that start with %q, from %q", l.Queue, l.Prefix, from)
}

// valueOf returns the message that is a key's value in a scope, if it has one.
func (c *Checker) valueOf(scope commitlog.QueueName, key []byte) []*commitlog.Record {
	return slices.DeleteFunc(listOf(c.shown.LastVersion(scope, key)), isTombstone)
}

func (c *Checker) latestAcross() {
	prefix := c.scope().Topic()
	key := pick(c.Random, c.Vocabulary.Keys)
	got, err := c.Store.LatestAcross(c.ctx, prefix, key)
	if c.answered(err, "latest across topics") {
		c.fail(diffMessages(listOf(got), c.valueOf(commitlog.QueueName(prefix), key)), "latest of %q under %q", key, prefix)
	}
}
