package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/internal/limits"
)

// The flags that several commands share. A word in backquotes names the value in the help.
var (
	dirFlag   = valueFlag[string]{"dir", "the store's directory `DIR`; without it, BRAID_DIR", parsePath}
	jsonFlag  = switchFlag{"json", "print JSON Lines in place of a table"}
	topicFlag = valueFlag[string]{"topic", "only the topic `T`", parseName("topic")}
	queueFlag = valueFlag[string]{"queue", "only the queue `Q`", parseName("queue")}
	groupFlag = valueFlag[string]{"group", "only the group `G`", parseName("group")}
	sinceFlag = valueFlag[time.Time]{"since", "only messages whose time is `TIME` or later", parseTime}
	untilFlag = valueFlag[time.Time]{"until", "only messages whose time is before `TIME`", parseTime}
	tagFlag   = valueFlag[string]{"tag", "only messages with the tag `X`; an empty one stands for none", parseText}
	limitFlag = valueFlag[int]{"limit", "stop after `N` messages in all", parseCount}
)

// timeHelp is for the details of a command that takes a time.
const timeHelp = `TIME is 2026-08-01T12:00:00Z, "2026-08-01 12:00", 2026-08-01, Unix seconds or milliseconds, or
how long ago: 15m, 2h, 7d. Without a zone it is local time.`

// A flag describes an option, and holds no state: its value is in the call.
type flag interface {
	name() string
	takesValue() bool
	build() cli.Flag
	// load checks the flag's value, if it was given, and keeps it in the call.
	load(*call, *cli.Context) error
}

// A switchFlag is on or off.
type switchFlag struct {
	long, usage string
}

// on reports whether a call has the switch on.
func (f switchFlag) on(c *call) bool { return c.has(f) }

func (f switchFlag) name() string     { return f.long }
func (f switchFlag) takesValue() bool { return false }

func (f switchFlag) build() cli.Flag {
	return &cli.BoolFlag{Name: f.long, Usage: f.usage, DisableDefaultText: true}
}

func (f switchFlag) load(c *call, parsed *cli.Context) error {
	if parsed.Bool(f.long) {
		c.values[f.long] = true
	}
	return nil
}

// A valueFlag has a value of type T.
type valueFlag[T any] struct {
	long, usage string
	parse       func(string) (T, error)
}

// of returns the flag's value in a call, or the zero value if it was not given.
func (f valueFlag[T]) of(c *call) T {
	value, _ := c.values[f.long].(T)
	return value
}

// or returns the flag's value in a call, or fallback if it was not given.
func (f valueFlag[T]) or(c *call, fallback T) T {
	if c.has(f) {
		return f.of(c)
	}
	return fallback
}

// described returns the same flag with other words for one command's help.
func (f valueFlag[T]) described(usage string) valueFlag[T] {
	f.usage = usage
	return f
}

func (f valueFlag[T]) name() string     { return f.long }
func (f valueFlag[T]) takesValue() bool { return true }
func (f valueFlag[T]) build() cli.Flag  { return &cli.StringFlag{Name: f.long, Usage: f.usage} }

func (f valueFlag[T]) load(c *call, parsed *cli.Context) error {
	if !parsed.IsSet(f.long) {
		return nil
	}
	text := parsed.String(f.long)
	value, err := f.parse(text)
	if err != nil {
		return c.usagef("--%s %.80q: %s", f.long, text, describe(err))
	}
	c.values[f.long] = value
	return nil
}

func parseText(text string) (string, error) { return text, nil }

func parsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the path is empty")
	}
	return text, nil
}

// parseName refuses an empty name too, so an unset shell variable never widens a command to all
// topics.
func parseName(kind string) func(string) (string, error) {
	return func(text string) (string, error) { return text, limits.Name(kind, text) }
}

func parseKey(text string) ([]byte, error) { return []byte(text), limits.Key([]byte(text)) }

func parseTime(text string) (time.Time, error) { return timetext.ParseRelative(text, time.Now()) }

var errNotCount = errors.New("it must be a whole number, 0 or more")

// parseCount and parseOffset read decimal digits alone. Package cli would take 010 for 8.
func parseCount(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, strconv.IntSize-1)
	if err != nil {
		return 0, errNotCount
	}
	return int(n), nil
}

func parseOffset(text string) (braid.Offset, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, errNotCount
	}
	return braid.Offset(n), nil
}
