package studies

import (
	"context"
	"fmt"
	"runtime"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// dedupeKeys appends each message with a dedupe key of its own, and then all of them again in another
// order, before and after reopening. The messages have no Key, so the key index plays no part.
func dedupeKeys(t *harness.Trial) ([]Figure, error) {
	n := t.Data.Messages()
	d := deduper{t, make([]braid.Offset, n), make([]braid.Offset, t.Data.Queues)}
	var figures []Figure
	heap := machine.LiveHeapBytes()
	err := t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		fresh, err := measureRate(t, n, func(i int) error { return d.appendNew(db, i) })
		if err != nil {
			return err
		}
		figures = append(figures, measured("new keys: appends/s", fresh), heapSince("live heap after writing", heap))
		again, err := d.repeatAll(db)
		figures = append(figures, measured("duplicates: appends/s", again))
		return err
	})
	if err != nil {
		return nil, err
	}
	more, err := measureReopened(t, func(db *braid.Store, heap int64) ([]Figure, error) {
		again, err := d.repeatAll(db)
		return []Figure{
			measured("duplicates after reopening: appends/s", again), heapSince("live heap after those", heap),
		}, err
	})
	runtime.KeepAlive(&d) // or its slices would count as heap that the store has freed
	return append(figures, more...), err
}

type deduper struct {
	*harness.Trial
	offsets []braid.Offset // by message
	next    []braid.Offset // by queue
}

func (d *deduper) append(db *braid.Store, i int) (braid.Receipt, error) {
	m := d.Data.Message(i)
	return db.Queue(harness.Topic, d.Data.Names[m.Queue]).Append(context.Background(), braid.Message{Body: m.Body},
		braid.DedupeKey(string(m.Key)))
}

func (d *deduper) appendNew(db *braid.Store, i int) error {
	next := &d.next[d.Data.QueueOf[i]]
	r, err := d.append(db, i)
	if err == nil && (r.Duplicate || r.Offset != *next) {
		return fmt.Errorf("new message %d has the receipt %+v, want offset %d", i, r, *next)
	}
	d.offsets[i], *next = *next, *next+1
	return err
}

// repeatAll returns the rate of duplicates, each of which must get its first receipt and add nothing.
func (d *deduper) repeatAll(db *braid.Store) (float64, error) {
	n := d.Data.Messages()
	rate, err := measureRate(d.Trial, n, func(turn int) error {
		i := scattered(turn, n)
		r, err := d.append(db, i)
		if err == nil && (!r.Duplicate || r.Offset != d.offsets[i]) {
			return fmt.Errorf("repeated message %d has the receipt %+v, want a duplicate at %d", i, r, d.offsets[i])
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return rate, checkDepth(db, d.Data.Names, d.Data.Depth)
}

// checkDepth checks that each of the main topic's queues has had so many messages.
func checkDepth(db *braid.Store, queues []string, depth int) error {
	for _, name := range queues {
		info, err := db.Queue(harness.Topic, name).Info(context.Background())
		if err != nil {
			return err
		}
		if info.Next != braid.Offset(depth) || info.Messages != int64(depth) {
			return fmt.Errorf("got %+v, want %d messages", info, depth)
		}
	}
	return nil
}
