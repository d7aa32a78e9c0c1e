package commitlog

import (
	"bytes"

	"github.com/braidlog/braid/internal/vfs"
)

// A scanner's reads start small, since most catch-ups find nothing, and double from there.
const (
	minScanBytes = 512
	maxScanBytes = 1 << 20
)

// A scanner reads one segment file in order, and trusts none of it. It uses ReadAt and not a
// mapping, because a writer in another process may be growing or cutting the file.
type scanner struct {
	file vfs.File
	base Position
	salt salt

	start Position // of buf
	buf   []byte
	step  int
}

// bytes returns the file from p on: at least n bytes, unless it ends sooner. They are valid until
// the next call.
func (s *scanner) bytes(p Position, n int) ([]byte, error) {
	if p >= s.start && p+Position(n) <= s.start+Position(len(s.buf)) {
		return s.buf[p-s.start:], nil
	}
	s.step = min(max(2*s.step, minScanBytes), maxScanBytes)
	if n = max(n, s.step); n > cap(s.buf) {
		s.buf = make([]byte, n)
	}
	var err error
	s.start = p
	s.buf, err = vfs.ReadUpTo(s.file, s.buf[:n], int64(p-s.base))
	return s.buf, err
}

// record returns the intact record at p, or nil if there is none.
func (s *scanner) record(p Position) (frame, error) {
	b, err := s.bytes(p, frameBytes)
	size, ok := frame(b).size(s.salt, p)
	if err != nil || !ok {
		return nil, err
	}
	if b, err = s.bytes(p, size); err != nil || len(b) < size || !frame(b[:size]).intact(s.salt, p) {
		return nil, err
	}
	return b[:size], nil
}

// search returns the first intact record at or after p, or nil if the file has no more.
func (s *scanner) search(p Position) (Position, frame, error) {
	for {
		b, err := s.bytes(p, frameBytes)
		if err != nil || len(b) < frameBytes {
			return p, nil, err
		}
		skip, found := s.firstFrame(b, p)
		if p += Position(skip); !found {
			continue
		}
		if f, err := s.record(p); f != nil || err != nil {
			return p, f, err
		}
		p++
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

// marked reports whether the seal at p is followed by its mark.
func (s *scanner) marked(seal Position) (bool, error) {
	b, err := s.bytes(seal+frameBytes, markBytes)
	return bytes.HasPrefix(b, s.salt.mark(seal+sealBytes)), err
}

// vouches reports whether anything in the file from p on says that the log was durable past end.
func (s *scanner) vouches(p, end Position) (bool, error) {
	for {
		at, f, err := s.search(p)
		switch {
		case f == nil:
			return false, err
		case f.durable(at) > end:
			return true, nil
		case f.kind() == KindSeal:
			return s.marked(at)
		}
		p = at + Position(len(f))
	}
}
