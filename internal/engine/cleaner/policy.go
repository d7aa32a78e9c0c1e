package cleaner

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

// A policy is one topic's settings for cleaning.
type policy struct {
	expires   bool
	retention time.Duration
	maxBytes  settings.Value // for each queue, or settings.Unlimited
	dropAfter time.Duration  // for which a queue may be idle, or zero for ever

	compacts        bool
	eager           bool // the dirty ratio counts the messages in the active segment too
	dirtyRatio      float64
	minLag, maxLag  time.Duration
	deleteRetention time.Duration
	bufferBytes     int64
}

// cursorDirtyRatio is when the cursors are compacted: once each has moved about twice.
const cursorDirtyRatio = 0.5

// internalPolicy returns the policy of one of the store's own queues, to which the topics' defaults do not apply.
// Cursors are compacted, receipts expire, and pending records stay until they are resolved.
func internalPolicy(s *settings.View, queue commitlog.QueueName) policy {
	p := policy{maxBytes: settings.Unlimited, bufferBytes: int64(s.Get("", settings.CleanerBufferBytes))}
	switch {
	case queue == cursors.Queue:
		p.compacts = true
		p.eager = true
		p.dirtyRatio = cursorDirtyRatio
		p.maxLag = math.MaxInt64
		p.deleteRetention = cursors.TombstoneRetention
	case isReceipts(queue):
		p.expires = true
		p.retention = s.Get(dedupe.TopicOf(queue), settings.DedupeWindowMs).Duration()
	}
	return p
}

func isReceipts(queue commitlog.QueueName) bool {
	return strings.HasPrefix(string(queue), string(dedupe.Queues))
}

// governingTopic returns the topic whose settings give a queue its policy. It is empty if only the store's do.
func governingTopic(queue commitlog.QueueName) string {
	switch {
	case isReceipts(queue):
		return dedupe.TopicOf(queue)
	case queue.Internal():
		return ""
	}
	return queue.Topic()
}

// policyOf returns the policy that the settings give a queue.
func policyOf(s *settings.View, queue commitlog.QueueName) policy {
	if queue.Internal() {
		return internalPolicy(s, queue)
	}
	topic := queue.Topic()
	get := func(id settings.ID) settings.Value { return s.Get(topic, id) }
	p := policy{
		maxBytes:        settings.Unlimited,
		compacts:        get(settings.CleanupPolicy) != settings.Delete,
		dirtyRatio:      get(settings.MinCleanableDirtyRatio).Fraction(),
		minLag:          get(settings.MinCompactionLagMs).Duration(),
		maxLag:          get(settings.MaxCompactionLagMs).Duration(),
		deleteRetention: get(settings.DeleteRetentionMs).Duration(),
		bufferBytes:     int64(get(settings.CleanerBufferBytes)),
	}
	if idle := get(settings.QueueIdleMs); idle != settings.Unlimited {
		p.dropAfter = idle.Duration()
	}
	if get(settings.CleanupPolicy) != settings.Compact {
		p.expires = get(settings.RetentionMs) != settings.Unlimited
		p.retention = get(settings.RetentionMs).Duration()
		p.maxBytes = get(settings.RetentionBytes)
	}
	return p
}

// keepsAll reports whether the policy never removes a message.
func (p *policy) keepsAll() bool {
	return !p.compacts && !p.expires && p.maxBytes == settings.Unlimited && p.dropAfter == 0
}

// policyPrefixes narrows a prefix of queue names to prefixes that cover the queues which have a policy, so that a round
// need not visit the others.
func policyPrefixes(s *settings.View, prefix commitlog.QueueName) (prefixes []commitlog.QueueName) {
	if p := policyOf(s, prefix); !p.keepsAll() || prefix == commitlog.InternalPrefix {
		return []commitlog.QueueName{prefix}
	}
	if prefix != "" {
		return nil
	}
	prefixes = append(prefixes, commitlog.InternalPrefix)
	for _, topic := range s.Topics() {
		prefixes = append(prefixes, policyPrefixes(s, commitlog.JoinName(topic, ""))...)
	}
	return prefixes
}

// HasPolicy reports whether any topic's messages die by themselves.
func HasPolicy(s *settings.View) bool {
	return !slices.Equal(policyPrefixes(s, ""), []commitlog.QueueName{commitlog.InternalPrefix})
}
