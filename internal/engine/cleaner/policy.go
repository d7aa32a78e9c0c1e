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

	compacts        bool
	eager           bool // in the active segment too
	dirtyRatio      float64
	minLag, maxLag  time.Duration
	deleteRetention time.Duration
	bufferBytes     int64
}

// cursorDirtyRatio is when the cursors are compacted: once each has moved about twice.
const cursorDirtyRatio = 0.5

// internalPolicy is that of the store's own queues, whatever the topics' defaults. Cursors are
// compacted, receipts expire, and pending records stay until they are resolved.
func internalPolicy(s *settings.View, queue commitlog.QueueName) policy {
	p := policy{maxBytes: settings.Unlimited, bufferBytes: int64(s.Get("", settings.CleanerBufferBytes))}
	switch {
	case queue == cursors.Queue:
		p.compacts, p.eager, p.dirtyRatio, p.maxLag = true, true, cursorDirtyRatio, math.MaxInt64
	case strings.HasPrefix(string(queue), string(dedupe.Queues)):
		p.expires, p.retention = true, s.Get(dedupe.TopicOf(queue), settings.DedupeWindowMs).Duration()
	}
	return p
}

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
	if get(settings.CleanupPolicy) != settings.Compact {
		p.expires, p.retention = get(settings.RetentionMs) != settings.Unlimited, get(settings.RetentionMs).Duration()
		p.maxBytes = get(settings.RetentionBytes)
	}
	return p
}

func (p *policy) idle() bool { return !p.compacts && !p.expires && p.maxBytes == settings.Unlimited }

// governed returns prefixes that cover the queues with a policy, among those with a given prefix.
func governed(s *settings.View, prefix commitlog.QueueName) (prefixes []commitlog.QueueName) {
	if p := policyOf(s, prefix); !p.idle() {
		return []commitlog.QueueName{prefix}
	}
	if prefix != "" {
		return nil
	}
	prefixes = append(prefixes, commitlog.InternalPrefix)
	for _, topic := range s.Topics() {
		prefixes = append(prefixes, governed(s, commitlog.JoinName(topic, ""))...)
	}
	return prefixes
}

// HasPolicy reports whether any topic's messages die by themselves.
func HasPolicy(s *settings.View) bool {
	return !slices.Equal(governed(s, ""), []commitlog.QueueName{commitlog.InternalPrefix})
}
