package timetext

import (
	"testing"
	"time"
)

// FuzzParseRelative checks that any time that is accepted survives being printed and parsed again.
func FuzzParseRelative(f *testing.F) {
	for _, seed := range []string{
		"2026-08-01T12:00:00.5+02:00", "Sat, 1 Aug 2026 12:00 GMT", "0001/1/1", "-1.5e3", "1785585600000", "7d1h30m ago",
	} {
		f.Add(seed)
	}
	now := time.Date(2026, 8, 1, 12, 0, 0, 0, time.FixedZone("", -5*3600))
	f.Fuzz(func(t *testing.T, text string) {
		want, err := ParseRelative(text, now)
		if err != nil {
			return
		}
		if got, err := Parse(Format(want), now.Location()); !got.Equal(want) || err != nil {
			t.Fatalf("%q parses to %v, and that to %v, %v", text, want, got, err)
		}
	})
}
