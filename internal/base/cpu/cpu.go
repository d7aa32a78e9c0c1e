// Package cpu provides two operations that reads need and that Go does not offer cheaply: prefetching memory,
// and the checksum of a few dozen bytes.
//
// A read spends most of its time waiting for memory, since a queue's records lie apart. A load would
// bring a record in too, but holds up all that comes after it; a prefetch holds up nothing.
package cpu

import (
	"hash/crc32"
	"unsafe"
)

const (
	// prefetchBytes is the most of one run that is asked for. The hardware follows a longer one itself.
	prefetchBytes = 512
	// prefetchAllBytes is about as much as the processor can have on its way at once.
	prefetchAllBytes = 4 << 10
	// shortBytes is the length up to which the standard library's preparations cost more than they gain.
	shortBytes = 512
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Prefetch starts to bring the first of some bytes into the cache. It is a hint, and never faults.
func Prefetch(b []byte) { prefetch(unsafe.SliceData(b), min(len(b), prefetchBytes)) }

// PrefetchAll is Prefetch for bytes that will be read too quickly for the hardware to keep ahead, as by a checksum.
func PrefetchAll(b []byte) { prefetch(unsafe.SliceData(b), min(len(b), prefetchAllBytes)) }

// PrefetchString is Prefetch for a string.
func PrefetchString(s string) { prefetch(unsafe.StringData(s), min(len(s), prefetchBytes)) }

// PrefetchValue is Prefetch for a variable.
func PrefetchValue[T any](p *T) {
	prefetch((*byte)(unsafe.Pointer(p)), min(int(unsafe.Sizeof(*p)), prefetchBytes))
}

// CRC32C is crc32.Update with Castagnoli's polynomial.
func CRC32C(crc uint32, b []byte) uint32 {
	if hasCRC && len(b) <= shortBytes {
		return ^shortCRC(^crc, unsafe.SliceData(b), len(b))
	}
	return crc32.Update(crc, castagnoli, b)
}
