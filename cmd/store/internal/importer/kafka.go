package importer

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/braidlog/braid"
)

// A partition is the directory of one Kafka log.
type partition struct {
	dir             string
	id              queueID
	segments, swaps []*logFile
	replaced        int64 // files that a broker would delete when it starts
	orphans         []orphan
}

// A kafkaReader reads each partition twice. The survey checks it and learns from the markers how
// its transactions end, so no index file is needed. The second pass takes what a consumer with
// isolation.level=read_committed sees.
type kafkaReader struct {
	to       *sink
	meter    meter
	unpacker unpacker
	message  message
}

// importPartition returns the last stable offset, which becomes the queue's next, and the log end offset. Going on to
// the log's end would shut out the messages of open transactions, once they are committed.
func (r *kafkaReader) importPartition(ctx context.Context, p *partition, start int64) (stable, end int64, err error) {
	r.to.skip(skipReplaced, p.replaced)
	var txns transactions
	end, err = r.survey(ctx, p.segments, &txns)
	if err != nil {
		return 0, 0, err
	}
	if err := p.checkOrphans(r.to, start); err != nil {
		return 0, 0, err
	}
	if len(p.segments) > 0 {
		start = max(start, p.segments[0].base)
	}
	stable = max(start, min(end, txns.firstOpen()))
	if stable < end {
		r.to.warnf("%s: a transaction is still open at offset %d, so the log is imported up to there; import again once it has ended", p.dir, stable)
	}
	if err := r.to.begin(ctx, p.id, braid.Offset(start)); err != nil {
		return 0, 0, fmt.Errorf("%s: %w", p.dir, err)
	}
	txns.rewind()
	err = r.eachBatch(ctx, p, func(b *kafkaBatch) error { return r.importBatch(ctx, p.id, b, &txns, start, stable) })
	if err != nil {
		return 0, 0, err
	}
	return stable, max(start, end), r.to.end(ctx, p.id, braid.Offset(stable))
}

// eachBatch visits the batches that the survey has found.
func (r *kafkaReader) eachBatch(ctx context.Context, p *partition, visit func(*kafkaBatch) error) error {
	for _, segment := range p.segments {
		err := segment.read(func(w *window) error {
			position, _, err := walkKafka(w, func(b *kafkaBatch) error {
				r.meter.add(b.size)
				if err := visit(b); err != nil {
					return err
				}
				return ctx.Err()
			})
			if isFlaw(err) {
				return w.at(position).wrap(damagedf("it changed during the import: %w", err))
			}
			return err
		})
		if err != nil {
			return err
		}
		r.meter.add(segment.info.Size() - segment.end)
	}
	return nil
}

