package view

import "math/bits"

// A filter says of most keys that a file lacks them, from one small block. It is a Bloom filter of filterKeyBits for
// each key, in which a key's hash chooses a block and then filterProbes bits of it. About one absent key in 80 passes.
const (
	filterBlockBytes = 32
	filterKeyBits    = 10
	filterProbes     = 6
)

// FilterBytes returns the size of a filter for so many keys.
func FilterBytes(keys int) int {
	const blockBits = 8 * filterBlockBytes
	return (keys*filterKeyBits + blockBits - 1) / blockBits * filterBlockBytes
}

// locate returns where a hash's block starts in a filter of some length, and a byte for each of its bits. It mixes
// the hash first, since callers keep only some of its bits, and sort by those.
func locate(hash uint64, length int64) (start int64, probes uint64) {
	const odd = 0x9e3779b97f4a7c15
	mixed := hash * odd
	block, _ := bits.Mul64(mixed, uint64(length)/filterBlockBytes)
	return int64(block) * filterBlockBytes, (mixed ^ mixed>>32) * odd >> (64 - 8*filterProbes)
}

// AddToFilter makes a filter pass a hash.
func AddToFilter(filter []byte, hash uint64) {
	start, probes := locate(hash, int64(len(filter)))
	block := (*[filterBlockBytes]byte)(filter[start:])
	for range filterProbes {
		block[byte(probes)/8] |= 1 << (probes % 8)
		probes >>= 8
	}
}

// A Filter is a filter in a file.
type Filter struct{ blocks Section }

// OpenFilter opens a section that holds a filter.
func OpenFilter(s Section) (Filter, error) {
	if s.Len()%filterBlockBytes != 0 {
		return Filter{}, s.Malformed()
	}
	return Filter{s}, nil
}

// Touch starts to bring in the block of a hash.
func (f *Filter) Touch(hash uint64) {
	start, _ := locate(hash, f.blocks.Len())
	f.blocks.Touch(start, filterBlockBytes)
}

// Passes reports whether a hash may have been added. Only a refusal has to be proved by checked bytes.
func (f *Filter) Passes(hash uint64) (bool, error) {
	if f.blocks.Len() == 0 {
		return false, nil
	}
	start, probes := locate(hash, f.blocks.Len())
	block := (*[filterBlockBytes]byte)(f.blocks.Peek(start, filterBlockBytes))
	all := byte(1)
	for range filterProbes {
		all &= block[byte(probes)/8] >> (probes % 8)
		probes >>= 8
	}
	if all != 0 {
		return true, nil
	}
	_, err := f.blocks.Read(start, filterBlockBytes)
	return false, err
}
