package studies

import (
	"fmt"
	"path/filepath"

	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// A writeCounter reports how many bytes have been written since some fixed moment, if it can.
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
func deviceWrites(t *harness.Trial) ([]Figure, error) {
	counters := []writeCounter{
		{"bytes/append, by the process's count", machine.ProcessWriteBytes},
		{"bytes/append, by the device's count", func() (int64, bool) {
			counts, ok := machine.DeviceCounts(filepath.Dir(t.Dir))
			return counts.WriteBytes, ok
		}},
	}
	before, known := make([]int64, len(counters)), make([]bool, len(counters))
	for i, c := range counters {
		before[i], known[i] = c.read()
	}

	plan, offsets := harness.AppendPlan{Durability: harness.Durable, Writers: 1}, make([]int64, t.Data.Messages())
	if err := t.WithStore(plan.Durability, func(s harness.Store) error {
		return plan.Write(s, t.Data, offsets)
	}); err != nil {
		return nil, err
	}

	figures := make([]Figure, len(counters))
	for i, c := range counters {
		after, ok := c.read()
		// A counter that stood still does not see this file system.
		figures[i] = Figure{c.label, float64(after-before[i]) / float64(len(offsets)), known[i] && ok && after > before[i]}
	}
	err := t.WithStore(plan.Durability, func(s harness.Store) error {
		_, err := plan.Verify(s, t.Data, offsets)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("after reopening: %w", err)
	}
	return figures, nil
}

// historyWrites measures what a chat's history sends to the device, with every rewrite that the store then makes by
// itself. The appends are async and in batches, so the figure has little of the rounding that a sync adds.
func historyWrites(t *harness.Trial) ([]Figure, error) {
	parent := filepath.Dir(t.Dir)
	before, _ := machine.DeviceCounts(parent)
	size := chat.Size{Conversations: t.Data.Queues, Messages: t.Data.Messages()}.Times(1)
	loaded, err := chat.Load(chat.Orders{
		Contender: t.Contender.Name, Workload: chat.Workload{MeanBurst: chat.MeanBurst, NoCursors: true}, Size: size,
		Seed: t.Data.Seed, Dir: t.Dir, TextPath: t.TextPath, QuietPeriod: t.QuietPeriod,
	})
	if err != nil {
		return nil, err
	}
	if err := machine.FlushFileSystem(parent); err != nil {
		return nil, err
	}
	after, known := machine.DeviceCounts(parent)
	written := float64(after.WriteBytes - before.WriteBytes)
	known = known && written > 0
	return []Figure{
		{"bytes written for each byte of key, tag and body", written / float64(loaded.ContentBytes), known},
		{"bytes written/message", written / float64(size.Messages), known},
		measured("disk, bytes/message", loaded.DiskBytes),
	}, nil
}
