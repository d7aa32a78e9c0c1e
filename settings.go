package braid

import (
	"context"

	"github.com/braidlog/braid/internal/view/settings"
)

// A SettingSource says where a setting's value comes from.
type SettingSource string

// The sources, each overriding those before it.
const (
	SourceDefault SettingSource = "default" // built in
	SourceStore   SettingSource = "store"   // set for the whole store
	SourceTopic   SettingSource = "topic"   // set for this topic
)

var sources = [...]SettingSource{
	settings.BuiltIn: SourceDefault,
	settings.Store:   SourceStore,
	settings.Topic:   SourceTopic,
}

// A Setting is a value in force.
type Setting struct {
	Name, Value string
	Source      SettingSource
}

// Configure changes settings, all together or not at all, for a topic or, if that is empty, for the
// store and as defaults for every topic. docs/settings.md lists the names and values, which are
// Kafka's where it has the setting. An empty value resets its setting. Settings are records in the log, so they last.
//
// For a topic, the store.* and log.cleaner.* settings of the whole store fail with [ErrInvalid]. All topics share one
// log, so segment.bytes and segment.ms apply to the whole store even if they are given for a topic.
func (s *Store) Configure(ctx context.Context, topic string, values map[string]string) error {
	change, err := settings.Parse(topic, values)
	if err != nil {
		return err
	}
	return s.engine().Configure(ctx, change)
}

// Settings returns every setting in force for a topic or, if that is empty, for the store.
func (s *Store) Settings(ctx context.Context, topic string) ([]Setting, error) {
	if _, err := topicOrAll(topic); err != nil {
		return nil, err
	}
	all, err := s.engine().Settings(ctx, topic)
	if err != nil {
		return nil, err
	}
	list := make([]Setting, len(all))
	for i, setting := range all {
		list[i] = Setting{
			Name:   setting.ID.String(),
			Value:  setting.ID.Format(setting.Value),
			Source: sources[setting.Source],
		}
	}
	return list, nil
}
