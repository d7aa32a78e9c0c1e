package commitlog

import (
	"encoding/binary"
	"math/bits"
)

const stampBytes = 8

func uvarintBytes(n uint64) int { return (bits.Len64(n|1) + 6) / 7 }
func prefixedBytes(n int) int   { return uvarintBytes(uint64(n)) + n }

// valueCode is how a header value's length is stored: 0 for null, else one more than the length.
func valueCode(value []byte) uint64 {
	if value == nil {
		return 0
	}
	return uint64(len(value)) + 1
}

// EncodedBytes returns the size that r takes in the log.
func (r *Record) EncodedBytes() int {
	if r.Kind.FrameOnly() {
		return frameBytes
	}
	n := frameBytes + prefixedBytes(len(r.Queue)) + uvarintBytes(uint64(r.Offset)) + len(r.Body)
	if r.OwnTime {
		n += timeBytes[r.Time.form()]
	}
	if r.Key != nil {
		n += prefixedBytes(len(r.Key))
	}
	if len(r.LookupKeys) > 0 {
		n += uvarintBytes(uint64(len(r.LookupKeys)))
		for _, key := range r.LookupKeys {
			n += prefixedBytes(len(key))
		}
	}
	if r.Tag != "" {
		n += prefixedBytes(len(r.Tag))
	}
	if len(r.Headers) > 0 {
		n += uvarintBytes(uint64(len(r.Headers)))
		for _, h := range r.Headers {
			n += prefixedBytes(len(h.Key)) + uvarintBytes(valueCode(h.Value)) + len(h.Value)
		}
	}
	if len(r.Envelope) > 0 {
		n += prefixedBytes(len(r.Envelope))
	}
	if r.Expires != 0 {
		n += stampBytes
	}
	return n
}

// encode writes r, whose Location is set, over the start of dst.
func (r *Record) encode(dst []byte, s salt, durable Position, last bool) {
	dst = dst[:r.Size:r.Size]
	if !r.Kind.FrameOnly() {
		r.appendFields(dst[:frameBytes])
	}
	frame(dst).finish(s, r, durable, last)
}

func (r *Record) appendFields(b []byte) []byte {
	b = appendPrefixed(b, r.Queue)
	b = binary.AppendUvarint(b, uint64(r.Offset))
	if r.OwnTime {
		b = r.Time.appendTo(b)
	}
	if r.Key != nil {
		b = appendPrefixed(b, r.Key)
	}
	return append(r.appendLists(b, r.Tag), r.Body...)
}

// appendLists adds the parts that lie between the key and the body. A block has a way of its own for the tag.
func (r *Record) appendLists(b []byte, tag string) []byte {
	if len(r.LookupKeys) > 0 {
		b = binary.AppendUvarint(b, uint64(len(r.LookupKeys)))
		for _, key := range r.LookupKeys {
			b = appendPrefixed(b, key)
		}
	}
	if tag != "" {
		b = appendPrefixed(b, tag)
	}
	if len(r.Headers) > 0 {
		b = binary.AppendUvarint(b, uint64(len(r.Headers)))
		for _, h := range r.Headers {
			b = binary.AppendUvarint(appendPrefixed(b, h.Key), valueCode(h.Value))
			b = append(b, h.Value...)
		}
	}
	if len(r.Envelope) > 0 {
		b = appendPrefixed(b, r.Envelope)
	}
	if r.Expires != 0 {
		b = le.AppendUint64(b, uint64(r.Expires))
	}
	return b
}

func appendPrefixed[S ~string | ~[]byte](b []byte, s S) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}
