package integration_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid"
)

func wantSetting(t *testing.T, s *braid.Store, topic, name, value string, source braid.SettingSource) {
	t.Helper()
	all := must(s.Settings(t.Context(), topic))(t)
	named := slices.DeleteFunc(all, func(s braid.Setting) bool { return s.Name != name })
	wantEqual(t, fmt.Sprintf("setting of topic %q", topic), named, []braid.Setting{{Name: name, Value: value, Source: source}})
}

func TestDefaultSettings(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	for name, value := range map[string]string{
		"segment.bytes":          "134217728",
		"segment.ms":             "604800000",
		"index.interval.bytes":   "4096",
		"message.timestamp.type": "CreateTime",
		"dedupe.window.ms":       "86400000",
		"compression.type":       "none",
		"erase.on.delete":        "false",
	} {
		wantSetting(t, s.Store, "", name, value, braid.SourceDefault)
		wantSetting(t, s.Store, "unused", name, value, braid.SourceDefault)
	}
}

func TestEverySettingTakesTheValueThatItShows(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	for _, setting := range must(s.Settings(t.Context(), ""))(t) {
		if setting.Value != "" { // which would be a reset
			s.configure("", setting.Name, setting.Value)
			wantSetting(t, s.Store, "", setting.Name, setting.Value, braid.SourceStore)
		}
	}
}

func TestSettingsOverrideResetAndLast(t *testing.T) {
	t.Parallel()
	const interval, timeType = "index.interval.bytes", "message.timestamp.type"
	s := newStore(t, durable)
	s.configure("", interval, "100")
	s.configure("", "segment.ms", "86400000")
	for _, topic := range []string{"own", "reset"} {
		check(t, s.Configure(t.Context(), topic, map[string]string{interval: "0", timeType: "LogAppendTime"}))
	}
	s.reopen() // so that the resets have to hide values that are in a file
	s.configure("reset", interval, "")
	s.configure("", "segment.ms", "")
	s.configure("never set", interval, "")

	s.inEveryState(func(t *testing.T, s *braid.Store) {
		wantSetting(t, s, "", interval, "100", braid.SourceStore)
		wantSetting(t, s, "never set", interval, "100", braid.SourceStore)
		wantSetting(t, s, "own", interval, "0", braid.SourceTopic)
		wantSetting(t, s, "reset", interval, "100", braid.SourceStore)
		wantSetting(t, s, "reset", timeType, "LogAppendTime", braid.SourceTopic)
		wantSetting(t, s, "", timeType, "CreateTime", braid.SourceDefault)
		wantSetting(t, s, "", "segment.ms", "604800000", braid.SourceDefault)
		wantEqual(t, "queues", must(collect(s.Queues(t.Context(), "")))(t), nil)
	})
}

func TestSettingSpellings(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	for _, c := range []struct {
		given       map[string]string
		name, value string
	}{
		{map[string]string{"log.roll.hours": "2"}, "segment.ms", "7200000"},
		{map[string]string{"log.roll.ms": "5000000"}, "segment.ms", "5000000"},
		{map[string]string{"log.roll.hours": "1", "log.roll.ms": "6000000"}, "segment.ms", "6000000"},
		{map[string]string{"log.roll.ms": "8000000", "segment.ms": "8000000"}, "segment.ms", "8000000"},
		{map[string]string{"segment.ms": "9223372036854775807"}, "segment.ms", "9223372036854775807"},
		{map[string]string{"log.segment.bytes": " 1048576 "}, "segment.bytes", "1048576"},
		{map[string]string{"log.message.timestamp.type": "logappendtime"}, "message.timestamp.type", "LogAppendTime"},
	} {
		check(t, s.Configure(t.Context(), "", c.given))
		wantSetting(t, s.Store, "", c.name, c.value, braid.SourceStore)
	}
	s.configure("", "log.roll.hours", "")
	wantSetting(t, s.Store, "", "segment.ms", "604800000", braid.SourceDefault)
}

func TestBadSettingsChangeNothing(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	before := must(s.Settings(t.Context(), "t"))(t)
	s.wantNoWrite(func() {
		for _, c := range []struct{ name, value, mention string }{
			{"segmnet.bytes", "1048576", "did you mean segment.bytes?"},
			{"log.roll.hour", "1", "did you mean log.roll.hours?"},
			{"message.timestamp.type", "LogAppend", "did you mean LogAppendTime?"},
			{"colour", "blue", "colour"},
			{"colour", "", "colour"},
			{"", "1", "no setting"},
			{"segment.bytes", "1048575", "1048576"},
			{"segment.bytes", "4294967297", "4294967296"},
			{"segment.bytes", "128MiB", "whole number"},
			{"segment.ms", "0", "segment.ms"},
			{"segment.ms", "-1", "segment.ms"},
			{"segment.ms", "9223372036854775808", "segment.ms"},
			{"log.roll.hours", "2562047788016", "log.roll.hours"}, // overflows in milliseconds
			{"log.index.interval.bytes", "2", "different values"},
		} {
			err := s.Configure(t.Context(), "t", map[string]string{"index.interval.bytes": "1", c.name: c.value})
			wantError(t, c.name+"="+c.value, err, braid.ErrInvalid, c.mention)
		}
		check(t, s.Configure(t.Context(), "t", nil))
	})
	wantEqual(t, "the settings", must(s.Settings(t.Context(), "t"))(t), before)
}

func TestSegmentSettingOfATopicAppliesToTheStore(t *testing.T) {
	t.Parallel()
	var logged strings.Builder
	s := newStore(t, braid.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	s.configure("t", "segment.bytes", "2097152")
	wantSetting(t, s.Store, "other", "segment.bytes", "2097152", braid.SourceStore)
	check(t, s.Close())
	if !strings.Contains(logged.String(), "segment.bytes") {
		t.Errorf("the logger was not warned: %q", logged.String())
	}
}

func TestSettingsOfTheWholeStoreAreRefusedForATopic(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.configure("", "store.max.bytes", "1073741824")
	before := must(s.Settings(ctx, "t"))(t)
	for name, value := range map[string]string{
		"store.max.bytes": "1048576", "LOG.store.max.bytes": "", "store.full.policy": "drop.oldest", "cleaner.backoff.ms": "1",
		"log.cleaner.dedupe.buffer.size": "1024", "log.cleaner.io.max.bytes.per.second": "1024",
	} {
		err := s.Configure(ctx, "t", map[string]string{name: value, "retention.ms": "1"})
		wantError(t, name, err, braid.ErrInvalid, name, "whole store", `"t"`)
	}
	wantEqual(t, "the settings", must(s.Settings(ctx, "t"))(t), before)
}
