package commands

import (
	"strconv"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/limits"
)

// The flags that several commands share. A word in backquotes names the value in the help.
var (
	topicFlag = cmdline.Value("topic", "only the topic `T`", parseName("topic"))
	queueFlag = cmdline.Value("queue", "only the queue `Q`", parseName("queue"))
	groupFlag = cmdline.Value("group", "only the group `G`", parseName("group"))
	sinceFlag = cmdline.Value("since", "only messages whose time is `TIME` or later", parseTime)
	untilFlag = cmdline.Value("until", "only messages whose time is before `TIME`", parseTime)
	tagFlag   = cmdline.Value("tag", "only messages with the tag `X`; an empty one stands for none", cmdline.ParseText)
	limitFlag = cmdline.Value("limit", "stop after `N` messages in all", cmdline.ParseCount)

	withoutTagFlag = cmdline.Value("without-tag", "only messages whose tag is not `X`", cmdline.ParseText)
)

// timeHelp is for the details of a command that takes a time.
const timeHelp = `TIME is 2026-08-01T12:00:00Z, "2026-08-01 12:00", 2026-08-01, Unix seconds or milliseconds, or
how long ago: 15m, 2h, 7d. Without a zone it is local time.`

// messageHelp is for the JSON of a command that prints messages.
const messageHelp = `{"topic","queue","offset","id","time","stored_at","body"} for each message, with "key",
"lookup_keys", "tag", "headers" and "expires_at" if it has them. Bytes that are not UTF-8 are in
"key_base64", "lookup_keys_base64", "body_base64" or a header's "value_base64" instead.`

// parseName refuses an empty name too, so an unset shell variable never widens a command to all
// topics.
func parseName(kind string) func(string) (string, error) {
	return func(text string) (string, error) { return text, limits.Name(kind, text) }
}

func parseKey(text string) ([]byte, error) { return []byte(text), limits.Key([]byte(text)) }

func parseTime(text string) (time.Time, error) { return timetext.ParseRelative(text, time.Now()) }

// parseOffset reads decimal digits alone.
func parseOffset(text string) (braid.Offset, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, cmdline.ErrNotCount
	}
	return braid.Offset(n), nil
}

// messageDefaults returns what fills in the fields that a message leaves out.
func (c *call) messageDefaults() msgjson.Defaults {
	return msgjson.Defaults{Topic: topicFlag.Of(c), Queue: queueFlag.Or(c, "0"), Zone: time.Local}
}

// filters returns what --since, --until, --tag and --without-tag ask for.
func (c *call) filters() (filters []braid.Filter, err error) {
	if err := c.Exclude(tagFlag, "leaves out all other tags", withoutTagFlag); err != nil {
		return nil, err
	}
	since, until := sinceFlag.Of(c), untilFlag.Of(c)
	if c.Has(sinceFlag) && c.Has(untilFlag) && since.After(until) {
		return nil, c.Usagef("--since %s is after --until %s, so no message could match; swap them",
			timetext.Format(since), timetext.Format(until))
	}
	if c.Has(sinceFlag) {
		filters = append(filters, braid.Since(since))
	}
	if c.Has(untilFlag) {
		filters = append(filters, braid.Until(until))
	}
	if c.Has(tagFlag) {
		filters = append(filters, braid.WithTag(tagFlag.Of(c)))
	}
	if c.Has(withoutTagFlag) {
		filters = append(filters, braid.WithoutTag(withoutTagFlag.Of(c)))
	}
	return filters, nil
}

// passes reports whether a message passes --since, --until and --tag.
func (c *call) passes(r *braid.Record) bool {
	return (!c.Has(sinceFlag) || !r.Time.Before(sinceFlag.Of(c))) &&
		(!c.Has(untilFlag) || r.Time.Before(untilFlag.Of(c))) &&
		r.Tag == tagFlag.Or(c, r.Tag)
}

// subject returns what --topic and --queue name.
func (c *call) subject() ops.Subject {
	return ops.Subject{Topic: topicFlag.Of(c), Queue: queueFlag.Of(c)}
}

// cursors returns what --group, --topic and --queue select.
func (c *call) cursors() ops.Cursors {
	return ops.Cursors{Group: groupFlag.Of(c), Subject: c.subject()}
}

// warnIfUnknown warns of a --topic or a --queue that the store does not have.
func (c *call) warnIfUnknown(s *braid.Store) error { return c.checkExists(target{store: s}) }

func (c *call) checkExists(t target) error { return c.warnOf(t, ops.CheckExists{Subject: c.subject()}) }

// warnOfNoCursor says which of --group, --topic and --queue the store does not know.
func (c *call) warnOfNoCursor(t target) error {
	if err := c.checkExists(t); err != nil {
		return err
	}
	if !c.Has(groupFlag) {
		return nil
	}
	return c.warnOf(t, ops.CheckGroup{Group: groupFlag.Of(c)})
}

func (c *call) warnOf(t target, check ops.Op[string]) error {
	warning, err := perform(c, t, check)
	if err != nil {
		return err
	}
	if warning != "" {
		c.Warnf("%s", warning)
	}
	return nil
}
