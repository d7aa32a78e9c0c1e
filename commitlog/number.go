package commitlog

import "math/bits"

// A sorted segment stores numbers in one to nine bytes. The lowest set bit of the first byte says how many, and seven
// bits of the number follow for each. A first byte of zero is followed by all 64. That is as short as a varint, and
// takes one load to decode.

// numberSlack is the spare capacity that bytes need for numberAt, which loads whole words.
const numberSlack = 8

func appendNumber(b []byte, n uint64) []byte {
	width := uvarintBytes(n)
	if width > 8 {
		return le.AppendUint64(append(b, 0), n)
	}
	return le.AppendUint64(b, (n<<1|1)<<(width-1))[:len(b)+width]
}

// numberAt returns the number at a place in b, and the place after it. That lies past the end of b if the number does.
func numberAt(b []byte, at int) (uint64, int) {
	if at >= len(b) {
		return 0, overran
	}
	word := le.Uint64(b[at : at+8])
	if uint8(word) == 0 {
		return le.Uint64(b[at+1 : at+9]), at + 9
	}
	width := uint(bits.TrailingZeros64(word)) + 1
	return word << ((64 - 8*width) & 63) >> ((64 - 7*width) & 63), at + int(width)
}

// appendSigned stores a difference, which takes few bytes if it is near zero.
func appendSigned(b []byte, n int64) []byte { return appendNumber(b, uint64(n<<1^n>>63)) }

func signedAt(b []byte, at int) (int64, int) {
	n, at := numberAt(b, at)
	return int64(n>>1) ^ -int64(n&1), at
}

// appendString stores a length and so many bytes.
func appendString[S ~string | ~[]byte](b []byte, s S) []byte {
	return append(appendNumber(b, uint64(len(s))), s...)
}

// stringAt returns what appendString has stored. The result keeps the capacity of b, and so its slack.
func stringAt(b []byte, at int) ([]byte, int) {
	length, at := numberAt(b, at)
	if at > len(b) || length > uint64(len(b)-at) {
		return nil, overran
	}
	end := at + int(length)
	return b[at:end], end
}
