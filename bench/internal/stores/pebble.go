package stores

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/braidlog/braid/bench/internal/harness"
)

// pebbleStore is a message store on Pebble. Each append is one batch that writes all three indexes.
//
// A durable append commits with pebble.Sync, which promises what Braid's default mode does. An async
// one commits with pebble.NoSync, the nearest that Pebble has, which promises less than Braid's
// async mode: the write may still be in a buffer of the process, so kill -9 can lose it, and no
// timer bounds what a power cut loses.
//
// Pebble is spared more that Braid pays for. The flushes and compactions still owed after the final
// sync are not timed. Queues' next offsets are in a slice, not found by name nor recovered at open.
// Concurrent writers share a groupCommit, which on few cores is faster than Pebble's own pipeline.
type pebbleStore struct {
	groupCommit
	sequencer
	db    *pebble.DB
	mode  *pebble.WriteOptions
	names []string

	pebbleReader
}

func pebbleOptions() *pebble.Options {
	o := &pebble.Options{
		Comparer:           pebbleComparer(),
		FormatMajorVersion: pebble.FormatNewest,
		Logger:             quietLogger{pebble.DefaultLogger},
		// Room for the memtables and every block of a full-sized row, as Braid has in the page cache.
		CacheSize: 1 << 30,
		// Large memtables and a deep L0, so that a burst of writes is not stalled.
		MemTableSize:                64 << 20,
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       1000,
		MaxOpenFiles:                16384,
		// Compactions leave a processor to the writer.
		CompactionConcurrencyRange: func() (int, int) { return 1, max(1, runtime.GOMAXPROCS(0)-1) },
	}
	for i := range o.Levels {
		o.Levels[i].BlockSize = 32 << 10
		o.Levels[i].IndexBlockSize = 256 << 10
		o.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return o
}

// pebbleComparer orders keys bytewise, and tells Pebble which part of a key its bloom filters are
// to hold: the part that a query knows. That is all of a byOffset key, and the rest without the
// number. Pebble also passes keys that it has shortened to serve as separators.
func pebbleComparer() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "braid.bench"
	c.Split = func(key []byte) int {
		if len(key) < headBytes || keySpace(key[0]) == byOffset {
			return len(key)
		}
		return min(len(key), headBytes+int(key[1]))
	}
	return &c
}

// quietLogger passes on errors only.
type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func openPebble(c harness.StoreConfig) (harness.Store, error) {
	db, err := pebble.Open(c.Dir, pebbleOptions())
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	s := &pebbleStore{db: db, mode: pebble.NoSync, names: c.Queues, sequencer: newSequencer(c)}
	s.groupCommit = groupCommit{commit: s.AppendBatch, concurrent: c.Concurrent}
	if c.Durability == harness.Durable {
		s.mode = pebble.Sync
	}
	return s, nil
}

func (s *pebbleStore) AppendBatch(batch []harness.Message, offsets []int64) (err error) {
	b := s.db.NewBatch() // from Pebble's pool
	for i := range batch {
		offsets[i], err = s.add(b, batch[i])
		if err != nil {
			return errors.Join(err, b.Close())
		}
	}
	err = b.Commit(s.mode)
	return errors.Join(err, b.Close())
}

// add gives a message its offset and puts its entries into a batch.
func (s *pebbleStore) add(b *pebble.Batch, m harness.Message) (offset int64, err error) {
	offset, latest := s.next(m)
	sequence := s.sequence

	var key [64]byte
	var value [256]byte
	queue := s.names[m.Queue]
	at := appendIndexKey(key[:0], byOffset, queue, uint64(offset))
	op := b.SetDeferred(len(at), valueBytes(m)) // so that the body is copied once
	copy(op.Key, at)
	appendValue(op.Value[:0], m)
	if err := op.Finish(); err != nil {
		return 0, err
	}
	place := append(binary.BigEndian.AppendUint64(value[:0], uint64(offset)), queue...)
	err = b.Set(appendIndexKey(key[:0], byKey, m.Key, ^sequence), place, nil)
	if err == nil && latest {
		err = b.Set(appendIndexKey(key[:0], byTime, queue, uint64(m.UnixNanos)), place[:numberBytes], nil)
	}
	return offset, err
}

// Sync syncs the write-ahead log, which is all that durability needs.
func (s *pebbleStore) Sync() error { return s.db.LogData(nil, pebble.Sync) }

// Compact compacts everything into one level, so that a read has no levels to merge.
func (s *pebbleStore) Compact() error {
	if err := s.db.Flush(); err != nil {
		return fmt.Errorf("flush: %w", err)
	}
	if err := s.db.Compact(context.Background(), []byte{0}, []byte{math.MaxUint8}, true); err != nil {
		return fmt.Errorf("compact: %w", err)
	}
	return nil
}

func (s *pebbleStore) Owed() (int64, error) { return PebbleOwed(s.db), nil }

// PebbleOwed returns the bytes that Pebble has yet to flush, and its estimate of the compactions that are due.
func PebbleOwed(db *pebble.DB) int64 {
	m := db.Metrics()
	return int64(m.WAL.Size + m.Compact.EstimatedDebt)
}

func (s *pebbleStore) Close() error { return errors.Join(s.closeIterators(), s.db.Close()) }
