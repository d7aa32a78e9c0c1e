package braid

import (
	"cmp"
	"math"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/query"
)

// A Filter narrows what a query returns. A result must pass all that are given; of two of a kind, the
// later counts. Whatever returns messages takes [WithTag], [WithoutTag], [Since], [Until] and
// [Limit]. A call fails with [ErrInvalid] on a filter that does not apply to it. The zero Filter passes everything.
type Filter struct {
	kind   filterKind
	usage  string // for a call that does not take it
	narrow func(*selection)
}

type filterKind uint8

const (
	contentFilters filterKind = 1 << iota
	limitFilter
	olderThanFilter
	nameFilters
	deletionsFilter

	messageFilters = contentFilters | limitFilter
)

// selection is a query's filters, together.
type selection struct {
	query.Filter
	limit         int
	olderThan     ID
	prefix, after string
	deletions     bool
}

const contentUsage = "WithTag, WithoutTag, Since and Until narrow a query of messages"

// WithTag passes the messages with exactly this tag; an empty one passes those with none. Reads of
// a queue skip other tags without reading their messages.
func WithTag(tag string) Filter {
	return Filter{contentFilters, contentUsage, func(s *selection) { s.ByTag, s.NotTag, s.Tag = true, false, tag }}
}

// WithoutTag passes the messages that [WithTag] would not, and is of the same kind.
func WithoutTag(tag string) Filter {
	return Filter{contentFilters, contentUsage, func(s *selection) { s.ByTag, s.NotTag, s.Tag = false, true, tag }}
}

// Since passes the messages whose Time is t or later.
func Since(t time.Time) Filter {
	bound := commitlog.TimeOf(t)
	return Filter{contentFilters, contentUsage, func(s *selection) { s.Since = &bound }}
}

// Until passes the messages whose Time is before t.
func Until(t time.Time) Filter {
	bound := commitlog.TimeOf(t)
	return Filter{contentFilters, contentUsage, func(s *selection) { s.Until = &bound }}
}

// Limit ends a query after n results.
func Limit(n int) Filter {
	return Filter{kind: limitFilter, narrow: func(s *selection) { s.limit = n }}
}

// OlderThan pages a lookup: it passes the messages that were appended before the one with this ID,
// which is the last of the page before. An empty ID passes all. If that message has been deleted, the
// next page may repeat messages of other queues that were stored at the same instant.
func OlderThan(id ID) Filter {
	if id == "" {
		return Filter{}
	}
	return Filter{olderThanFilter, "OlderThan pages a lookup; page a queue with Before or After", func(s *selection) { s.olderThan = id }}
}

const nameUsage = "Prefix and AfterName narrow a listing of topics, queues or cursors"

// Prefix narrows a listing to the names that start with some text.
func Prefix(text string) Filter {
	return Filter{nameFilters, nameUsage, func(s *selection) { s.prefix = text }}
}

// AfterName pages a listing: it passes the names that sort, as bytes, after this one, which is the
// last of the page before. An empty name passes all.
func AfterName(name string) Filter {
	return Filter{nameFilters, nameUsage, func(s *selection) { s.after = name }}
}

// WithDeletions makes [Scope.Follow] yield deletions as well as messages.
func WithDeletions() Filter {
	return Filter{deletionsFilter, "WithDeletions is for following a Scope", func(s *selection) { s.deletions = true }}
}

// selectionOf gathers the filters of a call that takes some kinds.
func selectionOf(filters []Filter, takes filterKind) (selection, error) {
	if len(filters) == 0 { // spares the common case an allocation
		return selection{limit: math.MaxInt}, nil
	}
	s := selection{limit: math.MaxInt}
	for _, f := range filters {
		if f.kind&^takes != 0 {
			return s, errs.Invalidf("%s", f.usage)
		}
		if f.narrow != nil {
			f.narrow(&s)
		}
	}
	return s, cmp.Or(checkLimit(s.limit), limits.Prefix(s.prefix), limits.Prefix(s.after))
}

func checkLimit(limit int) error {
	if limit < 0 {
		return errs.Invalidf("the limit %d is negative", limit)
	}
	return nil
}
