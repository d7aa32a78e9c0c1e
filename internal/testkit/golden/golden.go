// Package golden holds the API and the command's flags to listings, so that a break of docs/compatibility.md fails a
// test.
package golden

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var extend = flag.Bool("promise", false, "add what is new to the listings of the API and the flags")

// Check fails unless lines are just those in a file. With -promise it adds the new ones to the file. It never
// takes one out.
func Check(t *testing.T, path string, lines []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if *extend {
		listed = slices.Compact(slices.Sorted(slices.Values(append(listed, lines...))))
		err = os.WriteFile(path, []byte(strings.Join(listed, "\n")+"\n"), 0o644)
	}
	if err = errors.Join(err, compare(listed, lines)); err != nil {
		t.Errorf("%s:\n%v", path, err)
	}
}

func compare(listed, present []string) (err error) {
	for _, line := range listed {
		if !slices.Contains(present, line) {
			err = errors.Join(err, fmt.Errorf("gone or changed, which breaks programs: %s", line))
		}
	}
	for _, line := range present {
		if !slices.Contains(listed, line) {
			err = errors.Join(err, fmt.Errorf("new; run this test with -promise if it is to stay for good: %s", line))
		}
	}
	return err
}
