package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A batch's deletions name what the store had before it, and the batch's own earlier messages. Its conditions still
// find all of those, so the messages leave the state only at the batch's end.

// Covers reports whether a queue is the given one, or lies in a topic or in the topics with a prefix.
func Covers(scope, queue commitlog.QueueName) bool {
	if _, name := scope.Split(); name != "" {
		return queue == scope
	}
	return strings.HasPrefix(string(queue), string(scope))
}

// selects reports whether a deletion of a key, a lookup key or a queue names a message.
func selects(d *command.Deletion, m *commitlog.Record) bool {
	switch d.Kind {
	case command.DeleteKey:
		return Covers(d.Scope, m.Queue) && HasKey(m, d.Key)
	case command.DeleteLookupKey:
		return Covers(d.Scope, m.Queue) && HasLookupKey(m, d.Key)
	}
	return d.Kind == command.DeleteQueue && m.Queue == d.Scope
}

// DeletionOf returns what the deletion of an offset, a key or a lookup key selects.
func DeletionOf(d command.Deletion) Deletion {
	if d.Kind == command.DeleteOffset {
		return Deletion{Selects: func(m *commitlog.Record) bool { return m.Queue == d.Scope && m.Offset == d.Offset }}
	}
	return Deletion{Selects: func(m *commitlog.Record) bool { return selects(&d, m) }, Pending: true}
}

// after returns the state after a deletion by itself.
func (s *State) after(d command.Deletion) (*State, error) {
	switch d.Kind {
	case command.DeleteQueue:
		return s.Drop(d.Scope), nil
	case command.CancelScheduled:
		next := s.Cancel(func(m *commitlog.Record) bool {
			return m.Queue == d.Scope && m.Offset == d.Offset && m.StoredAt == d.StoredAt
		})
		if len(next.Scheduled) == len(s.Scheduled) {
			return nil, errs.NotFound
		}
		return next, nil
	}
	return s.Delete(DeletionOf(d)), nil
}

// deleteStored carries out a batch's deletions on what the store had before. It leaves the deletion of a queue itself
// to dropAt.
func (w *write) deleteStored(deletions []command.Deletion) error {
	before := w.clone()
	for _, d := range deletions {
		next, err := before.after(d)
		if err != nil {
			return err
		}
		for _, m := range next.dying {
			w.doomed[placeOf(m)] = true
		}
		w.Scheduled = slices.DeleteFunc(w.Scheduled, func(m *Scheduled) bool { return !slices.Contains(next.Scheduled, m) })
		for name, q := range next.Queues {
			if name != d.Scope && q.Listed != before.Queues[name].Listed { // It held only dead letters.
				w.drop(name)
			}
		}
	}
	w.withdraw(func(m *commitlog.Record) bool {
		return slices.ContainsFunc(deletions, func(d command.Deletion) bool {
			return selects(&d, m) && (m.Kind == commitlog.KindMessage || d.Kind == command.DeleteQueue)
		})
	})
	return nil
}

// dropAt deletes the queues whose deletions come after so many of a batch's records.
func (w *write) dropAt(c *command.Command, records int) {
	for _, d := range c.Deletions {
		if d.Kind == command.DeleteQueue && d.After == records {
			w.drop(d.Scope)
		}
	}
}

func (w *write) drop(queue commitlog.QueueName) {
	maps.DeleteFunc(w.Cursors, func(id cursors.ID, _ cursors.Value) bool { return id.Queue == queue })
	if q, known := w.Queues[queue]; known {
		w.Queues[queue] = Queue{q.Next, q.Next, false}
	}
}

// ownMessage adds one of a command's messages, and dooms it if a later deletion of the command names it.
func (w *write) ownMessage(c *command.Command, i int) error {
	m := &c.Records[i]
	options := optionsAt(c, i)
	options.Dies = slices.ContainsFunc(c.Deletions, func(d command.Deletion) bool { return d.After > i && selects(&d, m) })
	if err := w.message(*m, options); err != nil {
		return err
	}
	added := w.receipts[len(w.receipts)-1]
	switch {
	case !options.Dies, added.Duplicate:
	case added.Scheduled:
		w.Scheduled = slices.DeleteFunc(w.Scheduled, func(o *Scheduled) bool { return o.Offset == added.Offset })
	default:
		w.doomed[place{m.Queue, added.Offset}] = true
	}
	return nil
}

// retryWouldDelete reports whether a command, sent again, would delete one of its messages and skip it as a duplicate.
func retryWouldDelete(c *command.Command) bool {
	for i := range c.Records {
		precedes := func(d command.Deletion) bool { return d.After <= i && selects(&d, &c.Records[i]) }
		if options := optionsAt(c, i); !options.Key.IsZero() && slices.ContainsFunc(c.Deletions, precedes) {
			return true
		}
	}
	return false
}

// meets reports whether a message's condition on its key holds.
func (w *write) meets(m *commitlog.Record, t command.WriteOptions) bool {
	if t.OnKey == command.AnyKey {
		return true
	}
	last := w.At(w.now).LastVersion(m.Queue, m.Key)
	if t.OnKey == command.KeyAbsent {
		return last == nil || last.Body == nil
	}
	return last != nil && last.Offset == t.Latest
}

// LastVersion returns the last message with a key in a scope, which may be a tombstone, or nil.
func (s *State) LastVersion(scope commitlog.QueueName, key []byte) *commitlog.Record {
	for _, m := range slices.Backward(s.Messages) {
		if Covers(scope, m.Queue) && HasKey(m, key) {
			return m
		}
	}
	return nil
}
