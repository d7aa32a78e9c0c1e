package chatstores

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/stores"
)

// pebbleEngine is Pebble with its "good" compression, which is zstd in the lowest levels, and with bloom filters.
//
// A writer locks its conversation, reads what it needs and commits a batch of its own. So a read of the disk holds up
// no other writer, and Pebble's pipeline shares the syncs.
type pebbleEngine struct {
	db      *pebble.DB
	loading bool
	seed    maphash.Seed
	locks   [4096]sync.Mutex
}

func openPebble(c chat.Config) (chat.Store, error) {
	o := &pebble.Options{
		FormatMajorVersion:          pebble.FormatNewest,
		Logger:                      quietLogger{pebble.DefaultLogger},
		DisableWAL:                  c.Loading, // A load ends with a flush.
		CacheSize:                   1 << 30,
		MemTableSize:                64 << 20,
		MemTableStopWritesThreshold: 4,
		L0CompactionThreshold:       2,
		L0StopWritesThreshold:       1000,
		MaxOpenFiles:                16384,
		// Compactions leave a processor to the calls.
		CompactionConcurrencyRange: func() (int, int) { return 1, max(1, runtime.GOMAXPROCS(0)-1) },
	}
	if c.MemoryBytes > 0 && !c.Loading { // The page cache gets the rest, and holds blocks compressed.
		o.CacheSize = c.MemoryBytes / 4
		o.MemTableSize = uint64(c.MemoryBytes / 32)
		debug.SetMemoryLimit(debug.SetMemoryLimit(-1) - o.CacheSize) // The cache lies outside Go's heap.
	}
	for i := range o.Levels {
		o.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionGood })
	db, err := pebble.Open(c.Dir, o)
	if err != nil {
		return nil, err
	}
	e := &pebbleEngine{db: db, loading: c.Loading, seed: maphash.MakeSeed()}
	return &kvStore{kvEngine: e, feed: newFeed(), loaded: loadedHeads{}}, nil
}

// quietLogger passes on errors only.
type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func (e *pebbleEngine) view(read func(kvReader) error) error {
	tx := pebbleTx{reader: e.db}
	err := read(&tx)
	return errors.Join(err, tx.release())
}

func (e *pebbleEngine) update(conversation string, write func(kvWriter) error) error {
	lock := &e.locks[maphash.String(e.seed, conversation)%uint64(len(e.locks))]
	lock.Lock()
	defer lock.Unlock()
	tx := pebbleTx{reader: e.db, batch: e.db.NewBatch()}
	err := write(&tx)
	err = errors.Join(err, tx.release())
	if err == nil {
		err = tx.batch.Commit(&pebble.WriteOptions{Sync: !e.loading})
	}
	return errors.Join(err, tx.batch.Close())
}

func (e *pebbleEngine) Owed() (int64, error) { return stores.PebbleOwed(e.db), nil }

// Settle flushes, and waits until no compaction has been seen for a moment.
func (e *pebbleEngine) Settle(time.Duration) error {
	const idleLooks = 5
	if err := e.db.Flush(); err != nil {
		return err
	}
	for idle := 0; idle < idleLooks; idle++ {
		time.Sleep(10 * time.Millisecond)
		if e.db.Metrics().Compact.NumInProgress > 0 {
			idle = -1
		}
	}
	return nil
}

// Compact takes every key to the lowest level, which has the strongest compression.
func (e *pebbleEngine) Compact() error {
	if err := e.db.Flush(); err != nil {
		return err
	}
	return e.db.Compact(context.Background(), []byte{0}, []byte{math.MaxUint8}, true)
}

// FreeBytes returns zero, since a load keeps no write-ahead log.
func (e *pebbleEngine) FreeBytes() (int64, error) { return 0, nil }

func (e *pebbleEngine) Close() error { return e.db.Close() }

type pebbleTx struct {
	reader *pebble.DB // A write never has to read its own batch.
	batch  *pebble.Batch
	lent   io.Closer // of the last value
}

func (tx *pebbleTx) release() error {
	if tx.lent == nil {
		return nil
	}
	lent := tx.lent
	tx.lent = nil
	return lent.Close()
}

func (tx *pebbleTx) get(key []byte) (value []byte, err error) {
	if err := tx.release(); err != nil {
		return nil, err
	}
	value, tx.lent, err = tx.reader.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	return value, err
}

func (tx *pebbleTx) ascend(from []byte, prefix int, visit func(key, value []byte) bool) error {
	const pastEveryKey = "\xff\xff\xff\xff\xff"
	it, err := tx.reader.NewIter(&pebble.IterOptions{
		LowerBound: from, UpperBound: append(from[:prefix:prefix], pastEveryKey...),
	})
	if err != nil {
		return err
	}
	for valid := it.First(); valid && visit(it.Key()[prefix:], it.Value()); {
		valid = it.Next()
	}
	return it.Close()
}

func (tx *pebbleTx) descend(before []byte, prefix int, visit func(key, value []byte) bool) error {
	it, err := tx.reader.NewIter(&pebble.IterOptions{LowerBound: before[:prefix], UpperBound: before})
	if err != nil {
		return err
	}
	for valid := it.Last(); valid && visit(it.Key()[prefix:], it.Value()); {
		valid = it.Prev()
	}
	return it.Close()
}

func (tx *pebbleTx) set(key, value []byte) error { return tx.batch.Set(key, value, nil) }
func (tx *pebbleTx) delete(key []byte) error     { return tx.batch.Delete(key, nil) }
