package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/commands"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(?:sh|text|console)\n(.*?)^```$")
	// storeCall matches a call of the command, up to the end of the line or the shell's next operator.
	storeCall = regexp.MustCompile(`(?m)(?:^|\$ |\| |\()store ([^|)>&#\n]+)`)
	jsonTag   = regexp.MustCompile(`json:"(\w+)`)
)

// commandsByPath returns every command and subcommand under a name such as "groups reset".
func commandsByPath() map[string]*cmdline.Command {
	byPath := map[string]*cmdline.Command{}
	for _, cmd := range commands.All {
		byPath[cmd.Name] = cmd
		for _, sub := range cmd.Subcommands {
			byPath[cmd.Name+" "+sub.Name] = sub
		}
	}
	return byPath
}

func helpOf(t *testing.T, path string) string {
	t.Helper()
	return storeOutput(t, nil, append(strings.Fields(path), "--help")...)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

// checkCalls fails the test if a script calls a command or gives a flag that does not exist. It returns the commands
// that the script calls.
func checkCalls(t *testing.T, script string) (called []*cmdline.Command) {
	t.Helper()
	for _, call := range storeCall.FindAllStringSubmatch(script, -1) {
		words := strings.Fields(call[1])
		cmd := cmdline.Find(commands.All, words[0])
		if cmd == nil {
			t.Errorf("store %s: there is no such command", call[1])
			continue
		}
		called = append(called, cmd)
		if sub, _ := cmd.SubcommandIn(words[1:]); sub != nil {
			cmd = sub
			called = append(called, sub)
		}
		for _, word := range words {
			if f, _ := cmd.FlagFor(word); f == nil && strings.HasPrefix(word, "--") {
				t.Errorf("store %s: there is no flag %s", call[1], word)
			}
		}
	}
	return called
}

func TestEveryHelpHasItsFlagsAndAValidExample(t *testing.T) {
	for path, cmd := range commandsByPath() {
		help := helpOf(t, path)
		for _, f := range cmd.AllFlags() {
			if !strings.Contains(help, "\n   --"+f.Name()+" ") {
				t.Errorf("the help of %s does not list --%s", path, f.Name())
			}
		}
		called := checkCalls(t, strings.Join(cmd.Examples, "\n"))
		if !slices.Contains(called, cmd) || !strings.Contains(help, cmd.Examples[0]) {
			t.Errorf("the help of %s has no example of it", path)
		}
	}
}

// TestEveryJSONFieldIsInAHelp takes the fields from the struct tags of the packages that define the commands' output.
func TestEveryJSONFieldIsInAHelp(t *testing.T) {
	var help strings.Builder
	for path := range commandsByPath() {
		help.WriteString(helpOf(t, path))
	}
	for _, pattern := range []string{
		"internal/commands/*.go", "internal/importer/summary.go", "internal/msgjson/*.go", "../../internal/admin/ops/*.go",
	} {
		files, err := filepath.Glob(pattern)
		check(t, err)
		if len(files) == 0 {
			t.Errorf("no file matches %s", pattern)
		}
		for _, file := range files {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			for _, tag := range jsonTag.FindAllStringSubmatch(readText(t, file), -1) {
				if !strings.Contains(help.String(), `"`+tag[1]+`"`) {
					t.Errorf("no help names the field %q of %s", tag[1], file)
				}
			}
		}
	}
}

// TestTheManualShowsEveryCommand also covers the examples that TestCommandsInTheDocsRun cannot run, such as those
// that start a node or read a broker's files.
func TestTheManualShowsEveryCommand(t *testing.T) {
	shown := map[string][]*cmdline.Command{}
	for _, page := range []string{"cli.md", "operations.md", "import.md", "metrics.md", "settings.md"} {
		for _, block := range codeBlock.FindAllStringSubmatch(readText(t, filepath.Join("../../docs", page)), -1) {
			shown[page] = append(shown[page], checkCalls(t, block[1])...)
		}
	}
	for path, cmd := range commandsByPath() {
		if !slices.Contains(shown["cli.md"], cmd) {
			t.Errorf("docs/cli.md has no example of %s", path)
		}
	}
}
