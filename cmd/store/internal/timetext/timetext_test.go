package timetext

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	z, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return z
}

func TestParse(t *testing.T) {
	berlin := zone(t, "Europe/Berlin")
	for text, want := range map[string]string{
		"2026-08-01T12:00:00Z":                "2026-08-01T12:00:00Z",
		"2026-08-01t12:00:00z":                "2026-08-01T12:00:00Z",
		"2026-08-01 12:00:00.123456789+08:00": "2026-08-01T04:00:00.123456789Z",
		"2026-08-01 12:00:00,5 -0130":         "2026-08-01T13:30:00.5Z",
		"2026-08-01 12:00:00+00":              "2026-08-01T12:00:00Z",
		"2026-08-01 12:00:00 +0000 UTC":       "2026-08-01T12:00:00Z",
		"2026-08-01 12:00 UTC":                "2026-08-01T12:00:00Z",
		"2026-08-01T12:00:00":                 "2026-08-01T10:00:00Z",
		" 2026-08-01 12:00 ":                  "2026-08-01T10:00:00Z",
		"2026-01-01":                          "2025-12-31T23:00:00Z",
		"2026/08/01 12:00:00":                 "2026-08-01T10:00:00Z",
		"Sat, 01 Aug 2026 12:00:00 GMT":       "2026-08-01T12:00:00Z",
		"August 1, 2026":                      "2026-07-31T22:00:00Z",
		"01-AUG-2026 12:00":                   "2026-08-01T10:00:00Z",
		"2026/8/1 9:05":                       "2026-08-01T07:05:00Z",
		"2026-03-29 01:59":                    "2026-03-29T00:59:00Z",
		"2026-03-29 03:00":                    "2026-03-29T01:00:00Z",
		"2026-10-25 01:59":                    "2026-10-24T23:59:00Z",
		"2026-10-25 03:00":                    "2026-10-25T02:00:00Z",
		"0001-01-01T00:00:00Z":                "0001-01-01T00:00:00Z",
		"9999-12-31T23:59:59.999999999Z":      "9999-12-31T23:59:59.999999999Z",
		"0":                                   "1970-01-01T00:00:00Z",
		"-1.5":                                "1969-12-31T23:59:58.5Z",
		"1785585600":                          "2026-08-01T12:00:00Z",
		"1785585600.000000001":                "2026-08-01T12:00:00.000000001Z",
		"1785585600250":                       "2026-08-01T12:00:00.25Z",
		"1.7855856e+12":                       "2026-08-01T12:00:00Z",
		"99999999999":                         "5138-11-16T09:46:39Z",
		"100000000000":                        "1973-03-03T09:46:40Z",
	} {
		if got, err := Parse(text, berlin); err != nil || Format(got) != want {
			t.Errorf("Parse(%q) = %s, %v; want %s", text, Format(got), err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	berlin := zone(t, "Europe/Berlin")
	for text, want := range map[string]string{
		"":                          "not a time",
		"15m":                       "not a time",
		"2026-08-01 12:00 CST":      "not a time",
		"1e999999999":               "not a time",
		strings.Repeat("1", 1000):   "not a time",
		"01/02/2026":                "ambiguous",
		"1.2.26 12:00":              "ambiguous",
		"20260801":                  "could be a date or a Unix time",
		"20260801120000":            "could be a date or a Unix time",
		"1785585600000000":          "too large",
		"2026-02-30":                "no such date",
		"2026-08-01 24:30":          "no such date",
		"2026-10-25 02:30":          "2026-10-25T02:30:00+02:00 or 2026-10-25T02:30:00+01:00",
		"2026-03-29 02:30":          "clocks skip",
		"0001-01-01T00:00:00+01:00": "years 1 to 9999",
		"9999-12-31T23:59:59-01:00": "years 1 to 9999",
	} {
		if got, err := Parse(text, berlin); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.40q) = %s, %v; want an error with %q", text, Format(got), err, want)
		}
	}
}

func TestDayWithoutMidnightStartsWhenTheClocksChange(t *testing.T) {
	got, err := Parse("2018-11-04", zone(t, "America/Sao_Paulo"))
	if want := "2018-11-04T03:00:00Z"; err != nil || Format(got) != want {
		t.Errorf("got %s, %v; want %s", Format(got), err, want)
	}
}

func TestParseRelative(t *testing.T) {
	now := time.Date(2026, 8, 1, 14, 0, 0, 0, zone(t, "Europe/Berlin"))
	for text, want := range map[string]string{
		"now":              "2026-08-01T12:00:00Z",
		"15m":              "2026-08-01T11:45:00Z",
		"1.5h ago":         "2026-08-01T10:30:00Z",
		"250ms":            "2026-08-01T11:59:59.75Z",
		"7d":               "2026-07-25T12:00:00Z",
		"1d2h3m4s":         "2026-07-31T09:56:56Z",
		"15":               "1970-01-01T00:00:15Z",
		"2026-08-01 12:00": "2026-08-01T10:00:00Z",
	} {
		if got, err := ParseRelative(text, now); err != nil || Format(got) != want {
			t.Errorf("ParseRelative(%q) = %s, %v; want %s", text, Format(got), err, want)
		}
	}
	for _, text := range []string{"", "ago", "-15m", "3M", "200000d", "99999999999h"} {
		if got, err := ParseRelative(text, now); err == nil {
			t.Errorf("ParseRelative(%q) = %s; want an error", text, Format(got))
		}
	}
}
