package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
)

const (
	keyBytes  = 16
	bodyBytes = 128
)

// A message is a key and then a body. It is random but for the key's last 8 bytes, which are the seed of the rest:
//
//	random (8) | writer (4) | how many that writer had sent before (4) | random (128)
type message [keyBytes + bodyBytes]byte

func (m *message) key() []byte  { return m[:keyBytes] }
func (m *message) body() []byte { return m[keyBytes:] }

func (m *message) fill(writer, serial int) {
	seed := uint64(writer)<<32 | uint64(serial)
	random := rand.NewPCG(seed, ^seed)
	for i := 0; i < len(m); i += 8 {
		binary.BigEndian.PutUint64(m[i:], random.Uint64())
	}
	binary.BigEndian.PutUint64(m[8:], seed)
}

// visitJoined is for systems that keep a key and its body as one value.
func visitJoined(visit visitor, offset int64, value []byte) error {
	split := min(keyBytes, len(value))
	return visit(offset, value[:split], value[split:])
}

// errWrong is a system that has not kept what it acknowledged.
var errWrong = errors.New("wrong result")

// A ledger has the offsets that each writer was given, in order.
type ledger [][]int64

// verify checks that each replica has every acknowledged message once, whole and at the offset that its writer
// was given, and has nothing else.
func (l ledger) verify(ctx context.Context, s system) error {
	for node := range nodes {
		if err := l.verifyReplica(ctx, s, node); err != nil {
			return fmt.Errorf("node %d: %w", node, err)
		}
	}
	return nil
}

func (l ledger) verifyReplica(ctx context.Context, s system, node int) error {
	seen := make([]int, len(l))
	var want message
	err := s.replica(ctx, node, func(offset int64, key, body []byte) error {
		if len(key) != keyBytes || binary.BigEndian.Uint32(key[8:]) >= uint32(len(l)) {
			return fmt.Errorf("%w: no writer sent the key %x, at offset %d", errWrong, key, offset)
		}
		writer := int(binary.BigEndian.Uint32(key[8:]))
		serial := seen[writer] // a writer waits for each message, so its next is the only one that may come
		seen[writer]++
		want.fill(writer, serial)
		switch {
		case serial >= len(l[writer]):
			return fmt.Errorf("%w: offset %d is one more than writer %d sent", errWrong, offset, writer)
		case !bytes.Equal(key, want.key()) || !bytes.Equal(body, want.body()):
			return fmt.Errorf("%w: offset %d is not message %d of writer %d", errWrong, offset, serial, writer)
		case offset != l[writer][serial]:
			return fmt.Errorf("%w: offset %d was acknowledged as %d", errWrong, offset, l[writer][serial])
		}
		return nil
	})
	if err != nil {
		return err
	}
	for writer := range l {
		if seen[writer] < len(l[writer]) {
			return fmt.Errorf("%w: it has %d of writer %d's %d messages", errWrong, seen[writer], writer, len(l[writer]))
		}
	}
	return nil
}
