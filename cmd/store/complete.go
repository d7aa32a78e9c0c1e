package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/shellword"
	"github.com/braidlog/braid/cmd/store/internal/table"
)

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
func printCompletions(ctx context.Context, con *console, args []string) error {
	if len(args) == 0 || len(args) > 2 || len(args) == 2 && !strings.HasSuffix(args[0], args[1]) {
		return usageIn("store completion", "%s takes a command line, and perhaps its last word", completeWord)
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	words, _ := shellword.Split(args[0])
	found := complete(ctx, words)
	if found.paths {
		return con.sayf("paths")
	}
	if len(args) == 2 {
		head, open := shellword.Split(strings.TrimSuffix(args[0], args[1]))
		for i, word := range found.words {
			found.words[i] = open.Replacement(strings.TrimPrefix(word, head[len(head)-1]))
		}
	}
	_, err := fmt.Fprintln(con.out, strings.Join(append([]string{"words"}, found.words...), "\n"))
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
		return among(last, append(namesOf(commands), "help", "--help", "--version"))
	}
	cmd := find(commands, before[0])
	if cmd == nil {
		return completion{}
	}
	if sub, _ := cmd.subcommandIn(before[1:]); sub != nil {
		cmd = sub
	}
	line := scanLine(cmd, before[1:])
	f, hasValue := cmd.flagFor(last)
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
	return completion{words: slices.DeleteFunc(slices.Clone(choices), func(c string) bool { return !strings.HasPrefix(c, typed) })}
}

// A partialLine is what has been typed of a command before the word that is being completed.
type partialLine struct {
	cmd        *command
	given      map[string]string // the flags, with their values
	awaited    flag              // whose value comes next
	flagsEnded bool
}

func scanLine(cmd *command, words []string) *partialLine {
	line := &partialLine{cmd: cmd, given: map[string]string{}}
	for _, word := range words {
		switch f, hasValue := cmd.flagFor(word); {
		case line.awaited != nil:
			line.given[line.awaited.name()] = word
			line.awaited = nil
		case word == "--" || line.flagsEnded:
			line.flagsEnded = true
		case f != nil && f.takesValue() && !hasValue:
			line.awaited = f
		case f != nil:
			_, line.given[f.name()], _ = strings.Cut(word, "=")
		}
	}
	return line
}

func (l *partialLine) unusedFlags() (names []string) {
	for _, f := range l.cmd.allFlags() {
		if _, given := l.given[f.name()]; !given {
			names = append(names, "--"+f.name())
		}
	}
	return append(names, "--help")
}

// takeNoPaths are the commands whose arguments are not files.
var takeNoPaths = []*command{
	configCommand, pendingCommitCommand, pendingAbortCommand, clusterCertsCommand, clusterTransferCommand, clusterRemoveCommand,
}

func (l *partialLine) arguments(typed string) completion {
	switch {
	case len(l.cmd.subcommands) > 0:
		return among(typed, namesOf(l.cmd.subcommands))
	case l.cmd == completionCommand:
		return among(typed, shells)
	case l.cmd.maxArgs > 0 && !slices.Contains(takeNoPaths, l.cmd):
		return completion{paths: true}
	}
	return among(typed, l.unusedFlags())
}

// values completes a flag's value. A store that cannot be read has no names to offer.
func (l *partialLine) values(ctx context.Context, f flag, typed string) completion {
	if name := f.name(); name != topicFlag.long && name != queueFlag.long && name != groupFlag.long {
		return completion{paths: name == dirFlag.long || name == fileFlag.long || name == certsFlag.long}
	}
	s, err := braid.Open(l.dir(), braid.Options{ReadOnly: true, CacheBytes: -1})
	if err != nil {
		return completion{}
	}
	defer s.Close() //nolint:errcheck // it was only read
	var names []string
	switch topic := l.given[topicFlag.long]; {
	case f.name() == topicFlag.long:
		names = namesIn(s.Topics(ctx, braid.Prefix(typed)), typed, func(topic string) string { return topic })
	case f.name() == groupFlag.long:
		names = namesIn(s.Cursors(ctx, "", topic), typed, func(c braid.CursorInfo) string { return c.Group })
	case topic == "":
		names = namesIn(s.Queues(ctx, ""), typed, func(q braid.QueueInfo) string { return q.Queue })
	default:
		names = namesIn(s.Queues(ctx, topic, braid.Prefix(typed)), typed, func(q braid.QueueInfo) string { return q.Queue })
	}
	return completion{words: names}
}

// dir returns the store's directory. The shell has not yet expanded a ~ or a variable in it.
func (l *partialLine) dir() string {
	dir := cmp.Or(l.given[dirFlag.long], os.Getenv("BRAID_DIR"))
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
