package main

import (
	"cmp"
	"context"

	"github.com/braidlog/braid"
)

var compactCommand = &command{
	name:    "compact",
	summary: "Compact, apply retention and reclaim the space now",
	details: `Does now, whatever the thresholds, what the background cleaner does in time: it rolls the
segment, applies each topic's cleanup.policy, and reclaims the space of every dead message in the
store. min.compaction.lag.ms and delete.retention.ms still hold, so a tombstone outlives the first
run that meets it. It needs the writer's lock, and never makes a store.`,
	examples: []string{`store compact --dir data`, `store compact --dir data --topic profiles --json`},
	flags:    []flag{topicFlag.described("apply only the policy of the topic `T`"), eraseFlag},
	run:      runCompact,
}

// A compactReport is about the whole store, whose topics share one log.
type compactReport struct {
	BytesBefore    int64 `json:"bytes_before"`
	BytesAfter     int64 `json:"bytes_after"`
	MessagesBefore int64 `json:"messages_before"`
	MessagesAfter  int64 `json:"messages_after"`
}

func runCompact(c *call) error {
	var r compactReport
	err := c.writing(braid.Options{}, func(s *braid.Store) (err error) {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		if r.BytesBefore, r.MessagesBefore, err = measure(c.ctx, s); err != nil {
			return err
		}
		if err := s.Compact(c.ctx, topicFlag.of(c)); err != nil {
			return err
		}
		if eraseFlag.on(c) {
			if err := s.Erase(c.ctx); err != nil {
				return err
			}
		}
		r.BytesAfter, r.MessagesAfter, err = measure(c.ctx, s)
		return err
	})
	switch {
	case err != nil:
		return err
	case jsonFlag.on(c):
		return c.jsonLines().Encode(r)
	}
	return printAll(c, plainLayout("", "BEFORE", "AFTER"),
		[]string{"Commit log", sizeCell(r.BytesBefore), sizeCell(r.BytesAfter)},
		[]string{"Messages", numberCell(r.MessagesBefore), numberCell(r.MessagesAfter)})
}

func measure(ctx context.Context, s *braid.Store) (logBytes, messages int64, _ error) {
	stats, statsErr := s.Stats(ctx)
	counts, err := takeCensus(ctx, s, "")
	return stats.LogBytes, counts.Messages, cmp.Or(statsErr, err)
}
