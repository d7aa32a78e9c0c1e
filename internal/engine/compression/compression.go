// Package compression compresses messages' bodies with Zstandard, each by itself, so that any one can be read,
// cleaned away or erased without its neighbours.
package compression

import (
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/braidlog/braid/internal/limits"
)

const (
	// leastBytes is the shortest body that is worth a try: a frame takes 9 bytes of its own.
	leastBytes = 64
	// A body has to shrink by this fraction, or every read would pay for too little.
	gainFraction = 8
)

// A Codec is safe for concurrent use. It costs nothing until it is first used. Each store has its own,
// since it holds channels, which must not cross the edge of a testing/synctest bubble.
type Codec struct {
	encoder func() (*zstd.Encoder, error)
	decoder func() (*zstd.Decoder, error)
}

// New returns a codec.
func New() *Codec {
	return &Codec{
		encoder: sync.OnceValues(func() (*zstd.Encoder, error) {
			// The record's own checksum covers the frame.
			return zstd.NewWriter(nil,
				zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
		}),
		decoder: sync.OnceValues(func() (*zstd.Decoder, error) {
			return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(limits.MessageBytes), zstd.WithDecoderConcurrency(0))
		}),
	}
}

// Compress returns a body's frame, or nil if the body is too short or shrinks too little.
func (c *Codec) Compress(body []byte) ([]byte, error) {
	if len(body) < leastBytes {
		return nil, nil
	}
	encoder, err := c.encoder()
	if err != nil {
		return nil, err
	}
	if frame := encoder.EncodeAll(body, nil); len(frame) <= len(body)-len(body)/gainFraction {
		return frame, nil
	}
	return nil, nil
}

// Expand appends the body that a frame holds to dst.
func (c *Codec) Expand(dst, frame []byte) ([]byte, error) {
	decoder, err := c.decoder()
	if err != nil {
		return nil, err
	}
	return decoder.DecodeAll(frame, dst)
}
