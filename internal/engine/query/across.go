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
func (r *Runner) Across(ctx context.Context, a *Across, visit Visit) (err error) {
	if !a.started {
		var failure error
		err = r.Topics(ctx, a.Prefix, "", func(topic string) bool {
			failure = r.findHead(ctx, a, commitlog.JoinName(topic, ""), a.Below)
			return failure == nil
		})
		a.started, err = true, cmp.Or(err, failure)
	}
	for more := true; more && err == nil && len(a.heads) > 0; {
		h, l := a.heads[len(a.heads)-1], a.Lookup
		a.heads, l.Queue, l.Below = a.heads[:len(a.heads)-1], h.topic, h.position+1
		err = r.Lookup(ctx, &l, func(found *commitlog.Record) bool {
			more = found.Position != h.position || visit(found) // or else it has died since
			return false
		})
		if err == nil {
			err = r.findHead(ctx, a, h.topic, h.position)
		}
	}
	return err
}

func (r *Runner) findHead(ctx context.Context, a *Across, topic commitlog.QueueName, below commitlog.Position) error {
	l := a.Lookup
	l.Queue, l.Below = topic, below
	return r.Lookup(ctx, &l, func(found *commitlog.Record) bool {
		i, _ := slices.BinarySearchFunc(a.heads, found.Position, func(h head, p commitlog.Position) int { return cmp.Compare(h.position, p) })
		a.heads = slices.Insert(a.heads, i, head{topic, found.Position})
		return false
	})
}
