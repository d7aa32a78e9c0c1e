package commands

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/input"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/properties"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/view/settings"
)

var fileFlag = cmdline.Value("file", "take settings from the properties file `F`; - is standard input",
	cmdline.ParsePath)

var configCommand = &cmdline.Command{
	Name:     "config",
	Summary:  "Show or change settings",
	Synopsis: "[NAME=VALUE ...]",
	Details: `With nothing to set, it shows the settings in force and opens the store read-only. Otherwise it sets
all of the values or none, makes the store if there is none, and shows the result. NAME= resets a
setting. docs/settings.md lists the names, which are Kafka's where Kafka has the setting.

Without --topic, the settings are the store's, and the defaults of every topic. With --topic, a
setting of the whole store such as store.max.bytes is refused, except that segment.bytes and
segment.ms are applied to the whole store, with a warning.

--file reads a Java properties file, in which # or ; starts a comment, even after a value. An
argument overrides the file. The file may be a broker's whole server.properties: the names that only
Kafka has, and a compression.type of gzip, snappy or lz4, are skipped with a warning.

The command removes no message, but warns of messages that are past their retention. The next
command that writes removes them, and a running application does so within two seconds.

Setting needs the writer's lock, or the admin socket of the application that holds the lock.`,
	JSON: `{"name","value","source"} for each setting, with "topic" if one was named.`,
	Examples: []string{
		`store config --dir data`,
		`store config --dir data segment.bytes=1048576`,
		`store config --dir data --topic audit --file audit.properties`,
	},
	Flags:   []cmdline.Flag{topicFlag.Described("the settings of the topic `T`"), fileFlag},
	MaxArgs: math.MaxInt,
	Run:     action(runConfig),
}

type settingRow struct {
	Topic  string              `json:"topic,omitempty"`
	Name   string              `json:"name"`
	Value  string              `json:"value"`
	Source braid.SettingSource `json:"source"`
}

var settingLayout = output.Layout[settingRow]{
	Header: []string{"NAME", "VALUE", "SOURCE"},
	Cells:  func(r settingRow) []string { return []string{r.Name, r.Value, string(r.Source)} },
}

func runConfig(c *call) error {
	topic := topicFlag.Of(c)
	if len(c.Args) == 0 && !c.Has(fileFlag) {
		return c.reading(func(s *braid.Store) error {
			all, err := s.Settings(c.Ctx, topic)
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
	return c.reach(c.creatingWithoutExpiry, func(t target) error {
		noteNearTopic(c, t)
		all, err := perform(c, t, ops.Configure{Topic: topic, Values: values})
		if err != nil {
			return err
		}
		if t.application != nil { // its store has warned its own logger
			for _, name := range change.Widened() {
				c.Warnf("this setting has one value for all topics, so it applies to the whole store; setting: %s",
					name)
			}
		}
		if t.store != nil {
			warnOfOverdue(c, t.store)
		}
		return showSettings(c, all)
	})
}

// warnOfOverdue says how many messages the next write will remove. The settings have been stored, so it ignores errors.
func warnOfOverdue(c *call, s *braid.Store) {
	overdue, _ := engine.Of(s).Overdue(c.Ctx)
	for _, topic := range slices.Sorted(maps.Keys(overdue)) {
		c.Warnf("topic %q has %s past its retention, which the next command that writes will remove",
			topic, output.Counted(overdue[topic], "message"))
	}
}

// noteNearTopic mentions a --topic that looks like a misspelling of another. It says nothing of other
// unknown topics, since settings may come before messages, and ignores errors.
func noteNearTopic(c *call, t target) {
	topic := topicFlag.Of(c)
	if topic == "" {
		return
	}
	warning, err := perform(c, t, ops.CheckExists{Subject: ops.Subject{Topic: topic}})
	hint, unknown := strings.CutPrefix(warning, fmt.Sprintf("there is no topic %q", topic))
	if err == nil && unknown && hint != "" {
		c.Notef("Topic %q has no messages yet%s", topic, hint)
	}
}

func showSettings(c *call, all []braid.Setting) error {
	var rows []settingRow
	for _, setting := range all {
		rows = append(rows, settingRow{topicFlag.Of(c), setting.Name, setting.Value, setting.Source})
	}
	return output.PrintAll(c.Console, settingLayout, rows...)
}

// givenSettings returns the file's settings, with those of the arguments over them.
func givenSettings(c *call) (assignments, error) {
	values, overrides := assignments{}, assignments{}
	for _, arg := range c.Args {
		name, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, c.Usagef("%.80q is not NAME=VALUE; put no spaces around the =, and a file after --file", arg)
		}
		if err := overrides.add(topicFlag.Of(c), name, value); err != nil {
			return nil, c.Usagef("%v", err)
		}
	}
	if c.Has(fileFlag) {
		if err := input.With(c.Ctx, c.Console, fileFlag.Of(c), func(in input.Source) error { return values.addFile(c, in) }); err != nil {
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
	name = strings.ToLower(strings.TrimSpace(name))
	value = strings.TrimSpace(value)
	if _, err := settings.Parse(topic, assignments{name: value}); err != nil {
		return err
	}
	if earlier, ok := a[name]; ok && !strings.EqualFold(earlier, value) {
		return errs.Invalidf("%s is given twice, as %q and as %q; keep one", name, earlier, value)
	}
	a[name] = value
	return nil
}

func (a assignments) addFile(c *call, in input.Source) error {
	all, err := properties.Read(input.NewFeed(c.Ctx, in, nil))
	if err != nil {
		return fmt.Errorf("%s: %w", in.Name, err)
	}
	if len(all) == 0 {
		c.Warnf("%s holds no settings", in.Name)
	}
	var skipped []string
	for _, p := range all {
		switch {
		case settings.OnlyKafkaHas(p.Name): // Its value may be a password.
			skipped = append(skipped, p.Name)
		case settings.OnlyKafkaTakes(p.Name, p.Value):
			skipped = append(skipped, p.Name+"="+p.Value)
		default:
			if err := a.add(topicFlag.Of(c), p.Name, p.Value); err != nil {
				return fmt.Errorf("%s: line %d: %w", in.Name, p.Line, err)
			}
		}
	}
	if len(skipped) > 0 {
		c.Warnf("%s: skipped %s that only Kafka has: %s",
			in.Name, output.Counted(len(skipped), "setting"), strings.Join(skipped, ", "))
	}
	return nil
}
