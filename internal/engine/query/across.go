package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
)

// An Across is a Lookup in every topic that has a prefix. The index keeps topics apart, so it is a
// lookup in each, merged by position, and starts with a probe for each topic.
type Across struct {
	Prefix string
	Lookup // its Queue plays no part

	started bool
	heads   []head // ascending
}

// A head is the newest match in a topic that has not been visited.
type head struct {
	topic    commitlog.QueueName
	position commitlog.Position
}

// Done reports whether nothing is left to find.
func (a *Across) Done() bool { return a.started && len(a.heads) == 0 }

// Across visits the messages that carry a key, last appended first. A second call goes on where the
// first stopped.
func (r *Runner) Across(ctx context.Context, a *Across, visit Visit) error {
	if !a.started {
		a.started = true
		if err := r.findHeads(ctx, a); err != nil {
			return err
		}
	}
	more := true
	for more && len(a.heads) > 0 {
		newest := a.heads[len(a.heads)-1]
		a.heads = a.heads[:len(a.heads)-1]
		l := a.Lookup
		l.Queue = newest.topic
		l.Below = newest.position + 1
		err := r.Lookup(ctx, &l, func(found *commitlog.Record) bool {
			if found.Position == newest.position { // or else the head has died since it was found
				more = visit(found)
			}
			return false
		})
		if err != nil {
			return err
		}
		if err := r.findHead(ctx, a, newest.topic, newest.position); err != nil {
			return err
		}
	}
	return nil
}

// findHeads finds the newest match in each topic that has the prefix.
func (r *Runner) findHeads(ctx context.Context, a *Across) error {
	var lookupErr error
	err := r.Topics(ctx, a.Prefix, "", func(topic string) bool {
		lookupErr = r.findHead(ctx, a, commitlog.JoinName(topic, ""), a.Below)
		return lookupErr == nil
	})
	if err != nil {
		return err
	}
	return lookupErr
}

// findHead adds a topic's newest match below a position to the heads, if there is one.
func (r *Runner) findHead(ctx context.Context, a *Across, topic commitlog.QueueName, below commitlog.Position) error {
	l := a.Lookup
	l.Queue = topic
	l.Below = below
	return r.Lookup(ctx, &l, func(found *commitlog.Record) bool {
		i, _ := slices.BinarySearchFunc(a.heads, found.Position, func(h head, p commitlog.Position) int {
			return cmp.Compare(h.position, p)
		})
		a.heads = slices.Insert(a.heads, i, head{topic, found.Position})
		return false
	})
}

// LatestAcross returns, in bytes of its own, the last message with a key in the topics that have a prefix. It returns
// nil if there is none, or if that is a tombstone.
func (r *Runner) LatestAcross(ctx context.Context, prefix string, key []byte) (latest *commitlog.Record, _ error) {
	var lookupErr error
	err := r.Topics(ctx, prefix, "", func(topic string) bool {
		lookupErr = r.Lookup(ctx, &Lookup{Queue: commitlog.JoinName(topic, ""), Key: key}, func(m *commitlog.Record) bool {
			if latest == nil || m.Position > latest.Position {
				latest = new(m.Clone())
			}
			return false
		})
		return lookupErr == nil
	})
	if err := cmp.Or(err, lookupErr); err != nil || latest == nil || latest.Body == nil {
		return nil, err
	}
	return latest, nil
}
