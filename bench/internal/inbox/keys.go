package inbox

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	fewKeys = 1000
	// messagesPerKey gives the larger queue a million keys, at the full size.
	messagesPerKey        = 5
	stateTopic, stateName = "state", "all"
)

// A keyedQueue is a store that has one queue in a compacted topic. Its keys were written in no order.
type keyedQueue struct {
	db     *braid.Store
	text   *harness.Text
	sorted []uint64 // the keys
	random *rand.Rand
	page   []braid.Record
}

func keyText(key uint64) []byte { return fmt.Appendf(nil, "%016x", key) }

func openKeyedQueue(o *Orders, keys int, text *harness.Text) (*keyedQueue, error) {
	q := &keyedQueue{text: text, random: rand.New(rand.NewPCG(o.Seed, 0))}
	for i := range keys {
		q.sorted = append(q.sorted, harness.Scramble(o.Seed<<32+uint64(i)))
	}
	dir, _, err := loadOnce(o, fmt.Sprint("keys-", keys), func(dir string) (int, error) {
		return keys, fillBraid(dir, o.QuietPeriod, q.fill)
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(q.sorted)
	q.db, err = braid.Open(dir, braid.Options{})
	return q, err
}

func (q *keyedQueue) fill(db *braid.Store) error {
	if err := db.Configure(ctx, stateTopic, map[string]string{"cleanup.policy": "compact"}); err != nil {
		return err
	}
	for keys := range slices.Chunk(q.sorted, batchLength) {
		var b braid.Batch
		for _, key := range keys {
			if err := b.Append(stateTopic, stateName, braid.Message{Key: keyText(key), Body: q.text.Line(key)}); err != nil {
				return err
			}
		}
		if _, err := db.Write(ctx, &b); err != nil {
			return err
		}
	}
	return nil
}

// readPage times the page after any key, and checks it.
func (q *keyedQueue) readPage() (time.Duration, error) {
	i := q.random.IntN(len(q.sorted) - pageLength)
	after := keyText(q.sorted[i])
	q.page = q.page[:0]
	elapsed, err := harness.Stopwatch(func() error {
		for r, err := range q.db.Queue(stateTopic, stateName).Keys(ctx, braid.AfterKey(after), braid.Limit(pageLength)) {
			if err != nil {
				return err
			}
			q.page = append(q.page, r)
		}
		return nil
	})
	same := slices.EqualFunc(q.page, q.sorted[i+1:][:pageLength], func(r braid.Record, key uint64) bool {
		return bytes.Equal(r.Key, keyText(key)) && bytes.Equal(r.Body, q.text.Line(key))
	})
	if err == nil && !same {
		err = harness.Wrongf("the page after the key %s is %+v", after, q.page)
	}
	return elapsed, err
}

// timeKeys times a page of keys among many and among few.
func timeKeys(o *Orders, text *harness.Text) (_ Row, err error) {
	var calls []timedCall
	for _, keys := range []int{max(o.Messages/messagesPerKey, 2*fewKeys), fewKeys} {
		q, openErr := openKeyedQueue(o, keys, text)
		if openErr != nil {
			return Row{}, openErr
		}
		defer func() { err = errors.Join(err, q.db.Close()) }()
		calls = append(calls, timedCall{fmt.Sprint(keys, " keys"), q.readPage})
	}
	seconds, err := takeTurns(o, KeysName, calls)
	if err != nil {
		return Row{}, err
	}
	return Row{Name: KeysName, Braid: timingOf(seconds[0], seconds[1])}, nil
}
