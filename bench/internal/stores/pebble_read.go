package stores

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/braidlog/braid/bench/internal/harness"
)

// pebbleReader is what queries keep between calls. Making an iterator costs about as much as a seek,
// so the same ones serve until the next append.
type pebbleReader struct {
	messages, index *pebble.Iterator // both nil before the first query
	asOf            uint64           // the sequence number when they were made
	key             []byte
	copier
}

// refresh makes sure that the iterators see every append.
func (s *pebbleStore) refresh() (err error) {
	if s.index != nil && s.asOf == s.sequence {
		return nil
	}
	if err := s.closeIterators(); err != nil {
		return err
	}
	s.asOf = s.sequence
	if s.messages, err = s.db.NewIter(nil); err == nil {
		s.index, err = s.db.NewIter(nil)
	}
	return err
}

func (r *pebbleReader) closeIterators() (err error) {
	for _, it := range []*pebble.Iterator{r.messages, r.index} {
		if it != nil {
			err = errors.Join(err, it.Close())
		}
	}
	r.messages, r.index = nil, nil
	return err
}

// own returns a copy of the message that an iterator is at.
func (r *pebbleReader) own(it *pebble.Iterator) harness.Record {
	return decodeValue(it.Key(), r.clone(it.Value()))
}

func (s *pebbleStore) Read(queue int, visit func(harness.Record)) error {
	return s.walk(queue, func(it *pebble.Iterator) { visit(s.own(it)) })
}

func (s *pebbleStore) Scan(queue int, visit func(harness.Record)) error {
	return s.walk(queue, func(it *pebble.Iterator) { visit(decodeValue(it.Key(), it.Value())) })
}

// walk visits each message of a queue, with an iterator bounded to it.
func (s *pebbleStore) walk(queue int, visit func(*pebble.Iterator)) error {
	it, err := s.db.NewIter(&pebble.IterOptions{
		LowerBound: appendIndexKey(nil, byOffset, s.names[queue], 0),
		UpperBound: appendIndexKey(nil, byOffset, s.names[queue], math.MaxUint64),
	})
	if err != nil {
		return err
	}
	for valid := it.First(); valid; valid = it.Next() {
		visit(it)
	}
	return it.Close()
}

func (s *pebbleStore) Newest(queue int, page []harness.Record) ([]harness.Record, error) {
	defer s.endPage(s.beginPage())
	if err := s.refresh(); err != nil {
		return nil, err
	}
	s.key = appendIndexKey(s.key[:0], byOffset, s.names[queue], math.MaxUint64)
	prefix := s.key[:len(s.key)-numberBytes]
	it, first := s.messages, len(page)
	for valid := it.SeekLT(s.key); valid && bytes.HasPrefix(it.Key(), prefix); valid = first > 0 && it.Prev() {
		first--
		page[first] = s.own(it)
	}
	return page[first:], it.Error()
}

func (s *pebbleStore) Lookup(key []byte) (harness.Record, bool, error) {
	if err := s.refresh(); err != nil {
		return harness.Record{}, false, err
	}
	s.key = appendIndexKey(s.key[:0], byKey, key, 0)
	if !s.index.SeekPrefixGE(s.key) {
		return harness.Record{}, false, s.index.Error()
	}
	place := s.index.Value()
	s.key = appendIndexKey(s.key[:0], byOffset, place[numberBytes:], binary.BigEndian.Uint64(place))
	if !s.messages.SeekPrefixGE(s.key) {
		return harness.Record{}, false, errors.Join(fmt.Errorf("key %x leads to no message", key), s.messages.Error())
	}
	return s.own(s.messages), true, nil
}

func (s *pebbleStore) Seek(queue int, unixNanos int64) (int64, bool, error) {
	if err := s.refresh(); err != nil {
		return 0, false, err
	}
	s.key = appendIndexKey(s.key[:0], byTime, s.names[queue], uint64(unixNanos))
	if !s.index.SeekPrefixGE(s.key) {
		return 0, false, s.index.Error()
	}
	return int64(binary.BigEndian.Uint64(s.index.Value())), true, nil
}
