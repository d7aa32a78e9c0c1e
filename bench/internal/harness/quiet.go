package harness

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/machine"
)

// quietTimeout ends the wait for a store whose background work never ends.
const quietTimeout = 20 * time.Minute

// AwaitQuiet returns once the store's statistics have stayed the same for a period, with the
// processors mostly free: the cleaner looks for a long time before it changes anything.
func AwaitQuiet(db *braid.Store, quietPeriod time.Duration) error {
	const looks, cpuSlack = 20, 20 * time.Millisecond
	period := quietPeriod / looks
	ctx, cancel := context.WithTimeout(context.Background(), quietTimeout+quietPeriod)
	defer cancel()
	var last braid.Stats
	for same := 0; same < looks; same++ {
		began, _ := machine.ProcessCPU()
		time.Sleep(period)
		ended, _ := machine.ProcessCPU()
		stats, err := db.Stats(ctx)
		if err = errors.Join(err, stats.Health); err != nil {
			return fmt.Errorf("wait for the store to go quiet: %w", err)
		}
		if ended-began > period/4+cpuSlack || !reflect.DeepEqual(stats, last) {
			last, same = stats, -1
		}
	}
	return nil
}

// BraidOwed returns the bytes of log that Braid has yet to take into a checkpoint, and those that it has yet to sort.
func BraidOwed(db *braid.Store) (int64, error) {
	stats, err := db.Stats(context.Background())
	return int64(stats.Written-stats.Checkpointed) + stats.UnsortedBytes, err
}
