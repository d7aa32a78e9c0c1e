package stores

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"github.com/braidlog/braid/bench/internal/harness"
)

// boltStore is a message store on bbolt, with a bucket for each of the three indexes. The values are
// those of keySpace, and a key is only
//
//	length of name (1) | name | number (8)
//
// Settings: NoFreelistSync, the hashmap freelist, no statistics, a mapping of 1 GiB from the start,
// and full pages in the buckets that a few queues only append to. Concurrent writers share a
// groupCommit, which unlike DB.Batch never waits on a timer. Queries share one read transaction and
// its cursors. A loaded store is rewritten by Compact, and opened read-only, with no freelist.
//
// A durable append promises what Braid's does. An async one uses NoSync, which survives kill -9 as
// Braid's does, but a power cut may corrupt the whole file. bbolt has no checksums on its data.
// So a variant adds a CRC-32C to the value of each message, and checks it on every read, as Braid does.
type boltStore struct {
	groupCommit
	sequencer
	copier
	db        *bolt.DB
	options   *bolt.Options
	names     []string
	checksums bool

	view    *bolt.Tx // nil between an append and the next query
	cursors [byTime + 1]*bolt.Cursor
	key     []byte
}

// boltFewQueues is the most queues for which a split at the very end of a page pays.
const boltFewQueues = 1000

var errChecksum = errors.New("a message's checksum is wrong")

func openPlainBolt(c harness.StoreConfig) (harness.Store, error) { return openBolt(c, false) }

func openCheckedBolt(c harness.StoreConfig) (harness.Store, error) { return openBolt(c, true) }

func onlyInOrder(w harness.Workload) string {
	if !w.InOrder {
		return "it is for the reads in order"
	}
	return ""
}

func openBolt(c harness.StoreConfig, checksums bool) (harness.Store, error) {
	s := &boltStore{sequencer: newSequencer(c), names: c.Queues, checksums: checksums, options: &bolt.Options{
		NoSync:          c.Durability == harness.Async,
		NoGrowSync:      c.Durability == harness.Async,
		NoFreelistSync:  true,
		NoStatistics:    true,
		FreelistType:    bolt.FreelistMapType,
		InitialMmapSize: 1 << 30,
		ReadOnly:        c.OnlyReads,
	}}
	s.groupCommit = groupCommit{commit: s.AppendBatch, concurrent: c.Concurrent}
	err := os.MkdirAll(c.Dir, 0o777)
	if err == nil {
		s.db, err = bolt.Open(filepath.Join(c.Dir, "bolt"), 0o666, s.options)
	}
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	return s, nil
}

func appendBoltKey[Name string | []byte](b []byte, name Name, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(append(b, byte(len(name))), name...), number)
}

// sameName reports whether a key that a cursor found differs from s.key in its number at most.
func (s *boltStore) sameName(found []byte) bool {
	return bytes.HasPrefix(found, s.key[:len(s.key)-numberBytes])
}

