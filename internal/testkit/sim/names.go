package sim

import (
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// checkNamesErased fails if, after an erasure, a record or a view's row still names a deleted queue, a
// deleted cursor, or a topic for the sake of settings that it no longer has. That is by the state in which it began,
// since it may delete idle queues on its way.
func (s *Sim) checkNamesErased(state *model.State) error {
	deleted := func(queue commitlog.QueueName) bool {
		return slices.Contains(s.words.Queues, queue) && !state.Queues[queue].Listed
	}
	return s.store.WithViews(s.ctx, func(views *viewset.Set) error {
		if unset := views.Settings.Unset(); len(unset) > 0 {
			return fmt.Errorf("the settings still name topic %q", unset[0].Topic)
		}
		err := views.EachKnown(func(queue commitlog.QueueName) error {
			if deleted(queue) {
				return fmt.Errorf("a view still names queue %q", queue)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return s.store.Log.Scan(commitlog.Origin, s.store.Applied(), func(r *commitlog.Record) error {
			topic := r.Queue.Topic()
			switch {
			case deleted(r.Queue):
			case r.Kind == commitlog.KindCursor && r.Body == nil && !state.IsMember(cursors.IDOf(string(r.Key))):
			case r.Kind == commitlog.KindSettings && topic != "" && !slices.Contains(views.Settings.Topics(), topic):
			default:
				return nil
			}
			return fmt.Errorf("the %s record at %d still names %q or %q", r.Kind, r.Position, r.Queue, r.Key)
		})
	})
}
