package studies

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// migrateOldStore times the migration of a copy of a store of format 1: the writable Open, which rebuilds the indexes,
// and a Compact, which does at once what the cleaner would do in time. Without such a store it has no figures.
func migrateOldStore(t *harness.Trial) ([]Figure, error) {
	if t.OldStore == "" {
		return []Figure{{Label: "it takes -format1"}}, nil
	}
	if err := os.CopyFS(t.Dir, os.DirFS(t.OldStore)); err != nil {
		return nil, fmt.Errorf("copy the store: %w", err)
	}
	oldContents, oldUsage, err := inspect(t)
	if err != nil {
		return nil, fmt.Errorf("before the migration: %w", err)
	}
	before, _ := machine.DeviceCounts(filepath.Dir(t.Dir))
	var opening, compacting time.Duration
	start := time.Now()
	err = t.WithBraid(braid.Options{}, func(db *braid.Store) (err error) {
		opening = time.Since(start)
		compacting, err = t.Profiler.Time(func() error { return db.Compact(context.Background(), "") })
		return err
	})
	if err != nil {
		return nil, err
	}
	newContents, newUsage, err := inspect(t)
	if err != nil {
		return nil, fmt.Errorf("after the migration: %w", err)
	}
	after, known := machine.DeviceCounts(filepath.Dir(t.Dir))
	if newContents != oldContents {
		return nil, harness.Wrongf("the store had %+v, and has %+v", oldContents, newContents)
	}
	return []Figure{
		measured("messages in the given store", float64(oldContents.messages)),
		measured("writable open, s", opening.Seconds()),
		measured("Compact, s", compacting.Seconds()),
		{"written to the device, MiB", float64(after.WriteBytes-before.WriteBytes) / harness.Mebibyte, known},
		measured("disk before, MiB", float64(oldUsage.Bytes)/harness.Mebibyte),
		measured("disk after, MiB", float64(newUsage.Bytes)/harness.Mebibyte),
	}, nil
}

// contents sums up a store's messages.
type contents struct {
	messages int
	checksum uint32
}

// inspect flushes a closed store's files, measures them, and reads all of its messages without changing it.
func inspect(t *harness.Trial) (c contents, _ machine.DirectoryUsage, _ error) {
	if err := machine.FlushFileSystem(t.Dir); err != nil {
		return c, machine.DirectoryUsage{}, err
	}
	usage, err := machine.MeasureDirectory(t.Dir)
	if err != nil {
		return c, usage, err
	}
	err = t.WithBraid(braid.Options{ReadOnly: true}, func(db *braid.Store) error {
		for topic, err := range db.Topics(context.Background()) {
			if err != nil {
				return err
			}
			if err := c.addTopic(db, topic); err != nil {
				return fmt.Errorf("read %s: %w", topic, err)
			}
		}
		return nil
	})
	return c, usage, err
}

func (c *contents) addTopic(db *braid.Store, topic string) error {
	var text []byte
	add := func(r *braid.Record) bool {
		text = fmt.Appendf(text[:0], "%s %s %d %d %x %s ", r.Topic, r.Queue, r.Offset, r.Time.UnixNano(), r.Key, r.Tag)
		c.checksum = crc32.Update(c.checksum, crc32.IEEETable, append(text, r.Body...))
		c.messages++
		return true
	}
	for queue, err := range db.Queues(context.Background(), topic) {
		if err != nil {
			return err
		}
		if err := db.Queue(topic, queue.Queue).Scan(context.Background(), braid.Start, add); err != nil {
			return err
		}
	}
	return nil
}
