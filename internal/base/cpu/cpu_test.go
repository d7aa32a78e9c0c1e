package cpu

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestCRC32CEqualsTheStandardLibrarys(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	data := make([]byte, 2*shortBytes)
	_, _ = random.Read(data) // never fails
	for start := range 9 {
		for n := range shortBytes + 9 {
			b, seed := data[start:start+n], uint32(random.Uint64())
			Prefetch(b)
			if got, want := CRC32C(seed, b), crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), b); got != want {
				t.Fatalf("%d bytes from %d: got %#x, want %#x", n, start, got, want)
			}
		}
	}
	if Prefetch(nil); CRC32C(7, nil) != 7 {
		t.Error("no bytes have changed a checksum")
	}
}
