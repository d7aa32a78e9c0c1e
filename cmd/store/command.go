package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// A command is what follows "store" on a command line. Each has a file of its own, and a line in
// commands.
type command struct {
	name     string
	summary  string // for the list of commands
	synopsis string // the flags that it needs and the arguments that it takes
	details  string
	examples []string

	flags       []flag // besides --dir and --json
	maxArgs     int    // how many arguments it takes that are not flags
	subcommands []*command

	run func(*call) error
}

func (cmd *command) allFlags() []flag {
	return slices.Concat([]flag{dirFlag}, cmd.flags, []flag{jsonFlag})
}

// build returns the command as package cli wants it. parent is the words before its name.
func (cmd *command) build(con *console, parent string) *cli.Command {
	path := parent + " " + cmd.name
	built := &cli.Command{
		Name:            cmd.name,
		Usage:           cmd.summary,
		UsageText:       strings.TrimSpace(path + " [FLAGS] " + cmd.synopsis),
		Description:     cmd.details + "\n\nExamples:\n  " + strings.Join(cmd.examples, "\n  "),
		HideHelpCommand: true, // or a file could not be called "help"
		OnUsageError:    func(_ *cli.Context, err error, _ bool) error { return usageIn(path, "%v", err) },
		Action: func(parsed *cli.Context) error {
			c := &call{console: con, ctx: parsed.Context, path: path, args: parsed.Args().Slice(), values: map[string]any{}}
			for _, f := range cmd.allFlags() {
				if err := f.load(c, parsed); err != nil {
					return err
				}
			}
			return cmd.run(c)
		},
	}
	for _, f := range cmd.allFlags() {
		built.Flags = append(built.Flags, f.build())
	}
	for _, sub := range cmd.subcommands {
		built.Subcommands = append(built.Subcommands, sub.build(con, path))
	}
	return built
}

// A call is one run of a command.
type call struct {
	*console
	ctx    context.Context // ends on Ctrl-C, SIGTERM or SIGHUP
	path   string          // "store read"
	args   []string
	values map[string]any // of the flags that were given, each checked on its own
}

// has reports whether a flag was given.
func (c *call) has(f flag) bool {
	_, given := c.values[f.name()]
	return given
}

// require refuses a call that lacks one of the flags.
func (c *call) require(flags ...flag) error {
	for _, f := range flags {
		if !c.has(f) {
			return c.usagef("--%s is missing", f.name())
		}
	}
	return nil
}

// exclude refuses a call that has the flag f and one of the others too. why completes the sentence
// "--f ...".
func (c *call) exclude(f flag, why string, others ...flag) error {
	for _, other := range others {
		if c.has(f) && c.has(other) {
			return c.usagef("--%s %s, so it cannot go with --%s; leave one of them out", f.name(), why, other.name())
		}
	}
	return nil
}

// usagef returns the error for a command line that makes no sense.
func (c *call) usagef(format string, args ...any) error { return usageIn(c.path, format, args...) }
