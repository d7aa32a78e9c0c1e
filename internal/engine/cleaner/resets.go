package cleaner

import (
	"cmp"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// eachRemovableSetting visits the records that can go now, of the topics whose settings have all been reset.
// Those are a topic's superseded records or, once the log has none, the resets that overrode them.
func (j *job) eachRemovableSetting(views *viewset.Set, visit func(*commitlog.Record)) error {
	topics := views.Settings.Unset()
	resets := make(map[string][]commitlog.Position, len(topics))
	for _, t := range topics {
		resets[t.Topic] = t.Resets
	}
	overrides := map[string]bool{} // the topic's resets still override some record
	for _, span := range supersededSpans(topics) {
		err := j.eachSetting(span, func(r *commitlog.Record) {
			topic := r.Queue.Topic()
			// A record that has come since the topics were listed lies past every span.
			if inForce, unset := resets[topic]; unset && !slices.Contains(inForce, r.Position) {
				overrides[topic] = true
				visit(r)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, t := range topics {
		if overrides[t.Topic] || !t.Retired {
			continue
		}
		for _, reset := range t.Resets {
			err := j.eachSetting(settings.Span{From: reset, To: reset + 1}, func(r *commitlog.Record) {
				j.removableResets[r.Position] = true
				visit(r)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// supersededSpans returns the union of the topics' spans, so that no part of the log is read twice.
func supersededSpans(topics []settings.Unset) (union []settings.Span) {
	spans := make([]settings.Span, len(topics))
	for i, t := range topics {
		spans[i] = t.Superseded
	}
	slices.SortFunc(spans, func(a, b settings.Span) int { return cmp.Compare(a.From, b.From) })
	for _, s := range spans {
		if n := len(union); n > 0 && s.From <= union[n-1].To {
			union[n-1].To = max(union[n-1].To, s.To)
		} else {
			union = append(union, s)
		}
	}
	return union
}

// eachSetting visits the settings records that start in a span of the log.
func (j *job) eachSetting(span settings.Span, visit func(*commitlog.Record)) error {
	var reader commitlog.Reader
	var r commitlog.Record
	return reader.Use(j.queries.Log, func() error {
		_, err := reader.Walk(span.From, span.To, &r, func() (bool, error) {
			if r.Kind == commitlog.KindSettings {
				visit(&r)
			}
			return true, j.queries.CheckOpen(j.ctx)
		})
		return err
	})
}
