package commands

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/shellword"
	"github.com/braidlog/braid/cmd/store/internal/table"
)

// The scripts that come with package cli pass the command line to eval, and names to compgen -W,
// either of which would run a queue called $(reboot). These treat both as text.
//
//go:embed completion
var completionScripts embed.FS

var shells = []string{"bash", "zsh", "fish"}

var completionCommand = &cmdline.Command{
	Name:     "completion",
	Summary:  "Print the script that completes commands, flags and names in a shell",
	Synopsis: "bash | zsh | fish",
	Details: `The script completes commands, flags and paths, and the names of topics, queues and groups. It reads
up to 1,000 names from the store that --dir, earlier on the line, or an exported BRAID_DIR names.

The examples go in ~/.bashrc, in ~/.zshrc after compinit, and in ~/.config/fish/config.fish.`,
	Examples: []string{
		`eval "$(store completion bash)"`, `source <(store completion zsh)`, `store completion fish | source`,
	},
	MaxArgs: 1,
	Run:     action(runCompletion),
}

func runCompletion(c *call) error {
	if len(c.Args) == 0 || !slices.Contains(shells, c.Args[0]) {
		return c.Usagef("name one of the shells %s", strings.Join(shells, ", "))
	}
	script, err := completionScripts.ReadFile("completion/store." + c.Args[0])
	if err != nil {
		return err
	}
	_, err = c.Out.Write(script)
	return err
}

const (
	// completeWord is the hidden command that the completion scripts call.
	completeWord = "__complete"

	maxCompletions    = 1000
	completionTimeout = 2 * time.Second
)

// A completion is what may stand in place of a line's last word.
type completion struct {
	paths bool // which the shell knows best
	words []string
}

