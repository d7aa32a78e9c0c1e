package cmdline

import (
	"errors"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/braidlog/braid/cmd/store/internal/exit"
)

// The flags that every command takes.
var (
	DirFlag  = Value("dir", "the store's directory `DIR`; without it, BRAID_DIR", ParsePath)
	JSONFlag = Switch("json", "print JSON Lines in place of a table")
)

// Values are the flags that a command line has given. A *Call is one, and so is any type that embeds that.
type Values interface {
	value(name string) (_ any, given bool)
}

// A Flag describes an option, and holds no state: its value is in the call.
type Flag interface {
	Name() string
	TakesValue() bool
	build() cli.Flag
	// load checks the flag's value, if it was given, and keeps it in the call.
	load(*Call, *cli.Context) error
}

// A SwitchFlag is on or off.
type SwitchFlag struct {
	long, usage string
}

// Switch returns the flag --name, which takes no value.
func Switch(name, usage string) SwitchFlag { return SwitchFlag{name, usage} }

// On reports whether a call has the switch on.
func (f SwitchFlag) On(v Values) bool {
	_, given := v.value(f.long)
	return given
}

// Name returns the name without its dashes.
func (f SwitchFlag) Name() string { return f.long }

// TakesValue reports whether a value follows the flag.
func (f SwitchFlag) TakesValue() bool { return false }

func (f SwitchFlag) build() cli.Flag {
	return &cli.BoolFlag{Name: f.long, Usage: f.usage, DisableDefaultText: true}
}

func (f SwitchFlag) load(c *Call, parsed *cli.Context) error {
	if parsed.Bool(f.long) {
		c.values[f.long] = true
	}
	return nil
}

// A ValueFlag has a value of type T.
type ValueFlag[T any] struct {
	long, usage string
	parse       func(string) (T, error)
}

// Value returns the flag --name, whose value parse checks before the command runs. A word of usage that is in
// backquotes names the value in the help.
func Value[T any](name, usage string, parse func(string) (T, error)) ValueFlag[T] {
	return ValueFlag[T]{name, usage, parse}
}

// Of returns the flag's value in a call, or the zero value if it was not given.
func (f ValueFlag[T]) Of(v Values) T {
	var zero T
	return f.Or(v, zero)
}

// Or returns the flag's value in a call, or fallback if it was not given.
func (f ValueFlag[T]) Or(v Values, fallback T) T {
	if value, given := v.value(f.long); given {
		return value.(T)
	}
	return fallback
}

// Described returns the same flag with other words for one command's help.
func (f ValueFlag[T]) Described(usage string) ValueFlag[T] {
	f.usage = usage
	return f
}

// Name returns the name without its dashes.
func (f ValueFlag[T]) Name() string { return f.long }

// TakesValue reports whether a value follows the flag.
func (f ValueFlag[T]) TakesValue() bool { return true }
func (f ValueFlag[T]) build() cli.Flag  { return &cli.StringFlag{Name: f.long, Usage: f.usage} }

func (f ValueFlag[T]) load(c *Call, parsed *cli.Context) error {
	if !parsed.IsSet(f.long) {
		return nil
	}
	text := parsed.String(f.long)
	value, err := f.parse(text)
	if err != nil {
		return c.Usagef("--%s %.80q: %s", f.long, text, exit.Describe(err))
	}
	c.values[f.long] = value
	return nil
}

// ParseText takes any text.
func ParseText(text string) (string, error) { return text, nil }

// ParsePath takes any text but an empty one.
func ParsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the path is empty")
	}
	return text, nil
}

// ErrNotCount refuses a value that is not a count.
var ErrNotCount = errors.New("it must be a whole number, 0 or more")

// ParseCount reads decimal digits alone. Package cli would take 010 for 8.
func ParseCount(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, strconv.IntSize-1)
	if err != nil {
		return 0, ErrNotCount
	}
	return int(n), nil
}
