package archive

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/clock"
)

const (
	// maxAncestors and maxCleaned bound those lists of a manifest.
	maxAncestors = 1024
	maxCleaned   = 1024
	// sampleBytes is how much of each end of a piece goes into its digest.
	sampleBytes = 4096
)

// describe returns all that a manifest says of the store itself.
func (l *local) describe(c Config) (_ *manifest, err error) {
	m := &manifest{End: l.End, TakenAt: commitlog.StampOf(c.Store.Now()), Keep: c.Keep, LastRepair: l.lastRepair}
	m.Label = labelOf(l.parts.ID, c.Recipients)
	for i := len(l.lineage) - 2; i >= 0 && len(m.Ancestors) < maxAncestors; i-- {
		m.Ancestors = append(m.Ancestors, l.lineage[i])
	}
	if m.Starts, err = l.startTimes(len(m.Ancestors)); err != nil {
		return nil, err
	}
	if err := l.describeFiles(m, c.PieceBytes); err != nil {
		return nil, err
	}
	return m, nil
}

func (l *local) describeFiles(m *manifest, pieceBytes int64) (err error) {
	if err := l.parts.Log.CheckLengths(l.Segments); err != nil {
		return err
	}
	if m.StoredAt, err = l.parts.Log.LastStoredAt(l.End); err != nil {
		return err
	}
	state, err := clock.Load(l.Config.FS, l.parts.Dir.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errs.Damaged) {
		return err
	}
	if err == nil && state.MayHold(m.StoredAt) {
		m.Hold = &state
	}
	if m.Cleaned, err = l.cleanedTimes(); err != nil {
		return err
	}
	for _, s := range l.Segments {
		f := file{Name: s.String()}
		err := l.withImage(s, func(image *commitlog.Image) error {
			for fileOffset := int64(0); fileOffset < s.Bytes; fileOffset += pieceBytes {
				p, err := l.pieceOf(image, fileOffset, min(pieceBytes, s.Bytes-fileOffset))
				if err != nil {
					return err
				}
				f.Pieces = append(f.Pieces, p)
			}
			return nil
		})
		if err != nil {
			return err
		}
		m.Files = append(m.Files, f)
	}
	return nil
}

// pieceOf names a stretch of a file without reading it all.
//
// The timeline and the file's name say which records it has. A rewritten file's footer tells it from the same name's on
// another node. Nodes' plain segments differ in the records' lags, and may be mixed as long as no frame is made of two
// nodes' bytes, which the piece's own ends rule out.
func (l *local) pieceOf(image *commitlog.Image, fileOffset, size int64) (piece, error) {
	sample := min(size, sampleBytes)
	offsets := []int64{fileOffset, fileOffset + size - sample}
	written := image.Base + commitlog.Position(fileOffset+size)
	if image.Rewritten() {
		offsets = append(offsets, image.Bytes-sample)
		written = image.AsOf
	}
	digest := hmac.New(sha256.New, l.parts.ID[:])
	digest.Write(fmt.Appendf(nil, "%s %s %d %d\n", l.timelineAt(written), image.Segment, fileOffset, size))
	buf := make([]byte, sample)
	for _, at := range offsets {
		if _, err := image.Read(buf, at); err != nil {
			return piece{}, err
		}
		digest.Write(buf)
	}
	return piece{hex.EncodeToString(digest.Sum(nil)[:digestBytes]), size}, nil
}

// cleanedTimes returns the times at which a message that cleaning has removed may have been alive.
func (l *local) cleanedTimes() (joined []interval, _ error) {
	var all []interval
	for _, s := range l.Segments {
		if !s.Rewritten() {
			continue
		}
		c, err := l.parts.Log.Cleaning(s.Segment)
		if err != nil {
			return nil, err
		}
		for _, life := range c.Lifetimes {
			all = append(all, interval{life.From.At, life.To.At})
		}
	}
	slices.SortFunc(all, func(a, b interval) int { return cmp.Compare(a.From, b.From) })
	for _, next := range all {
		if last := len(joined) - 1; last >= 0 && next.From <= joined[last].To {
			joined[last].To = max(joined[last].To, next.To)
		} else if next.From < next.To {
			joined = append(joined, next)
		}
	}
	if excess := len(joined) - maxCleaned; excess > 0 { // The oldest are joined, which errs towards refusing.
		joined[excess].From = joined[0].From
		joined = joined[excess:]
	}
	return joined, nil
}

// readPiece fills buf with a piece of a file, or fails with errOvertaken if another file has taken that one's name.
func (l *local) readPiece(s commitlog.SegmentInfo, fileOffset int64, want piece, buf []byte) error {
	return l.withImage(s, func(image *commitlog.Image) error {
		found, err := l.pieceOf(image, fileOffset, want.Bytes)
		if err != nil {
			return err
		}
		if found != want {
			return errOvertaken
		}
		_, err = image.Read(buf, fileOffset)
		return err
	})
}

func (l *local) isGone(s commitlog.SegmentInfo) bool {
	_, err := vfs.FileSize(l.Config.FS, l.pathOf(s.Segment))
	return errors.Is(err, fs.ErrNotExist)
}

func (l *local) withImage(s commitlog.SegmentInfo, use func(*commitlog.Image) error) error {
	image, err := l.parts.Log.Image(s, s.Next < l.End)
	if err != nil {
		return err
	}
	return errors.Join(use(image), image.Close())
}

func (l *local) logBytes() (bytes int64) {
	for _, s := range l.Segments {
		bytes += s.Bytes
	}
	return bytes
}
