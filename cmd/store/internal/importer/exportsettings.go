package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

var (
	skipSettingPresent = Reason{"setting_present", "setting", "already in the store"}
	skipSettingKept    = Reason{"setting_kept", "setting", "the store keeps its own value"}
)

// A setting is one of an export's. Its topic is empty if it is the store's.
type setting struct{ topic, name, value string }

// layoutSettings say only how messages lie on the disk, so they apply from the start. Any other waits for the end,
// since it could refuse, change or remove messages that the source holds: those from before it was set there, for one.
var layoutSettings = []string{
	settings.SegmentBytes.String(), settings.IndexIntervalBytes.String(), settings.CompressionType.String(),
}

func (s setting) parse() (*settings.Change, error) {
	return settings.Parse(s.topic, map[string]string{s.name: s.value})
}

func (x *exportReader) takeSetting(ctx context.Context, s setting) error {
	if _, err := s.parse(); err != nil || x.to.dry {
		return err
	}
	if slices.Contains(layoutSettings, s.name) {
		return x.configure(ctx, []setting{s})
	}
	x.held = append(x.held, s)
	return nil
}

// configure sets in one batch those of some settings that the store leaves open. A default would reach the topics that
// are not the export's, so a store that has any gets none.
func (x *exportReader) configure(ctx context.Context, all []setting) error {
	store, err := x.storeEngine(ctx)
	if err != nil {
		return err
	}
	otherTopic, err := x.otherTopic(ctx)
	if err != nil {
		return err
	}
	var c command.Command
	for _, s := range all {
		change, err := s.parse()
		if err != nil {
			return err
		}
		record := change.Records()[0]
		own, isSet := ownValue(store, &record)
		switch {
		case isSet && own == string(record.Headers[0].Value):
			x.to.skip(skipSettingPresent, 1)
		case isSet:
			x.to.skip(skipSettingKept, 1)
			x.to.warnf("%s is left out, since the store has the value %s", s, own)
		case s.topic == "" && otherTopic != "" && !slices.Contains(layoutSettings, s.name):
			x.to.skip(skipSettingKept, 1)
			x.to.warnf(`%s is left out, since it would also apply to topic %q; set it with "store config"`,
				s, otherTopic)
		default:
			c.Records = append(c.Records, record)
			x.warnOfNewTimes(s)
		}
	}
	if err := submit(ctx, store, &c); err != nil {
		return err
	}
	x.to.summary.Settings += int64(len(c.Records))
	return nil
}

func (s setting) String() string {
	if s.topic == "" {
		return fmt.Sprintf("the setting %s=%s", s.name, s.value)
	}
	return fmt.Sprintf("the setting %s=%s of topic %q", s.name, s.value, s.topic)
}

// ownValue returns the value that the scope of a settings record has been given for that setting, if any.
func ownValue(store *engine.Engine, r *commitlog.Record) (value string, isSet bool) {
	topic := r.Queue.Topic()
	for _, s := range store.Views.Load().Settings.All(topic) {
		if s.ID.String() == r.Headers[0].Key {
			return s.ID.Format(s.Value), s.Source == settings.Topic || s.Source == settings.Store && topic == ""
		}
	}
	return "", false
}

// otherTopic returns a topic that the store has and the export, so far, has not, or "".
func (x *exportReader) otherTopic(ctx context.Context) (string, error) {
	for topic, err := range x.to.store.Topics(ctx) {
		if err != nil || !x.topics[topic] {
			return topic, err
		}
	}
	return "", nil
}

// newTimesMatter has the settings whose effect depends on stored times, which an import cannot keep.
var newTimesMatter = map[string]string{
	settings.RetentionMs.String():    "counts from this import",
	settings.QueueIdleMs.String():    "counts from this import",
	settings.RetentionBytes.String(): "counts a few bytes more for each message whose time was its stored time",
}

func (x *exportReader) warnOfNewTimes(s setting) {
	if effect := newTimesMatter[s.name]; effect != "" && s.value != "-1" && !x.to.warned[s.name] {
		x.to.warned[s.name] = true
		x.to.warnf("stored times are new, so %s %s", s.name, effect)
	}
}

// completeKeyOrder makes the views again if a compacted topic has messages that came before its policy. Otherwise each
// read-only listing of its keys would read the whole log.
func (x *exportReader) completeKeyOrder(ctx context.Context, store *engine.Engine) error {
	err := store.WithViews(ctx, func(views *viewset.Set) error {
		for id := range x.to.queues {
			name := commitlog.JoinName(id.topic, id.queue)
			if !views.Settings.Compacts(name) {
				continue
			}
			if err := views.CheckKeyOrder(name); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, view.ErrIncomplete) {
		return store.Rebuild(ctx)
	}
	return err
}
