package importer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/braidlog/braid"
)

type codec string

const (
	codecNone   codec = "none"
	codecGzip   codec = "gzip"
	codecSnappy codec = "snappy"
	codecLZ4    codec = "LZ4"
	codecZstd   codec = "zstd"
	codecZlib   codec = "zlib"
)

// zstdWindowBytes is the window of zstd's highest level, which a streaming producer declares however
// little it sends.
const zstdWindowBytes = 128 << 20

var errOverLimit = errors.New("over the limit")

// An unpacker decompresses blocks, one at a time, into memory that it reuses.
type unpacker struct {
	limit int // of a block's size, unpacked
	out   []byte
	gzip  gzip.Reader
	lz4   *lz4.Reader
	zstd  *zstd.Decoder
}

// unpack returns bytes that are not nil and last until the next call. It stops at the limit.
func (u *unpacker) unpack(c codec, packed []byte) ([]byte, error) {
	if c == codecNone {
		return packed, nil
	}
	u.out = slices.Grow(u.out[:0], 4096)
	switch err := u.decode(c, packed); {
	case errors.Is(err, errOverLimit), errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err,
		zstd.ErrDecoderSizeExceeded):
		return nil, fmt.Errorf("%w: the %s data unpacks to more than the limit of %d bytes", braid.ErrTooLarge, c, u.limit)
	case err != nil:
		return nil, damagedf("the %s data does not unpack: %w", c, err)
	}
	return u.out, nil
}

func (u *unpacker) decode(c codec, packed []byte) (err error) {
	src := bytes.NewReader(packed)
	var stream io.Reader
	switch c {
	case codecSnappy:
		return u.snappy(packed)
	case codecGzip:
		stream = &u.gzip
		err = u.gzip.Reset(src)
	case codecZlib:
		stream, err = zlib.NewReader(src)
	case codecLZ4:
		if u.lz4 == nil {
			u.lz4 = lz4.NewReader(nil)
		}
		u.lz4.Reset(src)
		stream = u.lz4
	default:
		if u.zstd == nil { // with a concurrency of 1 it starts no goroutine, and needs no Close
			u.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(zstdWindowBytes))
			if err != nil {
				return err
			}
		}
		stream = u.zstd
		err = u.zstd.Reset(src)
	}
	if err != nil {
		return err
	}
	return u.drain(stream)
}

func (u *unpacker) drain(stream io.Reader) error {
	for {
		if len(u.out) == cap(u.out) {
			size := 2 * len(u.out)
			if size >= u.limit {
				size = u.limit + 1
			}
			u.out = append(make([]byte, 0, size), u.out...)
		}
		n, err := stream.Read(u.out[len(u.out):cap(u.out)])
		switch u.out = u.out[:len(u.out)+n]; {
		case len(u.out) > u.limit:
			return errOverLimit
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

// Java clients frame snappy as xerial's stream does: this magic, two versions, and then blocks with
// their lengths. Other clients send one bare block.
const (
	xerialMark        = "\x82SNAPPY\x00"
	xerialHeaderBytes = 16
)

func (u *unpacker) snappy(packed []byte) error {
	if !bytes.HasPrefix(packed, []byte(xerialMark)) {
		return u.snappyBlock(packed)
	}
	f := fields{rest: packed}
	for len(f.rest) > 0 {
		if bytes.HasPrefix(f.rest, []byte(xerialMark)) { // streams may follow one another
			f.take(xerialHeaderBytes)
		} else if err := u.snappyBlock(f.take(int64(f.int32()))); err != nil {
			return err
		}
	}
	if f.bad {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (u *unpacker) snappyBlock(block []byte) error {
	size, n := binary.Uvarint(block)
	switch {
	case n <= 0:
		return snappy.ErrCorrupt
	case size > uint64(u.limit-len(u.out)):
		return errOverLimit
	}
	start := len(u.out)
	u.out = slices.Grow(u.out, int(size))[:start+int(size)]
	_, err := snappy.Decode(u.out[start:], block)
	return err
}
