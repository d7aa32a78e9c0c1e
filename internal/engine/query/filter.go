package query

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
)

// A Filter narrows a query. The zero value passes every message.
type Filter struct {
	ByTag, NotTag bool // the message has one of the tags, or none
	LatestOnly    bool // no later message in its queue has its key
	Tag           string
	MoreTags      *[]string       // nil if there is only the one
	Since, Until  *commitlog.Time // Since <= time < Until; nil is no bound
}

// passes reports whether a record passes all of the filter but LatestOnly.
func (f *Filter) passes(r *commitlog.Record) bool {
	return (!f.ByTag || f.hasTag(r.Tag)) && (!f.NotTag || !f.hasTag(r.Tag)) &&
		(f.Since == nil || !r.Time.Before(*f.Since)) &&
		(f.Until == nil || r.Time.Before(*f.Until))
}

func (f *Filter) hasTag(tag string) bool {
	return tag == f.Tag || f.MoreTags != nil && slices.Contains(*f.MoreTags, tag)
}

// narrow lets the consume queue leave out most of what the filter would.
func (f *Filter) narrow(q *consumequeue.Query) {
	if f == nil || !f.ByTag {
		return
	}
	q.ByTag = true
	q.Tag = f.Tag
	if f.MoreTags != nil {
		q.MoreTags = *f.MoreTags
	}
}

// selects reports whether the session's record passes a filter. For LatestOnly, the versions below a position count.
func (s *session) selects(f *Filter, below commitlog.Position) (bool, error) {
	if !f.passes(&s.record) {
		return false, nil
	}
	if !f.LatestOnly {
		return true, nil
	}
	latest := true
	r := &s.record
	later := Lookup{Queue: r.Queue, Key: r.Key, Raw: true, Below: below, from: r.End(), history: s.history}
	err := s.Lookup(s.ctx, &later, func(*commitlog.Record) bool {
		latest = false
		return false
	})
	return latest, err
}
