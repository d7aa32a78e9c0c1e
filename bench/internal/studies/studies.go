// Package studies has the rows that measure Braid alone, such as its latency, its cleaning and its cost at scale.
// A study checks what the store holds as well as measuring it, and fails if that is wrong.
package studies

import (
	"github.com/braidlog/braid/bench/internal/harness"
)

// A Study measures Braid alone, and starts each run with an empty directory.
type Study struct {
	Name  string
	Shape harness.Shaper
	// Measure returns the same labels in the same order each time.
	Measure func(*harness.Trial) ([]Figure, error)
}

// A Figure is one thing that a study measures.
type Figure struct {
	Label string
	Value float64
	Known bool // false if this system cannot tell
}

func measured(label string, value float64) Figure { return Figure{label, value, true} }

// All lists the studies, in the order in which they run.
var All = []Study{
	{"device/durable-append", harness.OneIn(200), deviceWrites},
	{"device/chat-history", longHistory, historyWrites},
	{"allocations/per-operation", harness.OneIn(10), allocations},
	{"latency/rolls", harness.OneIn(1), latencyDuringRolls},
	{"latency/checkpoints", harness.OneIn(1), latencyDuringCheckpoints},
	{"latency/cleaning", harness.OneIn(1), latencyDuringCleaning},
	{"rate/compaction", harness.OneIn(1), compactionRate},
	{"rate/rebuild", harness.OneIn(1), rebuildRate},
	{"scale/ten-times", harness.OneIn(1), tenTimes},
	{"cold/10-gib", harness.OneIn(1), coldStore},
	{"queues/200k", pairs(200_000), manyQueues},
	{"queues/1m", pairs(1_000_000), manyQueues},
	cacheStudy("cache/drop-every-1", 1),
	cacheStudy("cache/drop-every-10", 10),
	cacheStudy("cache/drop-every-100", 100),
	versionsStudy("clean/ten-versions", 10),
	versionsStudy("clean/two-versions", 2),
	{"clean/expired-topic", harness.OneIn(1), expiredTopic},
	{"clean/steady", harness.OneIn(messagesPerSteadyKey), steadyUpdates},
	{"recover/replay", harness.OneIn(1), replayAfterKill},
	{"cli/queries", overManyQueues, commandQueries},
	followStudy("follow/topic-async", followTopic, harness.Async),
	followStudy("follow/topic-durable", followTopic, harness.Durable),
	followStudy("follow/queue-async", followQueue, harness.Async),
	followStudy("follow/queue-durable", followQueue, harness.Durable),
	inboxStudy("follow/inbox", false),
	inboxStudy("follow/inbox-read-only", true),
	{"follow/from-start", harness.OneIn(1), followFromStart},
	{"follow/from-start-100k-queues", onePageEach, followFromStart},
	{"migrate/format-1", harness.OneIn(1), migrateOldStore},
	{"scheduled/hold", halfOverManyQueues, holdScheduled},
	releaseStudy("scheduled/release-in-order", inOrder),
	releaseStudy("scheduled/release-scattered", scattered),
	{"dedupe/keys", halfOverManyQueues, dedupeKeys},
	cursorStudy("cursors/1k", 2000),
	cursorStudy("cursors/100k", 20),
}

// pairs is queues of two messages each.
func pairs(queues int) harness.Shaper {
	return func(messages int) harness.Shape { return harness.Shape{Queues: min(queues, messages/2), Depth: 2} }
}

// halfOverManyQueues is, at the full size, a million messages in a thousand queues.
func halfOverManyQueues(messages int) harness.Shape { return harness.Spread(messages/2, 1000, 10) }

// onePageEach is, at the full size, 100,000 queues of 20 messages.
func onePageEach(messages int) harness.Shape {
	return harness.Spread(messages, 100_000, harness.PageLength)
}

// longHistory is, at the full size, ten million messages in 200,000 queues.
func longHistory(messages int) harness.Shape { return harness.Shape{Queues: messages / 10, Depth: 50} }
