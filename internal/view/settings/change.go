package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/suggest"
	"github.com/braidlog/braid/internal/limits"
)

const brokerPrefix = "log."

// A Change is a checked request to set or reset some settings.
type Change struct {
	topic       string
	assignments [count]assignment
}

type assignment struct {
	given bool
	reset bool
	value Value
	name  string // as the user spelt it
	unit  Value
}

// Parse checks values by name, for a topic or, if that is empty, for the store. An empty value
// resets its setting. Where one setting is given in two units, the finer wins, as in Kafka. A setting of the
// whole store is refused for a topic, unless a topic has it in Kafka.
func Parse(topic string, values map[string]string) (*Change, error) {
	if topic != "" {
		if err := limits.Name("topic", topic); err != nil {
			return nil, err
		}
	}
	c := &Change{topic: topic}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := c.assign(name, strings.TrimSpace(values[name])); err != nil {
			return nil, err
		}
	}
	if least, most := c.assignments[MinCompactionLagMs], c.assignments[MaxCompactionLagMs]; most.given && !most.reset && least.value > most.value {
		return nil, errs.Invalidf("%s is greater than %s", least.name, most.name)
	}
	return c, nil
}

func unknown(name string) error {
	if OnlyKafkaHas(name) { // The nearest name would be a wrong hint.
		return errs.Invalidf("there is no setting %.80q: Kafka has it, and Braid does not", name)
	}
	return errs.Invalidf("there is no setting %.80q%s", name, suggest.DidYouMean("%s", name, slices.Values(allNames())))
}

func (c *Change) assign(name, text string) error {
	target, known := resolve(name)
	if !known {
		return unknown(name)
	}
	if c.topic != "" && definitions[target.id].sharing == storeOnly {
		return errs.Invalidf(
			"%s is a setting of the whole store, so topic %q cannot have it; give it without a topic", name,
			c.topic)
	}
	a := assignment{given: true, reset: text == "", name: name, unit: target.unit}
	if !a.reset {
		var err error
		if a.value, err = target.id.parse(text, target.unit); err != nil {
			return errs.Invalidf("%s cannot be %.80q: %w", name, text, err)
		}
	}
	switch earlier := &c.assignments[target.id]; {
	case !earlier.given || a.unit < earlier.unit:
		*earlier = a
	case a.unit == earlier.unit && (a.value != earlier.value || a.reset != earlier.reset):
		return errs.Invalidf("%s and %s are one setting, and are given different values", earlier.name, name)
	}
	return nil
}

func resolve(name string) (alias, bool) {
	name = strings.TrimPrefix(strings.ToLower(name), brokerPrefix)
	if id, ok := byName(name); ok {
		return alias{id, 1}, true
	}
	a, ok := aliases[name]
	return a, ok
}

func allNames() (names []string) {
	for _, d := range definitions {
		bare := strings.TrimPrefix(d.name, brokerPrefix)
		names = append(names, d.name, bare, brokerPrefix+bare)
	}
	for _, name := range slices.Sorted(maps.Keys(aliases)) {
		names = append(names, brokerPrefix+name)
	}
	return names
}

// ResetAll returns the change that takes away all of a topic's own settings.
func ResetAll(topic string) *Change {
	c := &Change{topic: topic}
	for id := range count {
		c.assignments[id] = assignment{given: !id.StoreWide(), reset: true}
	}
	return c
}

// Widened returns the names that were given for a topic but apply to the whole store.
func (c *Change) Widened() (names []string) {
	for id, a := range c.assignments {
		if a.given && c.topic != "" && ID(id).StoreWide() {
			names = append(names, a.name)
		}
	}
	return names
}

// Records returns the change as a batch, which is empty if nothing was given.
func (c *Change) Records() (records []commitlog.Record) {
	for id, a := range c.assignments {
		if !a.given {
			continue
		}
		topic, h := c.topic, commitlog.Header{Key: ID(id).String()}
		if ID(id).StoreWide() {
			topic = ""
		}
		if !a.reset {
			h.Value = []byte(ID(id).Format(a.value))
		}
		records = append(records, commitlog.Record{
			Kind: commitlog.KindSettings, Queue: commitlog.JoinName(topic, ""), Headers: []commitlog.Header{h},
		})
	}
	return records
}
