package main

// A study measures Braid alone, and starts each run with an empty directory.
type study struct {
	name  string
	shape shaper
	// measure returns the same labels in the same order each time.
	measure func(*trial) ([]figure, error)
}

// A figure is one thing that a study measures.
type figure struct {
	label string
	value float64
	known bool // false if this system cannot tell
}

func measured(label string, value float64) figure { return figure{label, value, true} }

var studies = []study{
	{"device/durable-append", oneIn(200), deviceWrites},
	{"allocations/per-operation", oneIn(10), allocations},
	{"latency/rolls", oneIn(1), latencyDuringRolls},
	{"latency/checkpoints", oneIn(1), latencyDuringCheckpoints},
	{"latency/cleaning", oneIn(1), latencyDuringCleaning},
	{"rate/compaction", oneIn(1), compactionRate},
	{"rate/rebuild", oneIn(1), rebuildRate},
	{"scale/ten-times", oneIn(1), tenTimes},
	{"cold/10-gib", oneIn(1), coldStore},
	{"queues/200k", pairs(200_000), manyQueues},
	{"queues/1m", pairs(1_000_000), manyQueues},
	cacheStudy("cache/drop-every-1", 1),
	cacheStudy("cache/drop-every-10", 10),
	cacheStudy("cache/drop-every-100", 100),
	versionsStudy("clean/ten-versions", 10),
	versionsStudy("clean/two-versions", 2),
	{"clean/expired-topic", oneIn(1), expiredTopic},
	{"clean/steady", oneIn(messagesPerSteadyKey), steadyUpdates},
	{"recover/replay", oneIn(1), replayAfterKill},
	{"cli/queries", overManyQueues, commandQueries},
	followStudy("follow/topic-async", followTopic, async),
	followStudy("follow/topic-durable", followTopic, durable),
	followStudy("follow/queue-async", followQueue, async),
	followStudy("follow/queue-durable", followQueue, durable),
	{"scheduled/hold", halfOverManyQueues, holdScheduled},
	releaseStudy("scheduled/release-in-order", inOrder),
	releaseStudy("scheduled/release-scattered", scattered),
	{"dedupe/keys", halfOverManyQueues, dedupeKeys},
	cursorStudy("cursors/1k", 2000),
	cursorStudy("cursors/100k", 20),
}

// pairs is queues of two messages each.
func pairs(queues int) shaper {
	return func(messages int) shape { return shape{queues: min(queues, messages/2), depth: 2} }
}

// halfOverManyQueues is, at the full size, a million messages in a thousand queues.
func halfOverManyQueues(messages int) shape { return spread(messages/2, 1000, 10) }
