package shellword

import (
	"os/exec"
	"slices"
	"testing"
)

func TestSplit(t *testing.T) {
	for _, c := range []struct {
		line  string
		words []string
		open  Quote
	}{
		{"", []string{""}, 0},
		{"a  b ", []string{"a", "b", ""}, 0},
		{`a\ b '' "c\"\d" $(e`, []string{"a b", "", `c"\d`, "$(e"}, 0},
		{`a 'b \`, []string{"a", `b \`}, '\''},
		{"a \\\n \"b'", []string{"a", "b'"}, '"'},
	} {
		if words, open := Split(c.line); !slices.Equal(words, c.words) || open != c.open {
			t.Errorf("%q: got %q and %q, want %q and %q", c.line, words, open, c.words, c.open)
		}
	}
}

func TestBashTakesEscapedTextLiterally(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	const text = "~a b $HOME $(echo x) `echo y` 'q' \"d\" \\ ! * {a,b} ; & | > # é"
	for mark, open := range map[string]Quote{"": 0, "'": '\'', `"`: '"'} {
		word := mark + open.Escape(text) + mark
		cmd := exec.CommandContext(t.Context(), "bash", "-c", "printf %s "+word)
		cmd.Dir = t.TempDir()
		if got, err := cmd.Output(); err != nil || string(got) != text {
			t.Errorf("bash takes %s as %s, %v", word, got, err)
		}
		if got, _ := Split(word); !slices.Equal(got, []string{text}) {
			t.Errorf("Split takes %s as %q", word, got)
		}
	}
}

func TestReplacementMakesUpForReadlinesQuotes(t *testing.T) {
	for _, c := range []struct {
		open       Quote
		text, want string
	}{{0, "!a", `\!a`}, {'"', "a", "a"}, {'"', "!a", `""\!"a`}, {'"', "a!", `a"\!""`}, {'\'', "'a", `''\''a`}} {
		if got := c.open.Replacement(c.text); got != c.want {
			t.Errorf("%s in %q: got %s, want %s", c.text, c.open, got, c.want)
		}
	}
}
