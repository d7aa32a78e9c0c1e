package command

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/view"
)

// newest visits the last live record that matches a query of the index, if there is one. A nil key matches none.
func (b *Batch) newest(q indexfile.Query, visit func(*commitlog.Record) error) error {
	return b.eachNewest(q, func(r *commitlog.Record) (bool, error) { return false, visit(r) })
}

// eachNewest visits the live records that match a query of the index, newest first, until visit returns false.
func (b *Batch) eachNewest(q indexfile.Query, visit func(*commitlog.Record) (more bool, err error)) error {
	var buf [4]indexfile.Hit
	q.Below = cmp.Or(q.Below, consumequeue.Unbounded)
	for q.Key != nil {
		hits, err := b.Views.Keys.Find(&q, buf[:0])
		if err != nil || len(hits) == 0 {
			return err
		}
		for _, hit := range hits {
			if more, err := b.confirm(&q, hit, visit); !more || err != nil {
				return err
			}
			q.Below = hit.Position
		}
		if len(hits) == len(buf) && !q.Queue.Internal() {
			q.Below, err = b.Views.SkipDead(compaction.Key{Scope: q.Queue, Key: q.Key, LookupKeys: q.LookupKeys}, q.Below)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// confirm reads a candidate that the index has returned, and visits it if it is alive and matches the query. It reports
// whether the search goes on.
func (b *Batch) confirm(
	q *indexfile.Query, hit indexfile.Hit, visit func(*commitlog.Record) (bool, error),
) (more bool, err error) {
	var reader commitlog.Reader
	var r commitlog.Record
	var found bool
	reader.Expect(q.Queue)
	err = reader.Use(b.Log, func() error {
		if err := reader.Read(commitlog.Location{Position: hit.Position}, &r); err != nil {
			return err
		}
		if !matches(q, &r) {
			return nil
		}
		dead, err := b.Views.IsDead(r.Queue, r.Offset)
		if err != nil || dead {
			return err
		}
		found = true
		more, err = visit(&r)
		return err
	})
	switch {
	case found:
		return more, err
	case errors.Is(err, commitlog.ErrGone):
		return true, nil
	case view.IsLogDamage(err):
		return true, b.damageIfAlive(q.Queue, hit.Position, err)
	}
	return true, err
}

// matches compares the real names and keys, which the index knows only by their hashes.
func matches(q *indexfile.Query, r *commitlog.Record) bool {
	if !r.Kind.Queued() || !r.Queue.Within(q.Queue) || q.DedupeKeysOnly && !r.KeyIsDedupeKey {
		return false
	}
	return r.HasKey(q.Key) || q.LookupKeys && r.HasLookupKey(q.Key)
}

// damageIfAlive returns the error for a damaged candidate, or nil if it is no live record of a queue or a topic. A
// replica whose copy is intact passes over such a candidate too. A live one has to fail the command: to call that a
// duplicate would hide a loss, and to store it would differ from what that replica does.
func (b *Batch) damageIfAlive(scope commitlog.QueueName, position commitlog.Position, damage error) error {
	queue, offset, err := b.Views.LiveAt(scope, position)
	switch {
	case err != nil, queue == "":
		return err
	case queue.Internal():
		return damage
	}
	return fmt.Errorf("the message with this key, at offset %d of %s: %w", offset, describe(queue), damage)
}
