package main

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
)

// filters returns what --since, --until and --tag ask for.
func (c *call) filters() (filters []braid.Filter, err error) {
	since, until := sinceFlag.of(c), untilFlag.of(c)
	if c.has(sinceFlag) && c.has(untilFlag) && since.After(until) {
		return nil, c.usagef("--since %s is after --until %s, so no message could match; swap them",
			timetext.Format(since), timetext.Format(until))
	}
	if c.has(sinceFlag) {
		filters = append(filters, braid.Since(since))
	}
	if c.has(untilFlag) {
		filters = append(filters, braid.Until(until))
	}
	if c.has(tagFlag) {
		filters = append(filters, braid.WithTag(tagFlag.of(c)))
	}
	return filters, nil
}

// passes reports whether a message passes the call's filters.
func (c *call) passes(r *braid.Record) bool {
	return (!c.has(sinceFlag) || !r.Time.Before(sinceFlag.of(c))) &&
		(!c.has(untilFlag) || r.Time.Before(untilFlag.of(c))) &&
		r.Tag == tagFlag.or(c, r.Tag)
}
