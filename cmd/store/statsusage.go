package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// usualTopics is how many topics the table names by default.
const usualTopics = 20

// printUsage prints the table of what each topic takes of the commit log.
func (r *statsReport) printUsage(c *call) error {
	rows, others := largest(r.Usage, c.topicLimit(usualTopics))
	if others != nil {
		rows = append(rows, *others)
	}
	if own := r.Internal; own != nil {
		rows = append(rows, usageRow{Messages: own.Records, Bytes: own.Bytes, ReclaimableBytes: own.ReclaimableBytes})
	}
	if err := c.sayf(""); err != nil {
		return err
	}
	if err := printAll(c, usageLayout(r.LogBytes), rows...); err != nil {
		return err
	}
	if others != nil && !c.has(statsLimitFlag) {
		c.notef("Add --all to name every topic.")
	}
	return nil
}

func (u usageRow) onDisk() int64 { return u.Bytes + u.ReclaimableBytes }

// largest returns the topics that take most room, in the order of their names, and the sum of the
// others if there are any.
func largest(topics []usageRow, limit int) (named []usageRow, others *usageRow) {
	named = slices.Clone(topics)
	if len(named) <= limit {
		return named, nil
	}
	slices.SortStableFunc(named, func(a, b usageRow) int { return cmp.Compare(b.onDisk(), a.onDisk()) })
	others = &usageRow{Topic: "(" + counted(len(named)-limit, "other") + ")"}
	for _, u := range named[limit:] {
		others.Queues += u.Queues
		others.Messages += u.Messages
		others.Bytes += u.Bytes
		others.ReclaimableBytes += u.ReclaimableBytes
	}
	named = named[:limit]
	slices.SortFunc(named, func(a, b usageRow) int { return strings.Compare(a.Topic, b.Topic) })
	return named, others
}

func usageLayout(logBytes int64) layout[usageRow] {
	return layout[usageRow]{
		header: []string{"TOPIC", "QUEUES", "MESSAGES", "BYTES", "RECLAIMABLE", "DIRTY RATIO", "SHARE"},
		cells: func(u usageRow) []string {
			name, queues := u.Topic, numberCell(u.Queues)
			if u.Topic == "" {
				name, queues = "(internal)", absentCell
			}
			ratio := absentCell
			if u.Compacted {
				ratio = fmt.Sprintf("%.2f", u.DirtyRatio)
			}
			return []string{
				name, queues, numberCell(u.Messages), sizeCell(u.Bytes), sizeCell(u.ReclaimableBytes), ratio,
				shareCell(u.onDisk(), logBytes),
			}
		},
	}
}

// shareCell shows a part as a percentage of a total. The part may be the larger if a writer has gone on since the
// total was measured.
func shareCell(part, total int64) string {
	percent := 100 * float64(part) / float64(max(total, part, 1))
	if percent < 1 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", percent)
}
