package braid

import (
	"math"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/query"
)

// A Filter narrows what a read or a lookup returns. A message must pass all that are given; of two
// of a kind, the later counts. The zero Filter passes everything.
type Filter struct {
	narrow func(*selection)
}

// selection is a query's filters, together.
type selection struct {
	query.Filter
	limit     int
	olderThan ID
}

// WithTag passes the messages with exactly this tag; an empty one passes those with none. Reads of
// a queue skip other tags without reading their messages.
func WithTag(tag string) Filter {
	return Filter{func(s *selection) { s.ByTag, s.Tag = true, tag }}
}

// Since passes the messages whose Time is t or later.
func Since(t time.Time) Filter {
	bound := commitlog.TimeOf(t)
	return Filter{func(s *selection) { s.Since = &bound }}
}

// Until passes the messages whose Time is before t.
func Until(t time.Time) Filter {
	bound := commitlog.TimeOf(t)
	return Filter{func(s *selection) { s.Until = &bound }}
}

// Limit ends a query after n messages.
func Limit(n int) Filter { return Filter{func(s *selection) { s.limit = n }} }

// OlderThan pages a lookup: it passes the messages that were appended before the one with this ID,
// which is the last of the page before. An empty ID passes all. Reads of a queue page by offset
// instead, and refuse it. If that message has been deleted, the next page may repeat messages of
// other queues that were stored at the same instant.
func OlderThan(id ID) Filter { return Filter{func(s *selection) { s.olderThan = id }} }

func selectionOf(filters []Filter) (selection, error) {
	if len(filters) == 0 { // spares the common case an allocation
		return selection{limit: math.MaxInt}, nil
	}
	s := selection{limit: math.MaxInt}
	for _, f := range filters {
		if f.narrow != nil {
			f.narrow(&s)
		}
	}
	return s, checkLimit(s.limit)
}

func checkLimit(limit int) error {
	if limit < 0 {
		return errs.Invalidf("the limit %d is negative", limit)
	}
	return nil
}
