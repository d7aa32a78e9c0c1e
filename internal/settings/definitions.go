// Package settings defines the store's settings, under Kafka's names, and is the view that holds
// their values. A change is a record in the log.
package settings

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An ID is one setting. The numbers are not stored: the log and the view hold names.
type ID int

// The settings, in the order that they are listed.
const (
	SegmentBytes ID = iota
	SegmentMs
	IndexIntervalBytes
	MessageTimestampType
	count
)

// A Value is a setting's number, or the index of its word.
type Value int64

// The values of MessageTimestampType.
const (
	CreateTime Value = iota
	LogAppendTime
)

// Duration reads the value as milliseconds. Any beyond 292 years are that long.
func (v Value) Duration() time.Duration {
	return time.Duration(min(v, math.MaxInt64/Value(time.Millisecond))) * time.Millisecond
}

type definition struct {
	name      string
	storeWide bool // the log is shared, so a topic cannot have a value of its own
	builtIn   Value
	low, high Value    // of a number
	words     []string // of a choice
}

const (
	hourMs = Value(time.Hour / time.Millisecond)
	dayMs  = 24 * hourMs
)

var definitions = [count]definition{
	SegmentBytes:         {name: "segment.bytes", storeWide: true, builtIn: 128 << 20, low: 1 << 20, high: 4 << 30},
	SegmentMs:            {name: "segment.ms", storeWide: true, builtIn: 7 * dayMs, low: 1, high: math.MaxInt64},
	IndexIntervalBytes:   {name: "index.interval.bytes", builtIn: 4096, high: math.MaxInt32},
	MessageTimestampType: {name: "message.timestamp.type", words: []string{"CreateTime", "LogAppendTime"}},
}

// An alias is a name that Kafka's broker has for a setting, less its "log." prefix.
type alias struct {
	id   ID
	unit Value
}

var aliases = map[string]alias{
	"roll.ms":    {SegmentMs, 1},
	"roll.hours": {SegmentMs, hourMs},
}

func (id ID) String() string { return definitions[id].name }

// StoreWide reports whether the setting has one value for all topics.
func (id ID) StoreWide() bool { return definitions[id].storeWide }

// Format spells a value of the setting.
func (id ID) Format(v Value) string {
	if words := definitions[id].words; words != nil {
		return words[v]
	}
	return strconv.FormatInt(int64(v), 10)
}

func byName(name string) (ID, bool) {
	i := slices.IndexFunc(definitions[:], func(d definition) bool { return d.name == name })
	return ID(i), i >= 0
}

// parse reads a value that is given in some multiple of the setting's own unit.
func (id ID) parse(text string, unit Value) (Value, error) {
	d := &definitions[id]
	if d.words != nil {
		if i := slices.IndexFunc(d.words, func(word string) bool { return strings.EqualFold(word, text) }); i >= 0 {
			return Value(i), nil
		}
		return 0, fmt.Errorf("it must be %s%s", strings.Join(d.words, " or "), suggest(text, d.words))
	}
	low, high := (d.low+unit-1)/unit, d.high/unit
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || Value(n) < low || Value(n) > high {
		return 0, fmt.Errorf("it must be a whole number from %d to %d", low, high)
	}
	return Value(n) * unit, nil
}
