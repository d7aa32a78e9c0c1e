package metrics

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
)

var (
	groupCursors  = newGauge("group_cursors", "Queues of a topic in which a group has a cursor.", "group", "topic")
	groupLag      = newGauge("group_lag_messages", "Messages that lie ahead of a group's cursors.", "group", "topic")
	groupMaxLag   = newGauge("group_max_lag_messages", "Messages that lie ahead of the cursor that is furthest behind.", "group", "topic")
	groupRetrying = newGauge("group_retrying_messages", "Messages on which a group's handler has failed, and which it will try again.", "group", "topic")

	groupGauges = []gauge{groupCursors, groupLag, groupMaxLag, groupRetrying}
)

// A reader is a group in a topic. The zero value stands for all that have no labels of their own.
type reader struct{ group, topic string }

// A backlog sums up cursors.
type backlog struct{ cursors, lag, maxLag, retrying int64 }

func (b backlog) with(c braid.CursorInfo) backlog {
	return backlog{b.cursors + 1, b.lag + c.Lag, max(b.maxLag, c.Lag), b.retrying + int64(min(c.Attempts, 1))}
}

// A groupSurvey measures lag, in memory that does not grow with the number of groups. Labels do not go
// to those who lag most: they change from minute to minute, and each change makes new series.
type groupSurvey struct {
	store    *braid.Store
	limit    int
	only     []string
	labelled []reader // by the last run that succeeded
}

func (g *groupSurvey) measure(ctx context.Context) ([]prometheus.Metric, error) {
	backlogs, err := g.sum(ctx)
	if err != nil {
		return nil, fmt.Errorf("measure the groups: %w", err)
	}
	var samples []prometheus.Metric
	g.labelled = nil
	for r, b := range backlogs {
		if b.cursors == 0 {
			continue
		}
		if r != (reader{}) {
			g.labelled = append(g.labelled, r)
		}
		samples = append(samples,
			groupCursors.count(b.cursors, r.group, r.topic), groupLag.count(b.lag, r.group, r.topic),
			groupMaxLag.count(b.maxLag, r.group, r.topic), groupRetrying.count(b.retrying, r.group, r.topic))
	}
	return samples, nil
}

func (g *groupSurvey) sum(ctx context.Context) (map[reader]backlog, error) {
	backlogs := map[reader]backlog{}
	for _, r := range g.labelled {
		backlogs[r] = backlog{}
	}
	groups := g.only
	if len(groups) == 0 {
		groups = []string{""} // all
	} else if groups[0] == "" { // they are sorted; no group has this name, and the store would take it for all
		groups = groups[1:]
	}
	var rest backlog
	for _, group := range groups {
		for cursor, err := range g.store.Cursors(ctx, group, "") {
			if err != nil {
				return nil, err
			}
			r := reader{cursor.Group, cursor.Topic}
			if b, known := backlogs[r]; known || len(backlogs) < g.limit {
				backlogs[r] = b.with(cursor)
			} else {
				rest = rest.with(cursor)
			}
		}
	}
	backlogs[reader{}] = rest
	return backlogs, nil
}