// printCompletions answers "store __complete LINE [TAIL]", where LINE ends at the cursor. It prints
// "paths", or "words" and then one on each line. Bash replaces only a TAIL of the last word, such as
// what follows a colon, and quotes nothing; given that, it prints what goes there, quoted.
func printCompletions(ctx context.Context, con *output.Console, args []string) error {
	if len(args) == 0 || len(args) > 2 || len(args) == 2 && !strings.HasSuffix(args[0], args[1]) {
		return exit.Usagef("store completion", "%s takes a command line, and perhaps its last word", completeWord)
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	words, _ := shellword.Split(args[0])
	found := complete(ctx, words)
	if found.paths {
		return con.Sayf("paths")
	}
	if len(args) == 2 {
		head, open := shellword.Split(strings.TrimSuffix(args[0], args[1]))
		for i, word := range found.words {
			found.words[i] = open.Replacement(strings.TrimPrefix(word, head[len(head)-1]))
		}
	}
	_, err := fmt.Fprintln(con.Out, strings.Join(append([]string{"words"}, found.words...), "\n"))
	return err
}

func complete(ctx context.Context, words []string) completion {
	program := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") })
	if program < 0 || program == len(words)-1 {
		return completion{}
	}
	before, last := words[program+1:len(words)-1], words[len(words)-1]
	if len(before) > 0 && before[0] == "help" {
		before = before[1:]
	}
	if len(before) == 0 {
		return among(last, append(cmdline.NamesOf(All), "help", "--help", "--version"))
	}
	cmd := cmdline.Find(All, before[0])
	if cmd == nil {
		return completion{}
	}
	if sub, _ := cmd.SubcommandIn(before[1:]); sub != nil {
		cmd = sub
	}
	line := scanLine(cmd, before[1:])
	f, hasValue := cmd.FlagFor(last)
	switch {
	case line.awaited != nil:
		return line.values(ctx, line.awaited, last)
	case hasValue && !line.flagsEnded:
		spelt, typed, _ := strings.Cut(last, "=")
		found := line.values(ctx, f, typed)
		for i := range found.words {
			found.words[i] = spelt + "=" + found.words[i]
		}
		return found
	case strings.HasPrefix(last, "-") && !line.flagsEnded:
		return among(last, line.unusedFlags())
	}
	return line.arguments(last)
}

func among(typed string, choices []string) completion {
	return completion{words: slices.DeleteFunc(slices.Clone(choices),
		func(c string) bool { return !strings.HasPrefix(c, typed) })}
}

// A partialLine is what has been typed of a command before the word that is being completed.
type partialLine struct {
	cmd        *cmdline.Command
	given      map[string]string // the flags, with their values
	awaited    cmdline.Flag      // whose value comes next
	flagsEnded bool
}

func scanLine(cmd *cmdline.Command, words []string) *partialLine {
	line := &partialLine{cmd: cmd, given: map[string]string{}}
	for _, word := range words {
		switch f, hasValue := cmd.FlagFor(word); {
		case line.awaited != nil:
			line.given[line.awaited.Name()] = word
			line.awaited = nil
		case word == "--" || line.flagsEnded:
			line.flagsEnded = true
		case f != nil && f.TakesValue() && !hasValue:
			line.awaited = f
		case f != nil:
			_, line.given[f.Name()], _ = strings.Cut(word, "=")
		}
	}
	return line
}

func (l *partialLine) unusedFlags() (names []string) {
	for _, f := range l.cmd.AllFlags() {
		if _, given := l.given[f.Name()]; !given {
			names = append(names, "--"+f.Name())
		}
	}
	return append(names, "--help")
}

// takeNoPaths are the commands whose arguments are not files.
var takeNoPaths = []*cmdline.Command{
	configCommand, pendingCommitCommand, pendingAbortCommand, clusterCertsCommand, clusterTransferCommand, clusterRemoveCommand,
}

func (l *partialLine) arguments(typed string) completion {
	switch {
	case len(l.cmd.Subcommands) > 0:
		return among(typed, cmdline.NamesOf(l.cmd.Subcommands))
	case l.cmd == completionCommand:
		return among(typed, shells)
	case l.cmd.MaxArgs > 0 && !slices.Contains(takeNoPaths, l.cmd):
		return completion{paths: true}
	}
	return among(typed, l.unusedFlags())
}

// values completes a flag's value. A store that cannot be read has no names to offer.
func (l *partialLine) values(ctx context.Context, f cmdline.Flag, typed string) completion {
	if name := f.Name(); name != topicFlag.Name() && name != queueFlag.Name() && name != groupFlag.Name() {
		return completion{paths: name == cmdline.DirFlag.Name() || name == fileFlag.Name() || name == certsFlag.Name()}
	}
	s, err := braid.Open(l.dir(), braid.Options{ReadOnly: true, CacheBytes: -1})
	if err != nil {
		return completion{}
	}
	defer s.Close() //nolint:errcheck // it was only read
	var names []string
	switch topic := l.given[topicFlag.Name()]; {
	case f.Name() == topicFlag.Name():
		names = namesIn(s.Topics(ctx, braid.Prefix(typed)), typed, func(topic string) string { return topic })
	case f.Name() == groupFlag.Name():
		names = namesIn(s.Cursors(ctx, "", topic), typed, func(c braid.CursorInfo) string { return c.Group })
	case topic == "":
		names = namesIn(s.Queues(ctx, ""), typed, func(q braid.QueueInfo) string { return q.Queue })
	default:
		names = namesIn(s.Queues(ctx, topic, braid.Prefix(typed)), typed,
			func(q braid.QueueInfo) string { return q.Queue })
	}
	return completion{words: names}
}

// dir returns the store's directory. The shell has not yet expanded a ~ or a variable in it.
func (l *partialLine) dir() string {
	dir := cmp.Or(l.given[cmdline.DirFlag.Name()], os.Getenv("BRAID_DIR"))
	if holdsLog(dir) {
		return dir
	}
	if rest, ok := strings.CutPrefix(dir, "~/"); ok {
		dir = "${HOME}/" + rest
	}
	return os.ExpandEnv(dir)
}

// namesIn returns, in order, the first names in a listing that start with what was typed. It leaves out
// those that a terminal would not show as they are.
func namesIn[T any](listing iter.Seq2[T, error], typed string, nameOf func(T) string) (names []string) {
	for item, err := range listing {
		if err != nil || len(names) == maxCompletions {
			break
		}
		name := nameOf(item)
		if at, seen := slices.BinarySearch(names, name); !seen && strings.HasPrefix(name, typed) && table.Escape(name) == name {
			names = slices.Insert(names, at, name)
		}
	}
	return names
}
