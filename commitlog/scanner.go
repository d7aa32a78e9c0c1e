package commitlog

import (
	"bytes"
	"math"

	"github.com/braidlog/braid/internal/base/vfs"
)

// A scanner's reads start small, since most catch-ups find nothing, and double from there. The largest stays
// in the processor's cache.
const (
	minScanBytes = 512
	maxScanBytes = 256 << 10
)

// A scanner reads one segment file in order, and trusts none of it. It uses ReadAt and not a
// mapping, because a writer in another process may be growing or cutting the file.
type scanner struct {
	file vfs.File
	base Position // what the file's first byte would have as its position
	salt salt

	start int64 // of buf, in the file
	buf   []byte
	step  int
}

// bytes returns the file from p on: at least n bytes, unless it ends sooner. They are valid until
// the next call.
func (s *scanner) bytes(p Position, n int) ([]byte, error) {
	if b := s.held(p, p+Position(n)); b != nil {
		return b, nil
	}
	fileOffset := int64(p - s.base)
	s.step = min(max(2*s.step, minScanBytes), maxScanBytes)
	n = max(n, s.step)
	if n > cap(s.buf) {
		s.buf = make([]byte, n)
	}
	var err error
	s.start = fileOffset
	s.buf, err = vfs.ReadUpTo(s.file, s.buf[:n], fileOffset)
	return s.buf, err
}

// held returns the bytes of the last read from a position on, if they reach to another, and else nil.
func (s *scanner) held(from, to Position) []byte {
	if fileOffset := int64(from - s.base); fileOffset >= s.start && int64(to-s.base) <= s.start+int64(len(s.buf)) {
		return s.buf[fileOffset-s.start:]
	}
	return nil
}

// record returns the intact record at p, or nil if there is none.
func (s *scanner) record(p Position) (frame, error) {
	b, err := s.bytes(p, frameBytes)
	if err != nil {
		return nil, err
	}
	size, ok := frame(b).size(s.salt, p)
	if !ok {
		return nil, nil
	}
	b, err = s.bytes(p, size)
	if err != nil {
		return nil, err
	}
	if len(b) < size || !frame(b[:size]).intact(s.salt, p) {
		return nil, nil
	}
	return b[:size], nil
}

// search returns the first intact record that lies within p..end-1, or else end and nil.
func (s *scanner) search(p, end Position) (Position, frame, error) {
	for p < end {
		b, err := s.bytes(p, frameBytes)
		if err != nil {
			return end, nil, err
		}
		if len(b) < frameBytes {
			break
		}
		skip, found := s.firstFrame(b[:min(Position(len(b)-frameBytes), end-p-1)+frameBytes], p)
		p += Position(skip)
		if !found {
			continue
		}
		f, err := s.record(p)
		if err != nil {
			return p, nil, err
		}
		if f != nil && Position(len(f)) <= end-p {
			return p, f, nil
		}
		p++
	}
	return end, nil, nil
}

// identify returns the record at a file offset and its position, or nil if the bytes are not an
// intact record anywhere within from..to-1. It leaves base to match.
func (s *scanner) identify(fileOffset int64, from, to Position) (frame, Position, error) {
	s.base = from - Position(fileOffset)
	b, err := s.bytes(from, frameBytes)
	if err != nil {
		return nil, 0, err
	}
	if len(b) < frameBytes || le.Uint32(b[4:]) > maxRecordBytes || !frame(b).kind().known() {
		return nil, 0, nil
	}
	head := frame(bytes.Clone(b[:frameBytes]))
	for p := from; p < to; p++ {
		if size, ok := head.size(s.salt, p); ok && Position(size) <= to-p {
			s.base = p - Position(fileOffset)
			f, err := s.record(p)
			if err != nil {
				return nil, 0, err
			}
			if f != nil {
				return f, p, nil
			}
		}
	}
	return nil, 0, nil
}

// writtenTo returns the position just past the file's last byte that is not zero, or p if there is none from
// p on.
func (s *scanner) writtenTo(p Position) (Position, error) {
	for end := p; ; {
		b, err := s.bytes(p, 1)
		if err != nil {
			return end, err
		}
		if len(b) == 0 {
			return end, nil
		}
		if !allZero(b) {
			end = p + Position(len(bytes.TrimRight(b, "\x00")))
		}
		p += Position(len(b))
	}
}

// firstFrame returns how many bytes of b, which starts at p, cannot start a record, and whether
// the next one may.
func (s *scanner) firstFrame(b []byte, p Position) (skip int, found bool) {
	const stride = 256 // for crossing allocated space quickly
	for skip+frameBytes <= len(b) {
		if rest := b[skip:]; len(rest) >= stride && le.Uint64(rest) == 0 && allZero(rest[:stride]) {
			skip += stride - frameBytes
			continue
		}
		if _, ok := frame(b[skip:]).size(s.salt, p+Position(skip)); ok {
			return skip, true
		}
		skip++
	}
	return skip, false
}

// hasTrailer reports whether the seal at p is followed by its trailer.
func (s *scanner) hasTrailer(seal Position) (bool, error) {
	b, err := s.bytes(seal+frameBytes, trailerBytes)
	return bytes.HasPrefix(b, s.salt.trailer(seal+sealBytes)), err
}

// proof returns how far the file's records from p on say that the log was durable. It stops
// looking once that is past enough.
func (s *scanner) proof(p, enough Position) (durable Position, err error) {
	for durable <= enough {
		at, f, err := s.search(p, math.MaxInt64)
		if f == nil {
			return durable, err
		}
		p = at + Position(len(f))
		durable = max(durable, f.durable(at))
		if f.kind() == kindSeal {
			nextIsDurable, err := s.hasTrailer(at)
			if nextIsDurable {
				durable = at + sealBytes + segmentHeaderBytes
			}
			return durable, err
		}
	}
	return durable, nil
}
