package timetext

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// ago matches days and then what time.ParseDuration takes, either of which may be missing.
var ago = regexp.MustCompile(`^(?:(\d+)d)?((?:\d+(?:\.\d+)?(?:h|m|s|ms))*)(?: +ago)?$`)

// ParseRelative is Parse, in the zone of now, that also takes "now" and a span before it: 15m,
// 1h30m, 7d. A day is 24 hours.
func ParseRelative(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "now") {
		return now.UTC(), nil
	}
	parts := ago.FindStringSubmatch(text)
	if parts == nil || text == "" {
		t, err := Parse(text, now.Location())
		if errors.Is(err, errUnknown) {
			err = fmt.Errorf("%w, or how long ago, as in 15m, 2h or 7d", err)
		}
		return t, err
	}
	days, daysErr := time.ParseDuration("0" + parts[1] + "h")
	rest, restErr := time.ParseDuration("0s" + parts[2])
	const mostDays = 100_000 // about what a Duration holds
	if daysErr != nil || restErr != nil || days > mostDays*time.Hour {
		return time.Time{}, errors.New("it is too long ago; write a date")
	}
	return now.Add(-24 * days).Add(-rest).UTC(), nil
}
