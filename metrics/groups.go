package metrics

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
)

var (
	groupCursors = newGauge("group_cursors", "Queues of a topic in which a group has a cursor.", "group", "topic")
	groupLag     = newGauge("group_lag_messages", "Messages that lie ahead of a group's cursors.", "group", "topic")
	groupMaxLag  = newGauge("group_max_lag_messages",
		"Messages that lie ahead of the cursor that is furthest behind.", "group", "topic")
	groupRetrying = newGauge("group_retrying_messages",
		"Messages on which a group's handler has failed, and which it will try again.", "group", "topic")

	groupGauges = []gauge{groupCursors, groupLag, groupMaxLag, groupRetrying}
)

// A groupTopic is the pair of labels of one series. The zero value stands for all pairs without labels of their own.
type groupTopic struct{ group, topic string }

// A backlog sums up cursors.
type backlog struct{ cursors, lag, maxLag, retrying int64 }

func (b backlog) with(c braid.CursorInfo) backlog {
	return backlog{b.cursors + 1, b.lag + c.Lag, max(b.maxLag, c.Lag), b.retrying + int64(min(c.Attempts, 1))}
}

// A groupSurvey measures lag, in memory that does not grow with the number of groups. Labels go to the first pairs that
// it finds and not to those that lag most, because those change from minute to minute and each change creates new
// series.
type groupSurvey struct {
	store    *braid.Store
	limit    int
	only     []string
	labelled []groupTopic // by the last run that succeeded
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
		if r != (groupTopic{}) {
			g.labelled = append(g.labelled, r)
		}
		samples = append(samples,
			groupCursors.count(b.cursors, r.group, r.topic), groupLag.count(b.lag, r.group, r.topic),
			groupMaxLag.count(b.maxLag, r.group, r.topic), groupRetrying.count(b.retrying, r.group, r.topic))
	}
	return samples, nil
}

// sum adds up the cursors of each labelled pair, and of all the others under the zero groupTopic.
func (g *groupSurvey) sum(ctx context.Context) (map[groupTopic]backlog, error) {
	backlogs := map[groupTopic]backlog{}
	for _, r := range g.labelled {
		backlogs[r] = backlog{}
	}
	groups := g.only
	if len(groups) == 0 {
		groups = []string{""} // all
	} else if groups[0] == "" {
		// The names are sorted, so an empty one is first. No group has it, and the store would take it to mean all.
		groups = groups[1:]
	}
	var rest backlog
	for _, group := range groups {
		for cursor, err := range g.store.Cursors(ctx, group, "") {
			if err != nil {
				return nil, err
			}
			r := groupTopic{cursor.Group, cursor.Topic}
			if b, known := backlogs[r]; known || len(backlogs) < g.limit {
				backlogs[r] = b.with(cursor)
			} else {
				rest = rest.with(cursor)
			}
		}
	}
	backlogs[groupTopic{}] = rest
	return backlogs, nil
}