// survey cuts each segment's end to its last batch, and returns the log end offset.
func (r *kafkaReader) survey(ctx context.Context, segments []*logFile, txns *transactions) (end int64, err error) {
	torn := false
	for i, segment := range segments {
		if torn {
			continue // the rest are empty, and a broker would delete them
		}
		if segment.base < end {
			return 0, segment.at(0).wrap(damagedf("the segment starts at offset %d, but the one before it goes up to %d",
				segment.base, end-1))
		}
		err := segment.read(func(w *window) error {
			position, next, err := walkKafka(w, func(b *kafkaBatch) error {
				r.meter.add(b.size)
				if _, err := txns.follow(b, &r.unpacker); err != nil {
					return err
				}
				return ctx.Err()
			})
			if isFlaw(err) {
				torn, err = r.classifyTail(ctx, w, position, next, err, segments[i+1:])
			}
			r.meter.add(segment.info.Size() - position)
			segment.end = position
			segment.next = next
			end = next
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return end, nil
}

// classifyTail decides what the bytes after a segment's last good batch are: space that was allocated
// ahead, a torn write, or damage.
func (r *kafkaReader) classifyTail(
	ctx context.Context, w *window, position, next int64, why error, later []*logFile,
) (torn bool, err error) {
	written, err := w.written(ctx, position)
	switch {
	case err != nil:
		return false, err
	case written == position && len(later) > 0 && later[0].base > next:
		// A roll starts the next segment at the offset reached, and the cleaner leaves no zeros.
		return false, w.at(position).wrap(damagedf("zeros stand where offsets %d to %d should be", next, later[0].base-1))
	case written == position:
		return false, nil
	}
	// A segment that was rolled had its batches whole, but a crash may have kept the empty successor
	// and lost their end.
	damaged := len(later) > 0 && (sizeOf(later) > 0 || !errors.Is(why, flawCutShort))
	if !damaged {
		damaged, err = w.intactIn(ctx, position+1, written, kafkaMagic, kafkaMagicAt,
			func(candidate int64) (bool, int64, error) {
				b, err := readKafkaBatch(w, candidate, next+1)
				return err == nil, b.size, err
			})
	}
	switch {
	case err != nil:
		return false, err
	case damaged:
		return false, w.at(position).wrap(damagedf("%w", why))
	}
	r.to.tornTail(w.at(position), written-position, why)
	return true, nil
}

func (r *kafkaReader) importBatch(
	ctx context.Context, id queueID, b *kafkaBatch, txns *transactions, start, stable int64,
) error {
	aborted, err := txns.follow(b, &r.unpacker)
	switch {
	case err != nil:
		return err
	case b.is(kafkaControl):
		r.to.skip(skipControl, b.count)
	case b.next <= start:
		r.to.skip(skipBelowStart, b.count)
	case aborted:
		r.to.skip(skipAborted, b.count)
	case b.next > stable:
		r.to.skip(skipUnstable, b.count)
	default:
		return b.each(&r.unpacker, func(record *kafkaRecord) error {
			if record.offset < start {
				r.to.skip(skipBelowStart, 1)
				return nil
			}
			m := &r.message
			m.queue = id
			m.offset = braid.Offset(record.offset)
			m.at = b.at
			m.Key = record.key
			m.Body = record.value
			m.Time = r.to.timeOf(b.at, record.time)
			m.Headers = m.Headers[:0]
			for _, h := range record.headers {
				m.Headers = append(m.Headers, braid.Header{Key: r.to.textOf(b.at, h.name), Value: h.value})
			}
			return r.to.put(ctx, m)
		})
	}
	return nil
}

// The types of control record that end a transaction.
const (
	markerAbort  = 0
	markerCommit = 1
)

// transactions numbers a log's transactions in the order in which they begin. Both passes arrive at
// the same numbers, so one that has ended costs a bit.
type transactions struct {
	open    map[int64]transaction // by producer
	begun   int64
	aborted []uint64
}

type transaction struct{ number, firstOffset int64 }

// rewind starts the second pass.
func (t *transactions) rewind() {
	t.open = nil
	t.begun = 0
}

// follow takes the log's next batch, and reports whether its transaction is known to be aborted.
func (t *transactions) follow(b *kafkaBatch, u *unpacker) (aborted bool, err error) {
	txn, open := t.open[b.producer]
	switch {
	case !b.is(kafkaTransactional) || b.count == 0: // an empty batch may have outlived its marker
		return false, nil
	case b.is(kafkaControl):
		return false, b.each(u, func(marker *kafkaRecord) error {
			key := fields{rest: marker.key}
			key.int16() // the version
			kind := key.int16()
			if key.bad {
				return b.at.wrap(damagedf("a control record's key has %d bytes", len(marker.key)))
			}
			if open && kind == markerAbort {
				t.aborted[txn.number/64] |= 1 << (txn.number % 64)
			}
			if kind == markerAbort || kind == markerCommit {
				delete(t.open, b.producer)
			}
			return nil
		})
	case !open:
		if t.open == nil {
			t.open = map[int64]transaction{}
		}
		txn = transaction{t.begun, b.first}
		t.open[b.producer] = txn
		t.begun++
		if txn.number/64 == int64(len(t.aborted)) {
			t.aborted = append(t.aborted, 0)
		}
	}
	return t.aborted[txn.number/64]&(1<<(txn.number%64)) != 0, nil
}

func (t *transactions) firstOpen() int64 {
	first := int64(math.MaxInt64)
	for _, txn := range t.open {
		first = min(first, txn.firstOffset)
	}
	return first
}
