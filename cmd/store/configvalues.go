package main

import (
	"fmt"
	"maps"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/properties"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/settings"
)

// givenSettings returns the file's settings, with those of the arguments over them.
func givenSettings(c *call) (assignments, error) {
	values, overrides := assignments{}, assignments{}
	for _, arg := range c.args {
		name, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, c.usagef("%.80q is not NAME=VALUE; put no spaces around the =, and a file after --file", arg)
		}
		if err := overrides.add(topicFlag.of(c), name, value); err != nil {
			return nil, c.usagef("%v", err)
		}
	}
	if c.has(fileFlag) {
		if err := c.withInput(fileFlag.of(c), func(in input) error { return values.addFile(c, in) }); err != nil {
			return nil, err
		}
	}
	for override := range overrides {
		maps.DeleteFunc(values, func(name, _ string) bool { return settingNamed(name) == settingNamed(override) })
	}
	maps.Copy(values, overrides)
	return values, nil
}

// settingNamed returns the setting that a name stands for: retention.ms for log.retention.hours.
func settingNamed(name string) string {
	reset, err := settings.Parse("", assignments{name: ""})
	if err != nil {
		return name
	}
	return reset.Records()[0].Headers[0].Key
}

// assignments are the values of settings by name.
type assignments map[string]string

// add checks one assignment for a topic or the store, so that an error can say where it was made.
func (a assignments) add(topic, name, value string) error {
	name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
	if _, err := settings.Parse(topic, assignments{name: value}); err != nil {
		return err
	}
	if earlier, ok := a[name]; ok && !strings.EqualFold(earlier, value) {
		return errs.Invalidf("%s is given twice, as %q and as %q; keep one", name, earlier, value)
	}
	a[name] = value
	return nil
}

func (a assignments) addFile(c *call, in input) error {
	all, err := properties.Read(newFeed(c.ctx, in, nil))
	if err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	if len(all) == 0 {
		c.warnf("%s holds no settings", in.name)
	}
	for _, p := range all {
		if err := a.add(topicFlag.of(c), p.Name, p.Value); err != nil {
			return fmt.Errorf("%s: line %d: %w", in.name, p.Line, err)
		}
	}
	return nil
}
