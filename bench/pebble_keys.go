package main

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
)

// A pebbleIndex is one of the three key spaces that stand for Braid's log and views. Every key is
//
//	index (1) | length of topic, 0 and name (1) | topic | 0 | name | number (8)
//
// with the number big-endian, so that the entries of a name lie together and in order.
//
//	index      name   number             value
//	byOffset   queue  offset             time (8) | key length (uvarint) | key | body
//	byKey      key    ^sequence number   offset (8) | queue
//	byTime     queue  time               offset (8)
//
// The sequence number keeps every version of a key, newest first.
type pebbleIndex byte

const (
	byOffset pebbleIndex = iota + 1
	byKey
	byTime
)

const (
	pebbleHeadBytes   = 2
	pebbleNumberBytes = 8
)

func appendPebbleKey[Name string | []byte](b []byte, index pebbleIndex, name Name, number uint64) []byte {
	b = append(b, byte(index), byte(len(topic)+1+len(name)))
	b = append(b, topic+"\x00"...)
	b = append(b, name...)
	return binary.BigEndian.AppendUint64(b, number)
}

// pebbleComparer orders keys bytewise, and tells Pebble which part of a key its bloom filters are
// to hold: the part that a query knows. That is all of a byOffset key, and the rest without the
// number. Pebble also passes keys that it has shortened to serve as separators.
func pebbleComparer() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "braid.bench"
	c.Split = func(key []byte) int {
		if len(key) < pebbleHeadBytes || pebbleIndex(key[0]) == byOffset {
			return len(key)
		}
		return min(len(key), pebbleHeadBytes+int(key[1]))
	}
	return &c
}

func appendPebbleMessage(b []byte, m message) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(m.unixNanos))
	b = binary.AppendUvarint(b, uint64(len(m.key)))
	return append(append(b, m.key...), m.body...)
}

// decodePebbleMessage returns a record that points into the value of a byOffset entry.
func decodePebbleMessage(key, value []byte) record {
	keyLength, n := binary.Uvarint(value[pebbleNumberBytes:])
	content := value[pebbleNumberBytes+n:]
	return record{
		offset:    int64(binary.BigEndian.Uint64(key[len(key)-pebbleNumberBytes:])),
		unixNanos: int64(binary.BigEndian.Uint64(value)),
		key:       content[:keyLength:keyLength],
		body:      content[keyLength:],
	}
}
