package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/view/settings"
)

var fileFlag = valueFlag[string]{"file", "take settings from the properties file `F`; - is standard input", parsePath}

var configCommand = &command{
	name:     "config",
	summary:  "Show or change settings",
	synopsis: "[NAME=VALUE ...]",
	details: `With nothing to set, shows the settings in force and opens the store read-only. Otherwise sets
all that is given or none of it, makes the store if there is none, and shows the result.

Names and values are Kafka's, a topic's or a broker's. NAME= resets a setting. An argument overrides
the file. Without --topic, the settings are the store's, and the defaults of every topic.
With it, store.max.bytes and the like are refused, and segment.* applies to the whole store.

Setting needs the writer's lock, or the admin socket of the application that holds that.`,
	examples: []string{
		`store config --dir data`,
		`store config --dir data segment.bytes=1048576`,
		`store config --dir data --topic audit --file audit.properties`,
	},
	flags:   []flag{topicFlag.described("the settings of the topic `T`"), fileFlag},
	maxArgs: math.MaxInt,
	run:     runConfig,
}

type settingRow struct {
	Topic  string              `json:"topic,omitempty"`
	Name   string              `json:"name"`
	Value  string              `json:"value"`
	Source braid.SettingSource `json:"source"`
}

var settingLayout = layout[settingRow]{
	header: []string{"NAME", "VALUE", "SOURCE"},
	cells:  func(r settingRow) []string { return []string{r.Name, r.Value, string(r.Source)} },
}

func runConfig(c *call) error {
	topic := topicFlag.of(c)
	if len(c.args) == 0 && !c.has(fileFlag) {
		return c.reading(func(s *braid.Store) error {
			all, err := s.Settings(c.ctx, topic)
			if err != nil {
				return err
			}
			noteNearTopic(c, target{store: s})
			return showSettings(c, all)
		})
	}
	values, err := givenSettings(c)
	if err != nil {
		return err
	}
	change, err := settings.Parse(topic, values) // before the store is opened, or made
	if err != nil {
		return err
	}
	return c.reach(c.creating, func(t target) error {
		noteNearTopic(c, t)
		all, err := perform(c, t, ops.Configure{Topic: topic, Values: values})
		if err != nil {
			return err
		}
		if t.application != nil { // its store has warned its own logger
			for _, name := range change.Widened() {
				c.warnf("this setting has one value for all topics, so it applies to the whole store; setting: %s", name)
			}
		}
		return showSettings(c, all)
	})
}

// noteNearTopic mentions a --topic that looks like a misspelling of another. It says nothing of other
// unknown topics, since settings may come before messages, and ignores errors.
func noteNearTopic(c *call, t target) {
	topic := topicFlag.of(c)
	if topic == "" {
		return
	}
	warning, err := perform(c, t, ops.CheckPlace{Place: ops.Place{Topic: topic}})
	hint, unknown := strings.CutPrefix(warning, fmt.Sprintf("there is no topic %q", topic))
	if err == nil && unknown && hint != "" {
		c.notef("Topic %q has no messages yet%s", topic, hint)
	}
}

func showSettings(c *call, all []braid.Setting) error {
	var rows []settingRow
	for _, setting := range all {
		rows = append(rows, settingRow{topicFlag.of(c), setting.Name, setting.Value, setting.Source})
	}
	return printAll(c, settingLayout, rows...)
}
