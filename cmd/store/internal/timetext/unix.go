package timetext

import (
	"errors"
	"math/big"
	"regexp"
	"time"
)

const (
	// firstMillis divides the two units. As seconds it is in the year 5138, and as milliseconds in
	// 1973.
	firstMillis = 100_000_000_000
	// endMillis is the start of the year 10000.
	endMillis = 253_402_300_800_000
)

var (
	errCompactDate = errors.New("it is ambiguous, since it could be a date or a Unix time; " +
		"write it with dashes, as in 2026-08-01")
	errFinerUnit = errors.New("it is too large for Unix seconds or milliseconds; " +
		"write microseconds and nanoseconds as seconds with decimals")

	number = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d\d?)?$`)
)

// parseUnix reads a text that matches number. It does so exactly: a float64 would lose nanoseconds.
func parseUnix(text string) (time.Time, error) {
	if isCompactDate(text) {
		return time.Time{}, errCompactDate
	}
	n, ok := new(big.Rat).SetString(text)
	if !ok {
		return time.Time{}, errUnknown
	}
	unit := time.Second
	switch size := new(big.Rat).Abs(n); {
	case size.Cmp(big.NewRat(endMillis, 1)) >= 0:
		return time.Time{}, errFinerUnit
	case size.Cmp(big.NewRat(firstMillis, 1)) >= 0:
		unit = time.Millisecond
	}
	nanos := new(big.Int).Mul(n.Num(), big.NewInt(int64(unit)))
	nanos.Div(nanos, n.Denom())
	seconds, rest := nanos.DivMod(nanos, big.NewInt(int64(time.Second)), new(big.Int))
	return time.Unix(seconds.Int64(), rest.Int64()), nil
}

// isCompactDate reports whether digits also read as a date of our era, as 20260801 does.
func isCompactDate(digits string) bool {
	for _, layout := range []string{"20060102", "200601021504", "20060102150405"} {
		if len(digits) != len(layout) {
			continue
		}
		t, err := time.Parse(layout, digits)
		return err == nil && t.Year() >= 1970 && t.Year() < 2100
	}
	return false
}
