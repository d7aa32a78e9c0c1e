package metrics

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
)

var (
	topicCount       = newGauge("topics", "Topics that have a queue.")
	topicQueues      = newGauge("topic_queues", "Queues in a topic.", "topic")
	topicMessages    = newGauge("topic_messages", "Messages in a topic.", "topic")
	topicSize        = newGauge("topic_size_bytes", "Commit log that a topic's messages take.", "topic")
	topicReclaimable = newGauge("topic_reclaimable_bytes",
		"Commit log that a topic's dead messages still take.", "topic")
	topicDirty = newGauge("topic_dirty_ratio",
		"Share of a compacted topic's size that later messages have superseded.", "topic")
	ownSize = newGauge("internal_size_bytes",
		"Commit log that cursors, dedupe receipts and pending messages take.")
	ownReclaimable = newGauge("internal_reclaimable_bytes",
		"Commit log that dead cursors, dedupe receipts and pending messages still take.")

	topicGauges = []gauge{
		topicCount, topicQueues, topicMessages, topicSize, topicReclaimable, topicDirty, ownSize, ownReclaimable,
	}
)

// A topicSurvey measures how much of the commit log each topic takes.
type topicSurvey struct {
	store    *braid.Store
	limit    int
	labelled map[string]bool // by the last run
}

func (t *topicSurvey) measure(ctx context.Context) ([]prometheus.Metric, error) {
	all, err := t.store.Usage(ctx)
	if err != nil {
		return nil, fmt.Errorf("measure the topics: %w", err)
	}
	var own braid.Usage
	var topics []braid.Usage
	var count int64
	for _, u := range all {
		if u.Topic == "" {
			own = u
			continue
		}
		topics = append(topics, u)
		if u.Queues > 0 {
			count++
		}
	}
	samples := []prometheus.Metric{
		topicCount.count(count), ownSize.count(own.Bytes), ownReclaimable.count(own.ReclaimableBytes),
	}
	for _, u := range t.choose(topics) {
		samples = append(samples,
			topicQueues.count(u.Queues, u.Topic), topicMessages.count(u.Messages, u.Topic),
			topicSize.count(u.Bytes, u.Topic), topicReclaimable.count(u.ReclaimableBytes, u.Topic))
		if u.Compacted {
			samples = append(samples, topicDirty.of(u.DirtyRatio, u.Topic))
		}
	}
	return samples, nil
}

// choose returns the largest topics and, if there are more, the sum of the rest. A topic that already has a label
// counts double. Otherwise topics of similar size would keep displacing each other, and each change creates new series.
func (t *topicSurvey) choose(topics []braid.Usage) []braid.Usage {
	weight := func(u braid.Usage) int64 {
		if t.labelled[u.Topic] {
			return 2 * (u.Bytes + u.ReclaimableBytes)
		}
		return u.Bytes + u.ReclaimableBytes
	}
	slices.SortFunc(topics, func(a, b braid.Usage) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.Topic, b.Topic))
	})
	n := min(t.limit, len(topics))
	t.labelled = make(map[string]bool, n)
	for _, u := range topics[:n] {
		t.labelled[u.Topic] = true
	}
	if n == len(topics) {
		return topics
	}
	var rest braid.Usage
	for _, u := range topics[n:] {
		rest.Queues += u.Queues
		rest.Messages += u.Messages
		rest.Bytes += u.Bytes
		rest.ReclaimableBytes += u.ReclaimableBytes
		rest.Compacted = rest.Compacted || u.Compacted
		rest.DirtyRatio = max(rest.DirtyRatio, u.DirtyRatio)
	}
	return append(topics[:n], rest)
}
