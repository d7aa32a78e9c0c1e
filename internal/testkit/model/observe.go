package model

import (
	"cmp"
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A Vocabulary is all the names that a workload uses, and so all that there is to ask about.
type Vocabulary struct {
	Topics []string
	Queues []commitlog.QueueName // sorted
	Keys   [][]byte
	Tags   []string
	Groups []string
}

// keep returns a copy of a record that is only lent.
func keep(r *commitlog.Record) *commitlog.Record { return new(r.Clone()) }

// Observe reads the state out of a store, by reading each queue, expired messages included. Check tries all the other
// ways.
func Observe(ctx context.Context, e *engine.Engine, v *Vocabulary) (*State, error) {
	s := Empty()
	for _, name := range v.Queues {
		if err := s.observeQueue(ctx, e, name); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(s.Messages, func(a, b *commitlog.Record) int { return cmp.Compare(a.Position, b.Position) })
	for _, topic := range append([]string{""}, v.Topics...) {
		all, err := e.Settings(ctx, topic)
		if err != nil {
			return nil, err
		}
		for _, setting := range all {
			if setting.Source == settings.Topic || setting.Source == settings.Store && topic == "" {
				s.Settings[Scoped{topic, setting.ID}] = setting.Value
			}
		}
	}
	if err := s.observeMessaging(ctx, e, v); err != nil {
		return nil, err
	}
	s.end = e.Applied()
	if err := e.WithViews(ctx, s.observeJoins); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *State) observeJoins(views *viewset.Set) error {
	for id := range s.Cursors {
		row, err := views.Cursor(id)
		if err != nil {
			return err
		}
		s.Joins[id] = row.Joined
	}
	return nil
}

func readAll(ctx context.Context, e *engine.Engine, queue commitlog.QueueName, visit func(*commitlog.Record)) error {
	return e.Unmarked().Read(ctx, &query.Range{Queue: queue, To: commitlog.EndOffset}, func(r *commitlog.Record) bool {
		visit(keep(r))
		return true
	})
}

func (s *State) observeMessaging(ctx context.Context, e *engine.Engine, v *Vocabulary) error {
	err := e.Cursors(ctx, cursors.OnQueues("", ""), func(c query.Cursor) bool {
		s.Cursors[c.ID] = c.Value
		return true
	})
	read := func(queue commitlog.QueueName, visit func(*commitlog.Record)) {
		if err == nil {
			err = readAll(ctx, e, queue, visit)
		}
	}
	var receipts []*commitlog.Record
	for _, topic := range append([]string{""}, v.Topics...) {
		read(dedupe.QueueFor(topic), func(r *commitlog.Record) {
			receipts = append(receipts, r)
		})
	}
	if err == nil {
		err = e.WithViews(ctx, func(views *viewset.Set) error { return s.observeReceipts(views, receipts) })
	}
	read(pending.Scheduled, func(held *commitlog.Record) {
		m, _ := command.Released(held)
		m.Offset = held.Offset
		s.Scheduled = append(s.Scheduled, &Scheduled{m, pending.EnvelopeOf(held).Due})
	})
	slices.SortStableFunc(s.Scheduled, func(a, b *Scheduled) int { return a.Due.Compare(b.Due) })
	var open []pending.Transaction
	read(pending.Transactions, func(begin *commitlog.Record) {
		t := pending.TransactionOf(begin)
		open = append(open, t)
		s.Transactions[t.Name] = &Transaction{Deadline: t.Deadline, Asks: t.HasResolver, Order: t.Serial}
	})
	read(pending.Prepared, func(held *commitlog.Record) {
		const orphans = "(no transaction)"
		name := orphans
		if i := slices.IndexFunc(open, func(t pending.Transaction) bool { return t.From <= held.Offset && held.Offset < t.To }); i >= 0 {
			name = open[i].Name
		}
		s.Transactions[name] = cmp.Or(s.Transactions[name], new(Transaction))
		s.Transactions[name].Add(command.Released(held))
	})
	for _, t := range open {
		s.Transactions[t.Name].Deleted = t.DeletedIndexes(s.Transactions[t.Name].Records)
	}
	if err == nil {
		s.NextScheduled, err = e.Next(ctx, pending.Scheduled)
	}
	return err
}

func (s *State) observeReceipts(views *viewset.Set, records []*commitlog.Record) error {
	for _, r := range records {
		horizons := command.Horizons{Views: views, Topic: dedupe.TopicOf(r.Queue)}
		ended, err := horizons.Cover(r)
		if err != nil {
			return err
		}
		s.Receipts[dedupe.Key(r.Key)] = &Remembered{
			r.Kind, horizons.Topic, r.StoredAt, dedupe.Since(r), dedupe.AppendReceipts(nil, r), ended,
		}
	}
	return nil
}

func (s *State) observeQueue(ctx context.Context, e *engine.Engine, name commitlog.QueueName) error {
	info, err := e.Info(ctx, name)
	if err != nil || info.Next == 0 {
		return err
	}
	err = e.WithViews(ctx, func(views *viewset.Set) error {
		state, err := views.Marks.State(name)
		s.Queues[name] = Queue{state.Start, info.Next, info.Exists}
		return err
	})
	if err != nil {
		return err
	}
	first := len(s.Messages)
	if err := readAll(ctx, e, name, func(m *commitlog.Record) { s.Messages = append(s.Messages, m) }); err != nil {
		return err
	}
	return e.WithViews(ctx, func(views *viewset.Set) error {
		horizons := command.Horizons{Views: views, Topic: name.Topic()}
		for _, m := range s.Messages[first:] {
			covered, err := horizons.Cover(m)
			if err != nil {
				return err
			}
			s.expired[placeOf(m)] = covered && m.KeyIsDedupeKey
		}
		return nil
	})
}
