package chatstores

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/braidlog/braid/bench/internal/chat"
)

const (
	// boltMappingBytes is more than any row takes, since a new mapping waits for all readers.
	boltMappingBytes = 32 << 30
	// A page fault holds one of Go's scheduler slots. With little memory there are many, so bbolt gets more slots.
	boltSchedulerSlots = 16
	// boltLoadFill is how full a B-tree's pages are after inserts in no order. A load in order leaves them so.
	boltLoadFill = 0.7
)

// boltEngine is bbolt with a bucket for each table, and no statistics. Writers share a groupCommit. It has no
// compression, and no checksums on its data.
//
// It syncs its freelist only if the file does not fit in memory. That adds a page to each commit, and spares an Open
// after a kill the minutes that it takes to read the whole file.
type boltEngine struct {
	db      *bolt.DB
	options *bolt.Options
	fill    float64
	writes  groupCommit[*bolt.Tx]
}

func openBolt(c chat.Config) (chat.Store, error) {
	if err := os.MkdirAll(c.Dir, 0o777); err != nil {
		return nil, err
	}
	limited := c.MemoryBytes > 0 && !c.Loading
	options := &bolt.Options{
		NoSync: c.Loading, NoGrowSync: c.Loading, NoFreelistSync: !limited, NoStatistics: true,
		FreelistType: bolt.FreelistMapType, InitialMmapSize: boltMappingBytes,
	}
	db, err := bolt.Open(filepath.Join(c.Dir, "bolt"), 0o666, options)
	if err != nil {
		return nil, err
	}
	e := &boltEngine{db: db, options: options, fill: bolt.DefaultFillPercent}
	if limited {
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), boltSchedulerSlots))
	}
	if c.Loading {
		e.fill = boltLoadFill
		if err := db.Update(createBuckets); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	e.writes.transact = func(write func(*bolt.Tx) error) error { return e.db.Update(write) }
	return &kvStore{kvEngine: e, feed: newFeed(), numbered: true, readsFirst: limited, loaded: loadedHeads{}}, nil
}

func createBuckets(tx *bolt.Tx) error {
	for t := heads; t <= cursors; t++ {
		if _, err := tx.CreateBucket([]byte{byte(t)}); err != nil {
			return err
		}
	}
	return nil
}

func (e *boltEngine) view(read func(kvReader) error) error {
	return e.db.View(func(tx *bolt.Tx) error { return read(&boltTx{tx: tx}) })
}

func (e *boltEngine) update(_ string, write func(kvWriter) error) error {
	return e.writes.do(func(tx *bolt.Tx) error { return write(&boltTx{tx: tx, fill: e.fill}) })
}

// Owed returns zero, since bbolt does nothing in the background.
func (e *boltEngine) Owed() (int64, error) { return 0, nil }

func (e *boltEngine) Settle(time.Duration) error { return nil }

// Compact copies the store into a new file, in order and with full pages.
func (e *boltEngine) Compact() error {
	const transactionBytes = 4 << 20
	path := e.db.Path()
	packed, err := bolt.Open(path+".packed", 0o666, e.options)
	if err != nil {
		return err
	}
	err = bolt.Compact(packed, e.db, transactionBytes)
	err = errors.Join(err, e.db.Close())
	e.db = packed
	if err != nil {
		return err
	}
	return os.Rename(path+".packed", path)
}

// FreeBytes returns the pages that are in no bucket.
func (e *boltEngine) FreeBytes() (free int64, _ error) {
	err := e.db.View(func(tx *bolt.Tx) error {
		free = tx.Size()
		return tx.ForEach(func(_ []byte, b *bolt.Bucket) error {
			stats := b.Stats()
			free -= int64(stats.BranchAlloc + stats.LeafAlloc)
			return nil
		})
	})
	return free, err
}

// Close saves the freelist. Without it, the next Open reads the whole file, as it does after a kill.
func (e *boltEngine) Close() error {
	e.db.NoFreelistSync = false
	e.db.NoSync = false
	err := e.db.Update(func(*bolt.Tx) error { return nil })
	return errors.Join(err, e.db.Close())
}

type boltTx struct {
	tx      *bolt.Tx
	fill    float64 // of the pages that a write splits
	buckets [cursors + 1]*bolt.Bucket
}

// bucket returns the bucket of a key's table, in which the key goes without its first byte.
func (tx *boltTx) bucket(key []byte) *bolt.Bucket {
	t := table(key[0])
	if tx.buckets[t] == nil {
		tx.buckets[t] = tx.tx.Bucket(key[:1])
		tx.buckets[t].FillPercent = tx.fill
	}
	return tx.buckets[t]
}

func (tx *boltTx) get(key []byte) ([]byte, error) { return tx.bucket(key).Get(key[1:]), nil }
func (tx *boltTx) set(key, value []byte) error    { return tx.bucket(key).Put(key[1:], value) }
func (tx *boltTx) delete(key []byte) error        { return tx.bucket(key).Delete(key[1:]) }

func (tx *boltTx) ascend(from []byte, prefix int, visit func(key, value []byte) bool) error {
	c := tx.bucket(from).Cursor()
	key, value := c.Seek(from[1:])
	for bytes.HasPrefix(key, from[1:prefix]) && visit(key[prefix-1:], value) {
		key, value = c.Next()
	}
	return nil
}

func (tx *boltTx) descend(before []byte, prefix int, visit func(key, value []byte) bool) error {
	c := tx.bucket(before).Cursor()
	step := c.Prev
	if after, _ := c.Seek(before[1:]); after == nil {
		step = c.Last
	}
	key, value := step()
	for bytes.HasPrefix(key, before[1:prefix]) && visit(key[prefix-1:], value) {
		key, value = c.Prev()
	}
	return nil
}
