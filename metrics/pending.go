package metrics

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
)

var (
	scheduled   = newGauge("scheduled_messages", "Messages that wait for their time.")
	nextRelease = newGauge("scheduled_next_timestamp_seconds",
		"When the first scheduled message is due, if there is one.")
	transactions  = newGauge("open_transactions", "Transactions that are prepared, and neither committed nor aborted.")
	prepared      = newGauge("prepared_messages", "Messages in open transactions.")
	firstDeadline = newGauge("transaction_deadline_timestamp_seconds",
		"The earliest deadline of an open transaction, if there is one.")

	pendingGauges = []gauge{scheduled, nextRelease, transactions, prepared, firstDeadline}
)

// A pendingSurvey counts the messages that are in no queue yet.
type pendingSurvey struct{ store *braid.Store }

// measure relies on the order of both listings: the earliest comes first.
func (p pendingSurvey) measure(ctx context.Context) ([]prometheus.Metric, error) {
	var waiting, open, messages int64
	var due, deadline time.Time
	for m, err := range p.store.Scheduled(ctx, "") {
		if err != nil {
			return nil, fmt.Errorf("count the scheduled messages: %w", err)
		}
		waiting++
		if waiting == 1 {
			due = m.DeliverAt
		}
	}
	for t, err := range p.store.Transactions(ctx, "") {
		if err != nil {
			return nil, fmt.Errorf("count the transactions: %w", err)
		}
		open++
		messages += t.Messages
		if open == 1 {
			deadline = t.Deadline
		}
	}
	samples := []prometheus.Metric{scheduled.count(waiting), transactions.count(open), prepared.count(messages)}
	if waiting > 0 {
		samples = append(samples, nextRelease.instant(due))
	}
	if open > 0 {
		samples = append(samples, firstDeadline.instant(deadline))
	}
	return samples, nil
}
