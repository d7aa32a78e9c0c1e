package stores

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/braidlog/braid/bench/internal/harness"
)

// badgerStore is a message store on Badger, with the entries of keySpace. A byKey entry has the
// number 0: Badger's own versions keep the older places of a key, so a lookup is a filtered Get.
// Of the messages that one batch has with the same key, only the last is indexed.
//
// Settings: managed transactions with no conflict detection or metrics, no compression and so no
// block cache, a deep level 0, and values of over 1 KiB in the value log. Concurrent writers share a
// groupCommit, since Badger syncs once for each transaction. Queries share their iterators, which do
// not prefetch. A loaded store is flattened into one level.
//
// A durable append uses SyncWrites, and promises what Braid's does. An async one is in a mapped log,
// so it survives kill -9 as Braid's does, but no timer bounds what a power cut loses. The flushes
// still owed after the final sync are not timed, and reads verify no checksums.
type badgerStore struct {
	groupCommit
	sequencer
	copier
	db      *badger.DB
	options badger.Options
	names   []string

	view              *badger.Txn // nil between an append and the next query
	forward, backward *badger.Iterator
	key               []byte
}

func openBadger(c harness.StoreConfig) (harness.Store, error) {
	s := &badgerStore{sequencer: newSequencer(c), names: c.Queues}
	s.groupCommit = groupCommit{commit: s.AppendBatch, concurrent: c.Concurrent}
	s.options = badger.DefaultOptions(c.Dir).
		WithSyncWrites(c.Durability == harness.Durable).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithNumVersionsToKeep(math.MaxInt32).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithValueThreshold(1 << 10).
		WithNumLevelZeroTablesStall(1000).
		WithNumCompactors(max(2, runtime.GOMAXPROCS(0)-1)).
		WithLoggingLevel(badger.ERROR)
	var err error
	if s.db, err = badger.OpenManaged(s.options); err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	return s, nil
}

func (s *badgerStore) AppendBatch(batch []harness.Message, offsets []int64) (err error) {
	s.endView()
	txn := s.db.NewTransactionAt(s.sequence, true)
	defer txn.Discard()
	for i := range batch {
		if offsets[i], err = s.put(txn, batch[i]); err != nil {
			return err
		}
	}
	return txn.CommitAt(s.sequence, nil)
}

// put adds a message's entries. Badger keeps their bytes until the commit.
func (s *badgerStore) put(txn *badger.Txn, m harness.Message) (int64, error) {
	const keyRoom = 32
	offset, latest := s.next(m)
	queue := s.names[m.Queue]
	place := append(binary.BigEndian.AppendUint64(s.reserve(numberBytes+len(queue)), uint64(offset)), queue...)
	err := txn.Set(appendIndexKey(s.reserve(keyRoom), byOffset, queue, uint64(offset)),
		appendValue(s.reserve(valueBytes(m)), m))
	if err == nil {
		err = txn.Set(appendIndexKey(s.reserve(keyRoom), byKey, m.Key, 0), place)
	}
	if err == nil && latest {
		err = txn.Set(appendIndexKey(s.reserve(keyRoom), byTime, queue, uint64(m.UnixNanos)), place[:numberBytes])
	}
	return offset, err
}

func (s *badgerStore) Sync() error { return s.db.Sync() }

// Compact closes the store, which is the only way to flush its memtable, and then flattens it.
func (s *badgerStore) Compact() error {
	if err := s.Close(); err != nil {
		return fmt.Errorf("flush: %w", err)
	}
	db, err := badger.OpenManaged(s.options.WithCompactL0OnClose(true))
	if err != nil {
		return fmt.Errorf("open again: %w", err)
	}
	s.db = db
	return db.Flatten(runtime.GOMAXPROCS(0))
}

// Owed returns level 0, and what the other levels have above their targets. Badger does not tell of its memtables.
func (s *badgerStore) Owed() (owed int64, _ error) {
	for _, level := range s.db.Levels() {
		if level.Level == 0 {
			owed += level.Size
		} else {
			owed += max(level.Size-level.TargetSize, 0)
		}
	}
	return owed, nil
}

func (s *badgerStore) beginView() {
	if s.view == nil {
		s.view = s.db.NewTransactionAt(math.MaxUint64, false)
		s.forward = s.view.NewIterator(badger.IteratorOptions{})
		s.backward = s.view.NewIterator(badger.IteratorOptions{Reverse: true})
	}
}

func (s *badgerStore) endView() {
	if s.view != nil {
		s.forward.Close()
		s.backward.Close()
		s.view.Discard()
		s.view = nil
	}
}

// sameName reports whether an iterator is at a key that differs from s.key in its number at most.
func (s *badgerStore) sameName(it *badger.Iterator) bool {
	return it.Valid() && bytes.HasPrefix(it.Item().Key(), s.key[:len(s.key)-numberBytes])
}

func (s *badgerStore) own(item *badger.Item) (r harness.Record, err error) {
	err = item.Value(func(v []byte) error {
		r = decodeValue(item.Key(), s.clone(v))
		return nil
	})
	return r, err
}

func (s *badgerStore) Read(queue int, visit func(harness.Record)) error {
	return s.walk(queue, true, visit)
}
func (s *badgerStore) Scan(queue int, visit func(harness.Record)) error {
	return s.walk(queue, false, visit)
}

func (s *badgerStore) walk(queue int, owned bool, visit func(harness.Record)) error {
	s.beginView()
	s.key = appendIndexKey(s.key[:0], byOffset, s.names[queue], 0)
	it := s.forward
	visitValue := func(v []byte) error {
		if owned {
			v = s.clone(v)
		}
		visit(decodeValue(it.Item().Key(), v))
		return nil
	}
	for it.Seek(s.key); s.sameName(it); it.Next() {
		if err := it.Item().Value(visitValue); err != nil {
			return err
		}
	}
	return nil
}

func (s *badgerStore) Newest(queue int, page []harness.Record) (_ []harness.Record, err error) {
	defer s.endPage(s.beginPage())
	s.beginView()
	s.key = appendIndexKey(s.key[:0], byOffset, s.names[queue], math.MaxUint64)
	it, first := s.backward, len(page)
	for it.Seek(s.key); first > 0 && s.sameName(it); it.Next() {
		first--
		page[first], err = s.own(it.Item())
		if err != nil {
			return nil, err
		}
	}
	return page[first:], nil
}

func (s *badgerStore) Lookup(key []byte) (harness.Record, bool, error) {
	s.beginView()
	s.key = appendIndexKey(s.key[:0], byKey, key, 0)
	item, err := s.view.Get(s.key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return harness.Record{}, false, nil
	}
	if err == nil {
		err = item.Value(func(place []byte) error {
			s.key = appendIndexKey(s.key[:0], byOffset, place[numberBytes:], binary.BigEndian.Uint64(place))
			return nil
		})
	}
	if err == nil {
		item, err = s.view.Get(s.key)
	}
	if err != nil {
		return harness.Record{}, false, err
	}
	r, err := s.own(item)
	return r, err == nil, err
}

func (s *badgerStore) Seek(queue int, unixNanos int64) (offset int64, found bool, err error) {
	s.beginView()
	s.key = appendIndexKey(s.key[:0], byTime, s.names[queue], uint64(unixNanos))
	s.forward.Seek(s.key)
	if !s.sameName(s.forward) {
		return 0, false, nil
	}
	err = s.forward.Item().Value(func(v []byte) error {
		offset = int64(binary.BigEndian.Uint64(v))
		return nil
	})
	return offset, err == nil, err
}

func (s *badgerStore) Close() error {
	s.endView()
	return s.db.Close()
}
