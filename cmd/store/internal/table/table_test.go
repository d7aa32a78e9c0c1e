package table

import (
	"strings"
	"testing"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`plain C:\dir "é" 消息` + "\ufffd": `plain C:\dir "é" 消息` + "\ufffd",
		"a\tb\r\n":                       `a\tb\r\n`,
		"\x1b[2J\x00\x7f":                `\x1b[2J\x00\x7f`,
		"\u009b\u0085":                   `\u009b\u0085`,
		"\u202eabc\u2066\u200f\u2028":    `\u202eabc\u2066\u200f\u2028`,
		"\x9b\xff\xe6\xb6!":              `\x9b\xff\xe6\xb6!`,
	} {
		if got := Escape(text); got != want || Escape(got) != got {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestColumnsLineUpOnATerminal(t *testing.T) {
	var out strings.Builder
	const family = "👩\u200d👩\u200d👧" // three emoji joined into one
	wide := strings.Repeat("w", maxWidth+1)
	w := NewWriter(&out, "KEY", "BODY")
	for _, row := range [][]string{{"消息", "a"}, {"e\u0301", "b\n"}, {"\x1b", "c"}, {wide, "d"}, {"alone", ""}, {family, "e"}} {
		if err := w.Row(row...); err != nil {
			t.Fatal(err)
		}
	}
	want := "KEY    BODY\n消息   a\ne\u0301      b\\n\n\\x1b   c\n" + wide + "  d\nalone\n" + family + "     e\n"
	if err := w.Flush(); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &out, want)
	}
}

func TestAtMostAPageIsHeldBack(t *testing.T) {
	for cell, rows := range map[string]int{"x": pageRows, strings.Repeat("x", pageBytes): 1} {
		var out strings.Builder
		w := NewWriter(&out)
		for range rows {
			if err := w.Row(cell); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Count(out.String(), "\n"); got != rows {
			t.Errorf("%d of %d rows were written before Flush", got, rows)
		}
	}
}
