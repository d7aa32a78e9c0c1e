// Package timetext reads times as people and programs write them, and refuses those that could
// mean two things. An error gives the reason without the text, which the caller has.
package timetext

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longest is more than any spelling needs.
const longest = 64

var (
	errUnknown = errors.New("it is not a time; write 2026-08-01T12:00:00Z, 2026-08-01 12:00, " +
		"2026-08-01, or Unix seconds or milliseconds")
	errYearLast = errors.New("a date that does not start with its year is ambiguous, since day and month " +
		"could be either way round; write year-month-day, as in 2026-08-01")
	errYears = errors.New("it is outside the years 1 to 9999")

	yearLast = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b`)
)

// Format spells a time as RFC 3339 in UTC, with as many decimals as it needs.
func Format(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// Parse reads a date, with its year first or its month by name, and perhaps a time of day and a
// zone; or else Unix seconds or milliseconds. A text that names no zone is taken in local. The
// result is in UTC.
func Parse(text string, local *time.Location) (time.Time, error) {
	t, err := parse(strings.TrimSpace(text), local)
	if err != nil {
		return time.Time{}, err
	}
	t = t.UTC()
	if t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}, errYears
	}
	return t, nil
}

func parse(text string, local *time.Location) (time.Time, error) {
	if len(text) > longest {
		return time.Time{}, errUnknown
	}
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return t, nil
	}
	if number.MatchString(text) {
		return parseUnix(text)
	}
	if parts := calendar.FindStringSubmatch(numberMonth(text)); parts != nil {
		return parseCalendar(parts, local)
	}
	if yearLast.MatchString(text) {
		return time.Time{}, errYearLast
	}
	return time.Time{}, errUnknown
}

// span matches days and then what time.ParseDuration takes, either of which may be missing.
var span = regexp.MustCompile(`^(?:(\d+)d)?((?:\d+(?:\.\d+)?(?:h|m|s|ms))*)$`)

var (
	errNotSpan  = errors.New("it is not a span of time; write 30s, 15m, 1h30m or 7d")
	errLongSpan = errors.New("it is too long")
)

// ParseSpan reads a length of time: 15m, 1h30m, 7d. A day is 24 hours.
func ParseSpan(text string) (time.Duration, error) {
	parts := span.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || parts[0] == "" {
		return 0, errNotSpan
	}
	const day = 24 * time.Hour
	days, daysErr := strconv.ParseInt("0"+parts[1], 10, 64)
	rest, restErr := time.ParseDuration("0s" + parts[2])
	if daysErr != nil || restErr != nil || days > int64((math.MaxInt64-rest)/day) {
		return 0, errLongSpan
	}
	return time.Duration(days)*day + rest, nil
}

// ParseRelative is Parse, in the zone of now, that also takes "now" and a span before it.
func ParseRelative(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "now") {
		return now.UTC(), nil
	}
	ago, err := ParseSpan(strings.TrimSuffix(text, " ago"))
	if err == nil {
		return now.UTC().Add(-ago), nil
	}
	if errors.Is(err, errLongSpan) {
		return time.Time{}, errors.New("it is too long ago; write a date")
	}
	t, err := Parse(text, now.Location())
	if errors.Is(err, errUnknown) {
		err = fmt.Errorf("%w, or how long ago, as in 15m, 2h or 7d", err)
	}
	return t, err
}
