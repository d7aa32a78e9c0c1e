package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A History names all that a log held up to some position.
type History struct {
	timeline.Point
	ancestors []timeline.Point // see timeline.Number.Ancestors; never changed
}

// endWithin returns the last end of a record in a timeline, as far as that lies at or below a position that has
// been applied.
func (r *Runner) endWithin(span timeline.Span, p commitlog.Position) (commitlog.Position, error) {
	if span.Next != nil {
		return min(p, span.Next.ParentEnd), nil
	}
	return r.Log.BeforeSeal(p)
}

// historyAt returns the history of the log up to a position that has been applied, and the timeline that it ends
// in. If that is the timeline of an earlier history of this log, the two share their ancestors.
func (s *session) historyAt(p commitlog.Position, earlier History) (h History, span timeline.Span, err error) {
	err = s.WithViews(s.ctx, func(views *viewset.Set) (err error) {
		span, err = views.Timelines.Before(p)
		if err != nil {
			return err
		}
		h = History{timeline.Point{Number: span.Number, ID: span.ID}, earlier.ancestors}
		h.End, err = s.endWithin(span, p)
		if err != nil {
			return err
		}
		if h.Number != earlier.Number || h.ID != earlier.ID {
			h.ancestors, err = ancestorsOf(views.Timelines, h.Number)
		}
		return err
	})
	return h, span, err
}

// ancestorsOf returns the ends of the earlier timelines that a token of timeline n names.
func ancestorsOf(timelines *timeline.View, n timeline.Number) (points []timeline.Point, _ error) {
	for _, ancestor := range n.Ancestors() {
		span, err := timelines.Numbered(ancestor)
		if err != nil {
			return nil, err
		}
		if span.Number == ancestor && span.Next != nil { // or else a repair has lost its record
			points = append(points, timeline.Point{Number: ancestor, ID: span.ID, End: span.Next.ParentEnd})
		}
	}
	return points, nil
}

// sharedEnd returns how far the store's log is known to be the same as the one that had a history.
func (s *session) sharedEnd(h History) (end commitlog.Position, err error) {
	applied := s.Applied() // first, so that a timeline that begins meanwhile does not lengthen the last
	err = s.WithViews(s.ctx, func(views *viewset.Set) error {
		end = commitlog.Origin
		for _, point := range append([]timeline.Point{h.Point}, h.ancestors...) {
			span, err := views.Timelines.Numbered(point.Number)
			if err != nil {
				return err
			}
			if span.Number == point.Number && span.ID == point.ID {
				end, err = s.endWithin(span, applied)
				end = min(end, point.End)
				return err
			}
		}
		return nil
	})
	return end, err
}

// TokenNow returns the token that follows all that is visible.
func (r *Runner) TokenNow(ctx context.Context) (Token, error) {
	var below commitlog.Position
	var h History
	var deaths commitlog.Position
	err := r.run(ctx, &below, func(s *session) (err error) {
		deaths = s.lastDeath() // the follower's snapshot lacks what those marks have killed
		if s.CurrentHistory != nil {
			// What a node knows of the last mark depends on when it has restarted, and all have to give one token.
			deaths = below
		}
		h, _, err = s.historyAt(below, History{})
		return err
	})
	return Token{From: h.End, Known: h.End, Deaths: min(deaths, h.End), History: h}, err
}
