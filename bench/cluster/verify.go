package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/braidlog/braid/bench/internal/harness"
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

// receipts are the offsets that each writer was given, in order. A harness.Ledger does not serve here: it needs a
// dataset of known size and offsets from 0 without gaps, whereas these writers go on for a time, on any system.
type receipts [][]int64

// verify checks that each replica has every acknowledged message once, whole and at the offset that its writer
// was given, and has nothing else.
func (r receipts) verify(ctx context.Context, s system) error {
	for node := range nodes {
		if err := r.verifyReplica(ctx, s, node); err != nil {
			return fmt.Errorf("node %d: %w", node, err)
		}
	}
	return nil
}

func (r receipts) verifyReplica(ctx context.Context, s system, node int) error {
	seen := make([]int, len(r))
	var want message
	err := s.replica(ctx, node, func(offset int64, key, body []byte) error {
		if len(key) != keyBytes || binary.BigEndian.Uint32(key[8:]) >= uint32(len(r)) {
			return harness.Wrongf("no writer sent the key %x, at offset %d", key, offset)
		}
		writer := int(binary.BigEndian.Uint32(key[8:]))
		serial := seen[writer] // a writer waits for each message, so its next is the only one that may come
		seen[writer]++
		want.fill(writer, serial)
		switch {
		case serial >= len(r[writer]):
			return harness.Wrongf("offset %d is one more than writer %d sent", offset, writer)
		case !bytes.Equal(key, want.key()) || !bytes.Equal(body, want.body()):
			return harness.Wrongf("offset %d is not message %d of writer %d", offset, serial, writer)
		case offset != r[writer][serial]:
			return harness.Wrongf("offset %d was acknowledged as %d", offset, r[writer][serial])
		}
		return nil
	})
	if err != nil {
		return err
	}
	for writer := range r {
		if seen[writer] < len(r[writer]) {
			return harness.Wrongf("it has %d of writer %d's %d messages", seen[writer], writer, len(r[writer]))
		}
	}
	return nil
}
