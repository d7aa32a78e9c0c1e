package view

import (
	"unsafe"

	"github.com/dchest/siphash"

	"github.com/braidlog/braid/commitlog"
)

// A Hash maps bytes to a number that those who lack the store's identity cannot predict. It only
// reads the bytes. No answer depends on its quality, only speed.
type Hash func(seed uint64, b []byte) uint64

// KeyedHash returns the hash of a store: SipHash-2-4, keyed by its identity.
func KeyedHash(id commitlog.StoreID) Hash {
	k0, k1 := id.Halves()
	return func(seed uint64, b []byte) uint64 { return siphash.Hash(k0^seed, k1, b) }
}

// OfString hashes a string without copying it.
func (h Hash) OfString(s string) uint64 { return h(0, unsafe.Slice(unsafe.StringData(s), len(s))) }
