package model

import (
	"cmp"
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/query"
	"github.com/braidlog/braid/internal/settings"
	"github.com/braidlog/braid/internal/viewset"
)

// A Vocabulary is all the names that a workload uses, and so all that there is to ask about.
type Vocabulary struct {
	Topics []string
	Queues []commitlog.QueueName // sorted
	Keys   [][]byte
	Tags   []string
}

// keep returns a copy of a record that is only lent.
func keep(r *commitlog.Record) *Message { return new(r.Clone()) }

// Observe reads the state out of a store, by reading each queue. Check tries all the other ways.
func Observe(ctx context.Context, e *engine.Engine, v *Vocabulary) (*State, error) {
	s := Empty()
	for _, name := range v.Queues {
		if err := s.observeQueue(ctx, e, name); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(s.Messages, func(a, b *Message) int { return cmp.Compare(a.Position, b.Position) })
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
	return s, nil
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
	return e.Read(ctx, &query.Range{Queue: name, To: commitlog.EndOffset}, func(r *commitlog.Record) bool {
		s.Messages = append(s.Messages, keep(r))
		return true
	})
}
