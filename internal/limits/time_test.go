package limits

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestZeroTimeIsNotGivenInAnyLoadedZone(t *testing.T) {
	for _, name := range []string{"", "UTC", "Local", "Europe/Berlin", "Etc/UTC", "GMT", "Etc/GMT+5", "EST"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		if TimeGiven(time.Time{}.In(zone)) {
			t.Errorf("the zero time in %q counts as the year 1", name)
		}
	}
	for _, name := range []string{"", "UTC"} {
		if !TimeGiven(time.Time{}.In(time.FixedZone(name, 0))) {
			t.Errorf("the year 1 in the fixed zone %q counts as no time", name)
		}
	}
}
