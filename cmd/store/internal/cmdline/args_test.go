package cmdline

import (
	"strings"
	"testing"
)

func TestArrangeFindsSubcommands(t *testing.T) {
	tree := []*Command{{Name: "outer", Subcommands: []*Command{{Name: "inner", Flags: []Flag{Value("topic", "", ParseText)}, MaxArgs: 1}}}}
	got, err := arrange(tree, []string{"outer", "inner", "x", "--topic", "t"})
	if want := "outer inner --topic=t -- x"; err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q, %v; want %s", got, err, want)
	}
	if _, err := arrange(tree, []string{"outer", "iner"}); err == nil || !strings.Contains(err.Error(), "did you mean inner?") {
		t.Errorf("got %v, want a suggestion", err)
	}
}
