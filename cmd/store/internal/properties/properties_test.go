package properties

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
)

func TestRead(t *testing.T) {
	text := "\ufeff# comment\r\n! comment\n; comment\n\n" +
		"a=1\r" +
		"  b = 2   # trailing\n" +
		"c: 'three'\n" +
		"d\t4;trailing\n" +
		"e=10\\\n   24\n" +
		"f= # reset\n" +
		"# not continued \\\n" +
		`g=compact\u002cdelete` + "\n" +
		`a="again"` + "\n" +
		`h=user="x#y" \` + "\n" + `other="z";`
	want := []Property{{"a", "1", 5}, {"b", "2", 6}, {"c", "three", 7}, {"d", "4", 8}, {"e", "1024", 9}, {"f", "", 11}, {"g", "compact,delete", 13}, {"a", "again", 14}, {"h", `user="xother="z"`, 15}}
	if got, err := Read(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v\nwant %v", got, err, want)
	}
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"a=1\nname.alone\n":          "line 2",
		"=1":                         "not NAME=VALUE",
		"[a section]":                "not NAME=VALUE",
		`{"a": 1}`:                   "not NAME=VALUE",
		strings.Repeat("#\n", 1<<20): "too large",
	} {
		if _, err := Read(strings.NewReader(text)); !errors.Is(err, errs.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want invalid input with %q", text, err, want)
		}
	}
}
