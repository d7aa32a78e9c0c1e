package commitlog

import (
	"bytes"
	"errors"
	"io"

	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	copyBufferBytes = 1 << 20
	// likenessBytes is how much of each end of two files is compared. Checksums are salted and seals
	// have times, so files of one name and length that agree there have the same history.
	likenessBytes = 4096
)

// End returns where the log's whole batches end now. It reads on from a position that the log is
// known to have reached, or from where cleaning has seen it if that is further.
func (l *Log) End(from Position) (Position, error) {
	for _, s := range l.names() {
		if s.Rewritten() {
			from = max(from, s.AsOf, s.End+segmentHeaderBytes)
		}
	}
	tail, err := l.Replay(from, from, func(*Record) error { return nil })
	return tail.End, err
}

// An Image is the bytes of one segment as a copy of the log should hold them.
type Image struct {
	log  *Log
	file vfs.File
	SegmentInfo
	trailer []byte // to end with, which the original may still lack
}

// Image opens a segment. sealed says that the copy will hold its successor too.
func (l *Log) Image(s SegmentInfo, sealed bool) (*Image, error) {
	file, err := l.open(s.Segment, vfs.ReadOnly)
	if err != nil {
		return nil, err
	}
	im := &Image{log: l, file: file, SegmentInfo: s}
	if sealed && !s.Rewritten() {
		im.trailer = l.salt.trailer(s.Next)
	}
	return im, nil
}

// Close closes the original.
func (im *Image) Close() error { return im.file.Close() }

// Read fills buf from a file offset on, or as much of it as the image reaches.
func (im *Image) Read(buf []byte, fileOffset int64) ([]byte, error) {
	buf = buf[:min(int64(len(buf)), im.Bytes-fileOffset)]
	own := im.Bytes - int64(len(im.trailer))
	want := buf[:max(min(int64(len(buf)), own-fileOffset), 0)]
	got, err := vfs.ReadUpTo(im.file, want, fileOffset)
	if err != nil {
		return nil, err
	}
	if len(got) < len(want) {
		return nil, im.log.damageAt(im.Segment, fileOffset+int64(len(got)), pastTheEnd)
	}
	copy(buf[len(want):], im.trailer[max(fileOffset-own, 0):])
	return buf, nil
}

// each gives the image to take, a step at a time.
func (im *Image) each(take func(b []byte, fileOffset int64) error) error {
	buf := make([]byte, min(copyBufferBytes, im.Bytes))
	for fileOffset := int64(0); fileOffset < im.Bytes; fileOffset += int64(len(buf)) {
		b, err := im.Read(buf, fileOffset)
		if err != nil {
			return err
		}
		if err := take(b, fileOffset); err != nil {
			return err
		}
	}
	return nil
}

// CopyTo copies the image into an empty file, and calls progress after each step. It does not sync.
func (im *Image) CopyTo(dst vfs.File, progress func(bytes int64) error) error {
	return im.each(func(b []byte, fileOffset int64) error {
		if _, err := dst.WriteAt(b, fileOffset); err != nil {
			return err
		}
		dst.StartSync(fileOffset, int64(len(b)))
		return progress(int64(len(b)))
	})
}

// WriteTo implements io.WriterTo.
func (im *Image) WriteTo(w io.Writer) (written int64, err error) {
	err = im.each(func(b []byte, _ int64) error {
		n, err := w.Write(b)
		written += int64(n)
		return err
	})
	return written, err
}

// Resembles reports whether a file was made as a copy of the image, by comparing their lengths and both ends. Only
// its checksums can say whether it is still intact.
func (im *Image) Resembles(other vfs.File) (bool, error) {
	size, err := other.Size()
	if err != nil {
		return false, err
	}
	if size != im.Bytes {
		return false, nil
	}
	for _, fileOffset := range []int64{0, max(im.Bytes-likenessBytes, 0)} {
		want, err := im.Read(make([]byte, likenessBytes), fileOffset)
		if err != nil {
			return false, err
		}
		got, err := vfs.ReadUpTo(other, make([]byte, len(want)), fileOffset)
		if err != nil {
			return false, err
		}
		if !bytes.Equal(got, want) {
			return false, nil
		}
	}
	return true, nil
}

// RewriteFrom gives the log a copy of another log's file, without the records from end on, and without the lifetimes
// that begin after a moment. The copy is packed unless the original is sorted. It says that it was cleaned when the log
// ended at end, and at that moment's time unless the original was rewritten already.
func (l *Log) RewriteFrom(
	source *Log, s SegmentInfo, end Position, until Moment, progress func(*Record) error,
) (size int64, err error) {
	cleaning := Cleaning{Moment: until}
	if s.Rewritten() {
		if cleaning, err = source.Cleaning(s.Segment); err != nil {
			return 0, err
		}
	}
	barrier := func() (Position, Stamp, error) { return end, cleaning.At, nil }
	var lifetimes Lifetimes
	for _, life := range cleaning.Lifetimes {
		if life.From.Length <= until.Length {
			lifetimes.Add(life)
		}
	}
	if s.Sorted() {
		return l.rewritePart(source, Rewrite{
			Base: s.Base, End: min(s.Next, end), Part: s.Segment, Sources: []SegmentInfo{s}, Barrier: barrier,
			Lifetimes: &lifetimes, inherited: true,
			Keep: func(r *Record) (bool, error) { return r.Position < end, progress(r) },
		}, false)
	}
	return l.pack(s.Base, min(s.Next, end), barrier, func(p *packer) error {
		p.lifetimes = lifetimes
		w := walk{directory: &source.directory}
		w.Record = func(r *Record) error {
			if r.Kind.FrameOnly() || r.Position >= end {
				return nil
			}
			return errors.Join(progress(r), p.add(r.Position, w.frame))
		}
		return w.walkSegment(s.Segment, min(s.Next, end), false, false)
	})
}

// AddSegment gives a log that has no writer, and that is empty or packed up to a position, a plain segment that
// holds some records. It returns the log's new end.
func (l *Log) AddSegment(base Position, records []Record) (Position, error) {
	b := l.encodeSegment(base, records)
	return base + Position(len(b)), vfs.WriteFile(l.fs, l.path(Segment{Base: base}), b)
}
