// Package settings defines the store's settings, under Kafka's names, and is the view that holds
// their values.
//
// A change is a record in the log, and the view changes only by applying such records. A topic's own value
// overrides the store's, which overrides the built-in default. All values are kept in memory, because every append
// consults them.
package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/braidlog/braid/internal/base/suggest"
)

// An ID is one setting. The numbers are not stored: the log and the view hold names.
type ID int

// The settings, in the order that they are listed.
const (
	SegmentBytes ID = iota
	SegmentMs
	StoreMaxBytes
	StoreFullPolicy
	CleanerBackoffMs
	CleanerBufferBytes
	CleanerBytesPerSecond
	IndexIntervalBytes
	MessageTimestampType
	CompressionType
	CleanupPolicy
	RetentionMs
	RetentionBytes
	QueueIdleMs
	MinCleanableDirtyRatio
	MinCompactionLagMs
	MaxCompactionLagMs
	DeleteRetentionMs
	DedupeWindowMs
	EraseOnDelete
	count
)

// A Value is a setting's number, the index of its word, or its fraction in billionths.
type Value int64

// The values of MessageTimestampType.
const (
	CreateTime Value = iota
	LogAppendTime
)

// The values of CompressionType.
const (
	Uncompressed Value = iota
	Zstd
)

// The values of CleanupPolicy.
const (
	Delete Value = iota
	Compact
	CompactDelete
)

// The values of StoreFullPolicy.
const (
	Refuse Value = iota
	DropOldest
)

// True is the value of a setting that is switched on.
const True Value = 1

// Unlimited is the value of a bound that is not set.
const Unlimited Value = -1

const billion = 1e9

// Fraction reads the value as a number from 0 to 1.
func (v Value) Fraction() float64 { return float64(v) / billion }

// Duration reads the value as milliseconds. Any beyond 292 years are that long.
func (v Value) Duration() time.Duration {
	return time.Duration(min(v, math.MaxInt64/Value(time.Millisecond))) * time.Millisecond
}

// A sharing says whether topics share a setting's value. The log and the cleaner are shared, so only a perTopic
// setting has a value for each topic.
type sharing int

const (
	perTopic sharing = iota
	// sharedLog is for the settings that a topic has in Kafka. Given for a topic, they apply to the whole store.
	sharedLog
	// storeOnly settings are refused for a topic.
	storeOnly
)

type definition struct {
	name      string
	sharing   sharing
	builtIn   Value
	low, high Value    // of a number
	words     []string // of a choice
	unlimited bool     // the number may be Unlimited as well
	fraction  bool
	double    bool             // Kafka has the number in floating point, and its largest value for no limit
	synonyms  map[string]Value // Kafka's other words for a choice
}

const (
	minuteMs = Value(time.Minute / time.Millisecond)
	hourMs   = 60 * minuteMs
	dayMs    = 24 * hourMs
)

// kafkaUncompressed are the words by which a broker compresses nothing itself.
var kafkaUncompressed = map[string]Value{"producer": Uncompressed, "uncompressed": Uncompressed}

var definitions = [count]definition{
	SegmentBytes:          {name: "segment.bytes", sharing: sharedLog, builtIn: 128 << 20, low: 1 << 20, high: 4 << 30},
	SegmentMs:             {name: "segment.ms", sharing: sharedLog, builtIn: 7 * dayMs, low: 1, high: math.MaxInt64},
	StoreMaxBytes:         {name: "store.max.bytes", sharing: storeOnly, builtIn: Unlimited, low: 1 << 20, high: math.MaxInt64, unlimited: true},
	StoreFullPolicy:       {name: "store.full.policy", sharing: storeOnly, words: []string{"refuse", "drop.oldest"}},
	CleanerBackoffMs:      {name: "log.cleaner.backoff.ms", sharing: storeOnly, builtIn: 15_000, high: math.MaxInt64},
	CleanerBufferBytes:    {name: "log.cleaner.dedupe.buffer.size", sharing: storeOnly, builtIn: 128 << 20, low: 1024, high: math.MaxInt64},
	CleanerBytesPerSecond: {name: "log.cleaner.io.max.bytes.per.second", sharing: storeOnly, builtIn: 128 << 20, low: 1024, high: math.MaxInt64, unlimited: true, double: true},

	IndexIntervalBytes:     {name: "index.interval.bytes", builtIn: 4096, high: math.MaxInt32},
	MessageTimestampType:   {name: "message.timestamp.type", words: []string{"CreateTime", "LogAppendTime"}},
	CompressionType:        {name: "compression.type", words: []string{"none", "zstd"}, synonyms: kafkaUncompressed},
	CleanupPolicy:          {name: "cleanup.policy", words: []string{"delete", "compact", "compact,delete"}},
	RetentionMs:            {name: "retention.ms", builtIn: Unlimited, high: math.MaxInt64, unlimited: true},
	RetentionBytes:         {name: "retention.bytes", builtIn: Unlimited, high: math.MaxInt64, unlimited: true},
	QueueIdleMs:            {name: "queue.idle.ms", builtIn: Unlimited, low: 1, high: math.MaxInt64, unlimited: true},
	MinCleanableDirtyRatio: {name: "min.cleanable.dirty.ratio", builtIn: billion / 2, fraction: true},
	MinCompactionLagMs:     {name: "min.compaction.lag.ms", high: math.MaxInt64},
	MaxCompactionLagMs:     {name: "max.compaction.lag.ms", builtIn: math.MaxInt64, low: 1, high: math.MaxInt64},
	DeleteRetentionMs:      {name: "delete.retention.ms", builtIn: dayMs, high: math.MaxInt64},
	DedupeWindowMs:         {name: "dedupe.window.ms", builtIn: dayMs, high: math.MaxInt64},
	EraseOnDelete:          {name: "erase.on.delete", words: []string{"false", "true"}},
}

