package timetext

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var errNoSuchTime = errors.New("there is no such date or time of day")

var calendar = regexp.MustCompile(`(?i)^(\d{4})[-/.](\d\d?)[-/.](\d\d?)` +
	`(?:(?:T| +)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?` +
	` *(?:(Z|UTC|GMT)|([-+]\d\d)(?::?(\d\d))?(?: UTC)?)?)?$`)

// The groups of calendar.
const (
	year = 1 + iota
	month
	day
	hour
	minute
	second
	utc
	zoneHour
	zoneMinute
)

// namedMonth matches "1 Aug 2026", "01-Aug-2026" and "August 1, 2026", perhaps after a weekday.
var namedMonth = regexp.MustCompile(`(?i)^(?:[a-z]+, )?(?:(\d\d?)[- ]([a-z]+)|([a-z]+) (\d\d?)),?[- ](\d{4})\b,?`)

// numberMonth rewrites a date that names its month in English as year-month-day, and returns any
// other text as it is.
func numberMonth(text string) string {
	m := namedMonth.FindStringSubmatch(text)
	if m == nil {
		return text
	}
	for _, layout := range []string{"Jan", "January"} {
		if t, err := time.Parse(layout, m[2]+m[3]); err == nil {
			return fmt.Sprintf("%s-%d-%s%s", m[5], t.Month(), m[1]+m[4], text[len(m[0]):])
		}
	}
	return text
}

// parseCalendar reads the groups of a match of calendar.
func parseCalendar(parts []string, local *time.Location) (time.Time, error) {
	or := func(group int, absent string) string { return cmp.Or(parts[group], absent) }
	t, err := time.Parse("2006-1-2 15:04:05 -07:00", fmt.Sprintf("%s %s:%s:%s %s:%s",
		strings.Join(parts[year:hour], "-"), or(hour, "00"), or(minute, "00"), or(second, "00"),
		or(zoneHour, "+00"), or(zoneMinute, "00")))
	switch {
	case err != nil:
		return time.Time{}, errNoSuchTime
	case parts[utc] != "" || parts[zoneHour] != "":
		return t, nil
	}
	return inZone(t, local, parts[hour] == "")
}

// inZone returns the moment at which the clocks of a zone show what wall shows in UTC. When clocks
// change there may be two such moments, or none. That is an error, except that a day always has a
// start.
func inZone(wall time.Time, zone *time.Location, startOfDay bool) (time.Time, error) {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	oldOffset, newOffset := offsetAt(wall.Add(-24*time.Hour)), offsetAt(wall.Add(24*time.Hour))
	byOld, byNew := wall.Add(-oldOffset), wall.Add(-newOffset)
	oldHolds, newHolds := offsetAt(byOld) == oldOffset, offsetAt(byNew) == newOffset
	switch {
	case newHolds && !oldHolds:
		return byNew, nil
	case oldOffset == newOffset || oldHolds != newHolds || startOfDay:
		return byOld, nil
	case oldHolds:
		return time.Time{}, fmt.Errorf("it is ambiguous, since local clocks show it twice; write %s or %s",
			byOld.In(zone).Format(time.RFC3339Nano), byNew.In(zone).Format(time.RFC3339Nano))
	}
	return time.Time{}, errors.New("local clocks skip that time; add a zone, such as Z or +01:00")
}
