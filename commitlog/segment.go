package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/format"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A plain segment file is a header, whole batches and, once the log has moved on, a seal and a trailer:
//
//	| header | batch | batch | ... | seal | trailer |
//
//	0       8         12         28     36        40
//	| magic | version | store id | base | CRC-32C |
//
// The next segment's base is the position just past the trailer. The trailer is zeros until that segment
// is durable, so that a lost last segment can be told from one that a power cut kept from the disk.
// Every format version keeps this header, so that an older release can name the newer version.
const (
	segmentMagic       = "BRAIDLOG"
	segmentHeaderBytes = 40
	trailerBytes       = 8
	sealBytes          = frameBytes + trailerBytes
)

// SealedBytes is what a sealed plain segment holds besides its batches and witnesses.
const SealedBytes = segmentHeaderBytes + sealBytes

// Reasons for damage that more than one reader gives.
const (
	missingSegment = "the segment is missing"
	badRecord      = "the record fails its checksum"
	pastTheEnd     = "the file ends too early, or the next segment is missing"
)

type segmentHeader struct {
	id   StoreID
	base Position
}

func (h segmentHeader) encode() []byte {
	b := le.AppendUint32([]byte(segmentMagic), format.Version)
	b = le.AppendUint64(append(b, h.id[:]...), uint64(h.base))
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// decodeSegmentHeader fails with errs.NewerFormat or with an *errs.Damage.
func decodeSegmentHeader(path string, b []byte) (segmentHeader, error) {
	if len(b) < segmentHeaderBytes {
		return segmentHeader{}, &errs.Damage{File: path, Byte: int64(len(b)), Reason: "the file ends inside its header"}
	}
	h := segmentHeader{id: StoreID(b[12:28]), base: Position(le.Uint64(b[28:]))}
	if string(b[:8]) != segmentMagic || le.Uint32(b[36:]) != crc32.Checksum(b[:36], castagnoli) || h.base < 0 {
		return segmentHeader{}, &errs.Damage{File: path, Reason: "the segment's header fails its checksum"}
	}
	return h, format.Check(path, le.Uint32(b[8:]))
}

// resemblesHeader reports whether bytes look like a damaged segment's, and not like another program's file: half of
// the magic is there, or nothing but zeros.
func resemblesHeader(b []byte) bool {
	matches := 0
	for i := range min(len(b), len(segmentMagic)) {
		if b[i] == segmentMagic[i] {
			matches++
		}
	}
	return matches >= len(segmentMagic)/2 || allZero(b)
}

// correctable reports whether a header is one byte away from an intact one, and sets h to that. It
// may be the only copy of the identity, without which no record can be checked.
func correctable(b []byte, h *segmentHeader) bool {
	if len(b) < segmentHeaderBytes || !resemblesHeader(b) || allZero(b) {
		return false
	}
	b = bytes.Clone(b)
	for i := range b {
		for range 256 { // the last turn puts the byte back
			b[i]++
			if le.Uint32(b[36:]) == crc32.Checksum(b[:36], castagnoli) {
				corrected, err := decodeSegmentHeader("", b)
				*h = corrected
				return err == nil
			}
		}
	}
	return false
}

// inFormat1 reports whether a segment's file was begun by a release of format 1.
func inFormat1(f vfs.File) (bool, error) {
	b, err := vfs.ReadUpTo(f, make([]byte, segmentHeaderBytes), 0)
	return len(b) == segmentHeaderBytes && le.Uint32(b[8:]) == 1, err
}

func allZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

// trailer returns the bytes that say that the segment at next is durable.
func (s salt) trailer(next Position) []byte { return le.AppendUint64(nil, s.at(next, trailerBytes)|1) }

// A directory is the log's files, and what it takes to check their bytes.
type directory struct {
	fs   vfs.FS
	dir  string
	lone string // the path of the one file, in place of dir, when a segment is read by itself
	id   StoreID
	salt salt
}

func (d *directory) path(s Segment) string {
	if d.lone != "" {
		return d.lone
	}
	return d.dir + string(filepath.Separator) + s.String()
}

func (d *directory) damageAt(s Segment, fileOffset int64, reason string) *errs.Damage {
	return &errs.Damage{File: d.path(s), Byte: fileOffset, Reason: reason}
}

func atPosition(reason string, p Position) string {
	return fmt.Sprintf("%s (log position %d)", reason, p)
}

// damage describes bad bytes at p in a plain segment.
func (d *directory) damage(s Segment, p Position, reason string) error {
	return d.damageAt(s, int64(p-s.Base), atPosition(reason, p))
}

// open opens a segment and checks its header. A missing file is damage.
func (d *directory) open(s Segment, access vfs.Access) (vfs.File, error) {
	f, err := d.fs.Open(d.path(s), access)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, d.damageAt(s, 0, missingSegment)
	}
	if err != nil {
		return nil, err
	}
	if err := d.checkHeader(f, s, true); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// checkHeader checks that a file is the given segment. If lenient is set, it accepts a header that has one bad byte.
// That is safe for reading, because each record has its own checksum.
func (d *directory) checkHeader(f vfs.File, s Segment, lenient bool) error {
	b, err := vfs.ReadUpTo(f, make([]byte, segmentHeaderBytes), 0)
	if err != nil {
		return err
	}
	err = d.checkHeaderBytes(b, s)
	if !lenient || !errors.Is(err, errs.Damaged) {
		return err
	}
	var h segmentHeader
	if correctable(b, &h) && h == (segmentHeader{d.id, s.Base}) {
		return nil
	}
	return err
}

func (d *directory) checkHeaderBytes(b []byte, s Segment) error {
	h, err := decodeSegmentHeader(d.path(s), b)
	switch {
	case err != nil:
		return err
	case h.id != d.id:
		return d.damageAt(s, 0, "the segment belongs to another store")
	case h.base != s.Base:
		return d.damageAt(s, 0, fmt.Sprintf("the segment's header says that it starts at %d", h.base))
	}
	return nil
}
