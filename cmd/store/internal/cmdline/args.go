package cmdline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/internal/base/suggest"
)

// arrange checks the shape of a command line, and returns it with the flags before the arguments.
// Package cli stops looking for flags at the first argument, and would take the rest for more.
func arrange(commands []*Command, args []string) ([]string, error) {
	if len(args) == 0 {
		return nil, exit.Usagef("store", "no command is given; the commands are %s",
			strings.Join(NamesOf(commands), ", "))
	}
	switch first, rest := args[0], args[1:]; {
	case asksForHelp(first):
		return arrangeHelp(commands, rest)
	case slices.Contains([]string{"--version", "-version", "-v", "version"}, first):
		if len(rest) > 0 {
			return nil, exit.Usagef("store", "%s takes nothing after it", first)
		}
		return []string{"--version"}, nil
	case isFlag(first):
		return nil, exit.Usagef("store",
			"%.80q comes before the command; put the command first, as in: store read --dir DIR", first)
	}
	cmd := Find(commands, args[0])
	if cmd == nil {
		return nil, exit.Usagef("store", "there is no command %.80q%s", args[0],
			suggest.DidYouMean("%s", args[0], slices.Values(NamesOf(commands))))
	}
	path, rest := []string{cmd.Name}, args[1:]
	if sub, at := cmd.SubcommandIn(rest); sub != nil {
		cmd = sub
		path = append(path, sub.Name)
		rest = slices.Concat(rest[:at], rest[at+1:])
	}
	rest, err := cmd.flagsFirst(rest)
	if err != nil {
		return nil, exit.Usagef("store "+strings.Join(path, " "), "%v", err)
	}
	return slices.Concat(path, rest), nil
}

// arrangeHelp arranges what follows "help". It takes only the words before the first flag: after a --,
// the --help that it adds would be an argument, and the command would run.
func arrangeHelp(commands []*Command, args []string) ([]string, error) {
	if end := slices.IndexFunc(args, isFlag); end >= 0 {
		args = args[:end]
	}
	if len(args) == 0 || asksForHelp(args[0]) {
		return []string{"--help"}, nil
	}
	return arrange(commands, slices.Concat(args, []string{"--help"}))
}

// SubcommandIn returns the subcommand that the first argument names, and its place. Flags may come
// before it, and a flag's value is no argument: a group can be called "reset".
func (cmd *Command) SubcommandIn(args []string) (_ *Command, at int) {
	for ; at < len(args) && args[at] != "--"; at++ {
		if !isFlag(args[at]) {
			return Find(cmd.Subcommands, args[at]), at
		}
		takesNext := func(owner *Command) bool {
			f, hasValue := owner.FlagFor(args[at])
			return f != nil && f.TakesValue() && !hasValue
		}
		if takesNext(cmd) || slices.ContainsFunc(cmd.Subcommands, takesNext) {
			at++
		}
	}
	return nil, 0
}

// flagsFirst arranges what follows a command's name.
func (cmd *Command) flagsFirst(args []string) ([]string, error) {
	var flags, plain, seen []string
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			plain = append(plain, args[i+1:]...)
			break
		}
		if isHelp(arg) {
			return []string{"--help"}, nil
		}
		if !isFlag(arg) {
			plain = append(plain, arg)
			continue
		}
		f, hasValue := cmd.FlagFor(arg)
		switch {
		case f == nil:
			return nil, cmd.unknownFlag(arg)
		case slices.Contains(seen, f.Name()):
			return nil, fmt.Errorf("--%s is given twice; keep one", f.Name())
		case hasValue || !f.TakesValue():
		case i+1 == len(args):
			return nil, fmt.Errorf("--%s needs a value", f.Name())
		default:
			i++
			if other, _ := cmd.FlagFor(args[i]); other != nil || isHelp(args[i]) {
				return nil, fmt.Errorf("--%s needs a value; if %s is meant to be it, write --%[1]s=%[2]s", f.Name(),
					args[i])
			}
			arg += "=" + args[i]
		}
		flags = append(flags, arg)
		seen = append(seen, f.Name())
	}
	if len(plain) > cmd.MaxArgs {
		return nil, cmd.strayArgument(plain[cmd.MaxArgs])
	}
	return slices.Concat(flags, []string{"--"}, plain), nil
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }
func isHelp(arg string) bool { return arg == "--help" || arg == "-help" || arg == "-h" }

func asksForHelp(word string) bool { return word == "help" || isHelp(word) }

// splitFlag returns the name in --name, -name or --name=value.
func splitFlag(arg string) (name string, hasValue bool) {
	name, _, hasValue = strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
	return name, hasValue
}

// FlagFor returns the command's flag that an argument spells, or nil.
func (cmd *Command) FlagFor(arg string) (_ Flag, hasValue bool) {
	if !isFlag(arg) {
		return nil, false
	}
	name, hasValue := splitFlag(arg)
	for _, f := range cmd.AllFlags() {
		if f.Name() == name {
			return f, hasValue
		}
	}
	return nil, false
}

func (cmd *Command) unknownFlag(arg string) error {
	var names []string
	for _, f := range cmd.AllFlags() {
		names = append(names, f.Name())
	}
	name, _ := splitFlag(arg)
	spelt, _, _ := strings.Cut(arg, "=")
	return fmt.Errorf("%s has no flag %.80s%s", cmd.Name, spelt, suggest.DidYouMean("--%s", name, slices.Values(names)))
}

func (cmd *Command) strayArgument(arg string) error {
	if names := NamesOf(cmd.Subcommands); len(names) > 0 {
		hint := cmp.Or(suggest.DidYouMean("%s", arg, slices.Values(names)),
			"; its commands are "+strings.Join(names, ", "))
		return fmt.Errorf("%s has no command %.80q%s", cmd.Name, arg, hint)
	}
	if cmd.MaxArgs == 0 {
		return fmt.Errorf(
			"%s takes only flags, and %.80q belongs to none; put its flag before it, or quote a value that has spaces",
			cmd.Name, arg)
	}
	return fmt.Errorf("%.80q is one argument too many: %s takes %s", arg, cmd.Name, cmd.Synopsis)
}

// Find returns the command of a name, or nil.
func Find(commands []*Command, name string) *Command {
	if i := slices.Index(NamesOf(commands), name); i >= 0 {
		return commands[i]
	}
	return nil
}

// NamesOf returns the names of commands, in their order.
func NamesOf(commands []*Command) (names []string) {
	for _, cmd := range commands {
		names = append(names, cmd.Name)
	}
	return names
}
