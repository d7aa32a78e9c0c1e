package limits

import "time"

// TimeGiven reports whether a message's time is one of its own, or else stands for the stored time.
//
// The zero time still stands for the stored time after a program has converted it to UTC, to local time or to any
// zone that time.LoadLocation returns. It is the first instant of the year 1 only in a time.FixedZone that has no
// name, as parsing gives it, or that is named "UTC".
func TimeGiven(t time.Time) bool {
	if !t.IsZero() {
		return true
	}
	zone := t.Location()
	if zone == time.UTC || zone == time.Local {
		return false
	}
	return zone.String() == "" || zone.String() == "UTC"
}
