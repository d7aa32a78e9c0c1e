package diskbench

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/braidlog/braid"
)

const (
	topic       = "bench"
	queues      = 8
	keyBytes    = 16
	batchLength = 100
	pageLength  = 20
	// overheadBytes is about what a message takes on disk besides its body.
	overheadBytes = 100
	poolBytes     = 1<<20 + 1
)

// ErrWrong is an answer that differs from what was appended.
var ErrWrong = errors.New("the store has given a wrong answer")

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A workload is messages that follow from their numbers. With one writer, message n has the offset
// n/queues in queue n%queues.
type workload struct {
	ctx       context.Context
	store     *braid.Store
	queues    [queues]*braid.Queue
	bodyBytes int
	pool      []byte // incompressible
	stored    int64  // by asyncAppends
}

func newWorkload(ctx context.Context, s *braid.Store, bodyBytes int) *workload {
	w := &workload{ctx: ctx, store: s, bodyBytes: bodyBytes, pool: make([]byte, poolBytes+bodyBytes)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(w.pool) // never fails
	for i := range w.queues {
		w.queues[i] = s.Queue(topic, strconv.Itoa(i))
	}
	return w
}

func timeOf(n int64) time.Time { return epoch.Add(time.Duration(n) * time.Millisecond) }

func (w *workload) body(n int64) []byte { return w.pool[n*int64(w.bodyBytes)%poolBytes:][:w.bodyBytes] }

func keyOf(n int64, key *[keyBytes]byte) []byte {
	binary.BigEndian.PutUint64(key[8:], uint64(n))
	return key[:]
}

func (w *workload) message(n int64, key *[keyBytes]byte) braid.Message {
	return braid.Message{Key: keyOf(n, key), Body: w.body(n), Time: timeOf(n)}
}

func (w *workload) fitting() int64 { return MaxBytes / int64(w.bodyBytes+overheadBytes) }

func (w *workload) sync() error { return w.store.Sync(w.ctx) }

func (w *workload) check(n int64, got *braid.Record) error {
	if int64(got.Offset) != n/queues || !bytes.Equal(got.Body, w.body(n)) {
		return fmt.Errorf("%w for message %d", ErrWrong, n)
	}
	return nil
}

func (w *workload) appends(work string, writers int) row {
	keys := make([][keyBytes]byte, 1)
	return row{work: work, unit: "messages", callers: writers, perCall: 1, most: w.fitting(), call: func(n int64) error {
		key := &keys[0]
		if writers > 1 {
			key = new([keyBytes]byte)
		}
		_, err := w.queues[n%queues].Append(w.ctx, w.message(n, key))
		return err
	}}
}

func (w *workload) asyncAppends() row {
	r := w.appends("async appends", 1)
	call := r.call
	r.sampled = true
	r.finish = w.sync
	r.call = func(n int64) error {
		w.stored = n + 1
		return call(n)
	}
	return r
}

func (w *workload) batches() row {
	const batchBytes = 16 << 20
	length := max(min(batchLength, batchBytes/max(w.bodyBytes, 1)), 1)
	var b braid.Batch
	var key [keyBytes]byte
	work := fmt.Sprintf("async batches of %d", length)
	return row{work: work, unit: "messages", callers: 1, perCall: length, most: w.fitting() / int64(length), finish: w.sync, call: func(batch int64) error {
		b.Reset()
		for n := batch * int64(length); b.Len() < length; n++ {
			if err := b.Append(topic, strconv.Itoa(int(n%queues)), w.message(n, &key)); err != nil {
				return err
			}
		}
		_, err := w.store.Write(w.ctx, &b)
		return err
	}}
}

// query returns a row that asks about stored messages at random.
func (w *workload) query(work, unit string, ask func(n int64) error) row {
	random := rand.New(rand.NewPCG(1, 1))
	return row{
		work: work, unit: unit, callers: 1, perCall: 1, most: math.MaxInt64, sampled: true,
		call: func(int64) error { return ask(random.Int64N(w.stored)) },
	}
}

// reads goes through the first queue in stretches, from its start again when it ends.
func (w *workload) reads() row {
	depth := (w.stored + queues - 1) / queues
	length := min(depth, 10_000)
	return row{work: "reading in order", unit: "messages", callers: 1, perCall: int(length), most: math.MaxInt64, call: func(stretch int64) error {
		offset := stretch % (depth / length) * length
		end := offset + length
		for r, err := range w.queues[0].Read(w.ctx, braid.Offset(offset), braid.Limit(int(length))) {
			if err != nil {
				return err
			}
			if err := w.check(offset*queues, &r); err != nil {
				return err
			}
			offset++
		}
		if offset != end {
			return fmt.Errorf("%w: a queue ends at offset %d", ErrWrong, offset)
		}
		return nil
	}}
}

func (w *workload) pages() row {
	return w.query("pages of 20, backward", "pages", func(n int64) error {
		page, err := w.queues[n%queues].Before(w.ctx, braid.Offset(n/queues+1), pageLength)
		if err != nil {
			return err
		}
		if int64(len(page)) != min(n/queues+1, pageLength) {
			return fmt.Errorf("%w: a page of %d", ErrWrong, len(page))
		}
		return w.check(n, &page[len(page)-1])
	})
}

func (w *workload) lookups() row {
	var key [keyBytes]byte
	return w.query("key lookups", "lookups", func(n int64) error {
		for r, err := range w.store.Lookup(w.ctx, topic, keyOf(n, &key)) {
			if err != nil {
				return err
			}
			return w.check(n, &r)
		}
		return fmt.Errorf("%w: the key of message %d is not found", ErrWrong, n)
	})
}

func (w *workload) seeks() row {
	return w.query("time seeks", "seeks", func(n int64) error {
		offset, found, err := w.queues[n%queues].OffsetAt(w.ctx, timeOf(n))
		if err == nil && (!found || int64(offset) != n/queues) {
			return fmt.Errorf("%w for the time of message %d", ErrWrong, n)
		}
		return err
	})
}
