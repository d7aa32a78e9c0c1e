// Package cmdline parses the store command's command line, on top of package cli.
//
// It takes flags after arguments too, and refuses a repeated flag or a stray argument. Commands and flags are
// descriptions that hold no state: every value is checked before the command runs, and is then kept in its Call.
package cmdline

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

// A Command is what follows "store" on a command line.
type Command struct {
	Name     string
	Summary  string // for the list of commands
	Synopsis string // the flags that it needs and the arguments that it takes
	Details  string
	JSON     string // the fields that it prints as JSON, if any
	Examples []string

	Flags       []Flag // besides --dir and --json
	MaxArgs     int    // how many arguments it takes that are not flags
	Subcommands []*Command

	Run func(*Call) error
}

// AllFlags returns the command's own flags, and those that every command takes.
func (cmd *Command) AllFlags() []Flag {
	return slices.Concat([]Flag{DirFlag}, cmd.Flags, []Flag{JSONFlag})
}

// description returns the part of the help between the usage line and the flags.
func (cmd *Command) description() string {
	sections := []string{cmd.Details}
	if cmd.JSON != "" {
		sections = append(sections, section("JSON output", strings.Split(cmd.JSON, "\n")))
	}
	sections = append(sections, section("Examples", cmd.Examples))
	return strings.Join(sections, "\n\n")
}

// section returns a heading with its lines indented below it.
func section(heading string, lines []string) string {
	text := heading + ":\n  " + strings.Join(lines, "\n  ")
	return strings.ReplaceAll(text, "\n  \n", "\n\n") // an empty line stays empty
}

// build returns the command as package cli wants it. parent is the words before its name.
func (cmd *Command) build(con *output.Console, parent string) *cli.Command {
	path := parent + " " + cmd.Name
	built := &cli.Command{
		Name:            cmd.Name,
		Usage:           cmd.Summary,
		UsageText:       strings.TrimSpace(path + " [FLAGS] " + cmd.Synopsis),
		Description:     cmd.description(),
		HideHelpCommand: true, // or a file could not be called "help"
		OnUsageError:    func(_ *cli.Context, err error, _ bool) error { return exit.Usagef(path, "%v", err) },
		Action: func(parsed *cli.Context) error {
			c := &Call{
				Console: con, Ctx: parsed.Context, path: path, Args: parsed.Args().Slice(),
				values: map[string]any{},
			}
			for _, f := range cmd.AllFlags() {
				if err := f.load(c, parsed); err != nil {
					return err
				}
			}
			con.JSON = JSONFlag.On(c)
			return cmd.Run(c)
		},
	}
	for _, f := range cmd.AllFlags() {
		built.Flags = append(built.Flags, f.build())
	}
	for _, sub := range cmd.Subcommands {
		built.Subcommands = append(built.Subcommands, sub.build(con, path))
	}
	return built
}

// A Call is one run of a command.
type Call struct {
	*output.Console
	Ctx    context.Context // ends on Ctrl-C, SIGTERM or SIGHUP
	path   string          // "store read"
	Args   []string
	values map[string]any // of the flags that were given, each checked on its own
}

func (c *Call) value(name string) (_ any, given bool) {
	value, given := c.values[name]
	return value, given
}

// Has reports whether a flag was given.
func (c *Call) Has(f Flag) bool {
	_, given := c.values[f.Name()]
	return given
}

// Require refuses a call that lacks one of the flags.
func (c *Call) Require(flags ...Flag) error {
	for _, f := range flags {
		if !c.Has(f) {
			return c.Usagef("--%s is missing", f.Name())
		}
	}
	return nil
}

// Exclude refuses a call that has the flag f and one of the others too. why completes the sentence
// "--f ...".
func (c *Call) Exclude(f Flag, why string, others ...Flag) error {
	for _, other := range others {
		if c.Has(f) && c.Has(other) {
			return c.Usagef("--%s %s, so it cannot go with --%s; leave one of them out", f.Name(), why, other.Name())
		}
	}
	return nil
}

// Usagef returns the error for a command line that makes no sense.
func (c *Call) Usagef(format string, args ...any) error { return exit.Usagef(c.path, format, args...) }

// A Program is the whole of the store command.
type Program struct {
	Summary, Details, Version string
	Commands                  []*Command
}

// Run runs the command that args name, or prints the help or the version.
func (p Program) Run(ctx context.Context, con *output.Console, args []string) error {
	args, err := arrange(p.Commands, args)
	if err != nil {
		return err
	}
	app := &cli.App{
		Name:            "store",
		HelpName:        "store",
		Usage:           p.Summary,
		UsageText:       "store COMMAND [FLAGS] [ARGUMENTS]",
		Description:     p.Details,
		Version:         p.Version,
		HideHelpCommand: true, // arrange turns "help" into --help
		Writer:          con.Out,
		ErrWriter:       io.Discard,
		ExitErrHandler:  func(*cli.Context, error) {}, // the caller reports errors
	}
	for _, c := range p.Commands {
		app.Commands = append(app.Commands, c.build(con, "store"))
	}
	return app.RunContext(ctx, append([]string{"store"}, args...))
}