// An alias is a name that Kafka's broker has for a setting, less its "log." prefix.
type alias struct {
	id   ID
	unit Value
}

var aliases = map[string]alias{
	"roll.ms":                       {SegmentMs, 1},
	"roll.hours":                    {SegmentMs, hourMs},
	"retention.minutes":             {RetentionMs, minuteMs},
	"retention.hours":               {RetentionMs, hourMs},
	"cleaner.min.cleanable.ratio":   {MinCleanableDirtyRatio, 1},
	"cleaner.min.compaction.lag.ms": {MinCompactionLagMs, 1},
	"cleaner.max.compaction.lag.ms": {MaxCompactionLagMs, 1},
	"cleaner.delete.retention.ms":   {DeleteRetentionMs, 1},
}

func (id ID) String() string { return definitions[id].name }

// StoreWide reports whether the setting has one value for all topics.
func (id ID) StoreWide() bool { return definitions[id].sharing != perTopic }

// Format spells a value of the setting.
func (id ID) Format(v Value) string {
	if words := definitions[id].words; words != nil {
		return words[v]
	}
	if definitions[id].fraction {
		return strconv.FormatFloat(v.Fraction(), 'f', -1, 64)
	}
	return strconv.FormatInt(int64(v), 10)
}

func byName(name string) (ID, bool) {
	i := slices.IndexFunc(definitions[:], func(d definition) bool { return d.name == name || d.name == brokerPrefix+name })
	return ID(i), i >= 0
}

// parse reads a value that is given in some multiple of the setting's own unit.
func (id ID) parse(text string, unit Value) (Value, error) {
	d := &definitions[id]
	switch {
	case d.words != nil:
		return d.parseWord(text)
	case d.fraction:
		f, err := strconv.ParseFloat(text, 64)
		if err != nil || !(f >= 0 && f <= 1) {
			return 0, errors.New("it must be a number from 0 to 1, such as 0.5")
		}
		return Value(math.Round(f * billion)), nil
	}
	low, high := (d.low+unit-1)/unit, d.high/unit
	n, err := d.parseNumber(text)
	switch {
	case err == nil && d.unlimited && Value(n) == Unlimited:
		return Unlimited, nil
	case err == nil && Value(n) >= low && Value(n) <= high:
		return Value(n) * unit, nil
	case d.unlimited:
		return 0, fmt.Errorf("it must be a whole number from %d to %d, or -1 for no limit", low, high)
	}
	return 0, fmt.Errorf("it must be a whole number from %d to %d", low, high)
}

func (d *definition) parseNumber(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err == nil || !d.double {
		return n, err
	}
	switch f, floatErr := strconv.ParseFloat(text, 64); {
	case floatErr != nil || !(f >= 0):
		return 0, err
	case f >= math.MaxInt64:
		return int64(Unlimited), nil
	default:
		return int64(f), nil
	}
}

// parseWord takes a word in any case, and a list of them in any order.
func (d *definition) parseWord(text string) (Value, error) {
	items := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return strings.ContainsRune(", []", r) })
	slices.Sort(items)
	list := strings.Join(slices.Compact(items), ",")
	if i := slices.IndexFunc(d.words, func(word string) bool { return strings.EqualFold(word, list) }); i >= 0 {
		return Value(i), nil
	}
	if value, ok := d.synonyms[list]; ok {
		return value, nil
	}
	hint := suggest.DidYouMean("%s", text, slices.Values(d.words))
	return 0, fmt.Errorf("it must be %s%s", strings.Join(d.words, " or "), hint)
}
