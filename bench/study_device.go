package main

import (
	"fmt"
	"path/filepath"
)

// A writeCounter tells how many bytes have been written since some fixed moment, if it can.
type writeCounter struct {
	label string
	read  func() (bytes int64, ok bool)
}

// deviceWrites measures what one writer's durable appends send to the disk. It counts the store's
// whole life, from before Open to after Close, so that neither the space that is prepared ahead nor
// the views that are written later go uncounted.
//
// The process's counter leaves out the file system's journal. The device's has that, and with it
// whatever other processes write meanwhile.
func deviceWrites(t *trial) ([]figure, error) {
	counters := []writeCounter{
		{"bytes/append, by the process's count", processWriteBytes},
		{"bytes/append, by the device's count", func() (int64, bool) { return deviceWriteBytes(filepath.Dir(t.dir)) }},
	}
	before, known := make([]int64, len(counters)), make([]bool, len(counters))
	for i, c := range counters {
		before[i], known[i] = c.read()
	}

	plan, offsets := appendPlan{durability: durable, writers: 1}, make([]int64, t.data.messages())
	if err := t.withStore(plan.durability, func(s store) error { return plan.write(s, t.data, offsets) }); err != nil {
		return nil, err
	}

	figures := make([]figure, len(counters))
	for i, c := range counters {
		after, ok := c.read()
		// A counter that stood still does not see this file system.
		figures[i] = figure{c.label, float64(after-before[i]) / float64(len(offsets)), known[i] && ok && after > before[i]}
	}
	err := t.withStore(plan.durability, func(s store) error {
		_, err := plan.verify(s, t.data, offsets)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("after reopening: %w", err)
	}
	return figures, nil
}
