package limits

import "time"

// TimeGiven reports whether a message's time is one of its own, or else stands for the stored time.
//
// The zero time stays the zero time when a program converts it to UTC, to local time or to the zone of
// some place. Only in a zone with a fixed offset is it the first instant of the year 1.
func TimeGiven(t time.Time) bool {
	if !t.IsZero() {
		return true
	}
	if zone := t.Location(); zone == time.UTC || zone == time.Local {
		return false
	}
	_, nextChange := t.ZoneBounds()
	return nextChange.IsZero()
}