func (s *boltStore) AppendBatch(batch []harness.Message, offsets []int64) error {
	if err := s.endView(); err != nil {
		return err
	}
	return s.db.Update(func(tx *bolt.Tx) (err error) {
		var buckets [byTime + 1]*bolt.Bucket
		for space := byOffset; space <= byTime; space++ {
			if buckets[space], err = tx.CreateBucketIfNotExists([]byte{byte(space)}); err != nil {
				return err
			}
			if space != byKey && len(s.names) <= boltFewQueues {
				buckets[space].FillPercent = 1
			}
		}
		for i := range batch {
			offsets[i], err = s.put(&buckets, batch[i])
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// put adds a message's entries. bbolt copies a key at once, but keeps a value until the commit.
func (s *boltStore) put(buckets *[byTime + 1]*bolt.Bucket, m harness.Message) (int64, error) {
	offset, latest := s.next(m)
	queue := s.names[m.Queue]
	place := append(binary.BigEndian.AppendUint64(s.reserve(numberBytes+len(queue)), uint64(offset)), queue...)
	s.key = appendBoltKey(s.key[:0], queue, uint64(offset))
	if err := buckets[byOffset].Put(s.key, s.encode(m)); err != nil {
		return 0, err
	}
	if err := buckets[byKey].Put(appendBoltKey(s.key[:0], m.Key, ^s.sequence), place); err != nil {
		return 0, err
	}
	if !latest {
		return offset, nil
	}
	return offset, buckets[byTime].Put(appendBoltKey(s.key[:0], queue, uint64(m.UnixNanos)), place[:numberBytes])
}

func (s *boltStore) encode(m harness.Message) []byte {
	value := appendValue(s.reserve(valueBytes(m)+crc32.Size), m)
	if s.checksums {
		value = binary.LittleEndian.AppendUint32(value, crc32.Checksum(value, castagnoli))
	}
	return value
}

// checked returns a message's value without any checksum, or nil if that is wrong.
func (s *boltStore) checked(value []byte) []byte {
	if !s.checksums {
		return value
	}
	return withoutChecksum(value)
}

// withoutChecksum is apart from checked, so that the compiler inlines that and the plain bbolt pays for no call.
func withoutChecksum(value []byte) []byte {
	end := len(value) - crc32.Size
	if crc32.Checksum(value[:end], castagnoli) != binary.LittleEndian.Uint32(value[end:]) {
		return nil
	}
	return value[:end]
}

// Owed returns zero, since bbolt does nothing in the background.
func (s *boltStore) Owed() (int64, error) { return 0, nil }

func (s *boltStore) Sync() error { return s.db.Sync() }

// Compact copies the store into a new file, in order and with full pages.
func (s *boltStore) Compact() error {
	const transactionBytes = 4 << 20
	path := s.db.Path()
	packed, err := bolt.Open(path+".packed", 0o666, s.options)
	if err != nil {
		return fmt.Errorf("open the copy: %w", err)
	}
	if err := errors.Join(bolt.Compact(packed, s.db, transactionBytes), packed.Sync(), packed.Close(),
		s.Close()); err != nil {
		return fmt.Errorf("compact: %w", err)
	}
	if err := os.Rename(path+".packed", path); err != nil {
		return err
	}
	db, err := bolt.Open(path, 0o666, s.options)
	if err != nil {
		return fmt.Errorf("open again: %w", err)
	}
	s.db = db
	return nil
}

func (s *boltStore) beginView() (err error) {
	if s.view != nil {
		return nil
	}
	if s.view, err = s.db.Begin(false); err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	for space := byOffset; space <= byTime; space++ {
		bucket := s.view.Bucket([]byte{byte(space)})
		if bucket == nil {
			return errors.Join(fmt.Errorf("bucket %d is missing", space), s.endView())
		}
		s.cursors[space] = bucket.Cursor()
	}
	return nil
}

func (s *boltStore) endView() (err error) {
	if s.view != nil {
		err, s.view = s.view.Rollback(), nil
	}
	return err
}

func (s *boltStore) Read(queue int, visit func(harness.Record)) error {
	return s.walk(queue, true, visit)
}
func (s *boltStore) Scan(queue int, visit func(harness.Record)) error {
	return s.walk(queue, false, visit)
}

func (s *boltStore) walk(queue int, owned bool, visit func(harness.Record)) error {
	if err := s.beginView(); err != nil {
		return err
	}
	s.key = appendBoltKey(s.key[:0], s.names[queue], 0)
	c := s.cursors[byOffset]
	for k, v := c.Seek(s.key); s.sameName(k); k, v = c.Next() {
		if v = s.checked(v); v == nil {
			return errChecksum
		}
		if owned {
			v = s.clone(v)
		}
		visit(decodeValue(k, v))
	}
	return nil
}

func (s *boltStore) Newest(queue int, page []harness.Record) ([]harness.Record, error) {
	defer s.endPage(s.beginPage())
	if err := s.beginView(); err != nil {
		return nil, err
	}
	s.key = appendBoltKey(s.key[:0], s.names[queue], math.MaxUint64)
	c, first := s.cursors[byOffset], len(page)
	back := c.Prev
	if after, _ := c.Seek(s.key); after == nil {
		back = c.Last
	}
	for k, v := back(); s.sameName(k); k, v = c.Prev() {
		if v = s.checked(v); v == nil {
			return nil, errChecksum
		}
		first--
		page[first] = decodeValue(k, s.clone(v))
		if first == 0 {
			break
		}
	}
	return page[first:], nil
}

func (s *boltStore) Lookup(key []byte) (harness.Record, bool, error) {
	if err := s.beginView(); err != nil {
		return harness.Record{}, false, err
	}
	s.key = appendBoltKey(s.key[:0], key, 0)
	k, place := s.cursors[byKey].Seek(s.key)
	if !s.sameName(k) {
		return harness.Record{}, false, nil
	}
	s.key = appendBoltKey(s.key[:0], place[numberBytes:], binary.BigEndian.Uint64(place))
	k, v := s.cursors[byOffset].Seek(s.key)
	if !bytes.Equal(k, s.key) {
		return harness.Record{}, false, fmt.Errorf("key %x leads to no message", key)
	}
	if v = s.checked(v); v == nil {
		return harness.Record{}, false, errChecksum
	}
	return decodeValue(k, s.clone(v)), true, nil
}

func (s *boltStore) Seek(queue int, unixNanos int64) (int64, bool, error) {
	if err := s.beginView(); err != nil {
		return 0, false, err
	}
	s.key = appendBoltKey(s.key[:0], s.names[queue], uint64(unixNanos))
	k, v := s.cursors[byTime].Seek(s.key)
	if !s.sameName(k) {
		return 0, false, nil
	}
	return int64(binary.BigEndian.Uint64(v)), true, nil
}

func (s *boltStore) Close() error { return errors.Join(s.endView(), s.db.Close()) }
