package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	usualTopics = 20
	// The table of topics takes figureColumns besides the names, or fewFigureColumns without the sizes.
	figureColumns    = 54
	fewFigureColumns = 32
	minNameColumns   = 12
)

// printUsage shows where the disk went, as bars and then as a table.
func (r *statsReport) printUsage(c *call) error {
	rows, others := largest(r.Usage, c.topicLimit(usualTopics))
	if others != nil {
		rows = append(rows, *others)
	}
	if own := r.Internal; own != nil {
		rows = append(rows, usageRow{Messages: own.Records, Bytes: own.Bytes, ReclaimableBytes: own.ReclaimableBytes})
	}
	page := c.page()
	err := cmp.Or(
		c.sayf(""), printAll(c, plainLayout(), page.chart(r.portions(rows))...),
		c.sayf("%s", page.legend()),
		c.sayf(""), printAll(c, usageLayout(page.columns), rows...))
	if err == nil && others != nil && !c.has(statsLimitFlag) {
		c.notef("Add --all to name every topic.")
	}
	return err
}

func (u usageRow) onDisk() int64 { return u.Bytes + u.ReclaimableBytes }

func (u usageRow) label() string { return cmp.Or(u.Topic, "(internal)") }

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

// portions divides the log and the views among some rows and what none of them covers, largest first.
func (r *statsReport) portions(rows []usageRow) []portion {
	var all []portion
	overhead, views := portion{name: "(overhead)", bytes: r.LogBytes}, portion{name: "(views)"}
	for _, u := range rows {
		all = append(all, portion{u.label(), u.onDisk(), u.ReclaimableBytes})
		overhead.bytes -= u.onDisk() // below zero if a writer has gone on since the log was measured
	}
	for _, v := range r.Views {
		views.bytes += v.Bytes
	}
	all = slices.DeleteFunc(append(all, overhead, views), func(p portion) bool { return p.bytes <= 0 })
	slices.SortStableFunc(all, func(a, b portion) int { return cmp.Compare(b.bytes, a.bytes) })
	return all
}

// usageLayout fits a width, unless that is zero. Where it is narrow, the sizes are left to the chart.
func usageLayout(columns int) layout[usageRow] {
	narrow := columns > 0 && columns < figureColumns+minNameColumns
	nameColumns := columns - figureColumns
	if narrow {
		nameColumns = columns - fewFigureColumns
	}
	keep := func(cells ...string) []string {
		if narrow {
			return slices.Delete(cells, 3, 5)
		}
		return cells
	}
	return layout[usageRow]{
		header: keep("TOPIC", "QUEUES", "MESSAGES", "BYTES", "RECLAIMABLE", "DIRTY RATIO"),
		cells: func(u usageRow) []string {
			name, queues, ratio := u.label(), numberCell(u.Queues), absentCell
			if columns > 0 {
				name = shorten(name, max(nameColumns, len("(internal)")))
			}
			if u.Topic == "" {
				queues = absentCell
			}
			if u.Compacted {
				ratio = fmt.Sprintf("%.2f", u.DirtyRatio)
			}
			return keep(name, queues, numberCell(u.Messages), sizeCell(u.Bytes), sizeCell(u.ReclaimableBytes), ratio)
		},
	}
}
