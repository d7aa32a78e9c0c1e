package commitlog

import (
	"errors"
	"slices"

	"github.com/braidlog/braid/internal/base/errs"
)

// BeforeSeal returns the end of the last record before p, if only seals and segment headers lie between the two.
// Otherwise it returns p. A log can roll without any append, so its length alone does not say how much has been
// appended.
func (l *Log) BeforeSeal(p Position) (Position, error) {
	segments := l.names()
	i := indexOf(segments, p)
	if i < 1 || p != segments[i].Base+segmentHeaderBytes {
		return p, nil
	}
	seal := segments[i].Base - sealBytes
	var reader Reader
	var r Record
	err := reader.Use(l, func() error {
		if segments[i-1].Sorted() {
			return reader.readLastSorted(seal, &r)
		}
		return reader.Read(Location{seal, frameBytes}, &r)
	})
	switch {
	case errors.Is(err, ErrGone), err == nil && r.Kind == kindSeal:
		return l.BeforeSeal(seal)
	case segments[i-1].Rewritten() && (err == nil || errors.Is(err, errs.Damaged)):
		return p, nil // a repair has begun the segment, and sealed none
	case errors.Is(err, errs.Damaged):
		return seal, nil // which the reads that need the segment report
	}
	return p, err
}

// readLastSorted reads the last record of the sorted segment that a position lies in. It fails with ErrGone unless that
// record reaches past the position. A packed segment's runs show that by themselves.
func (r *Reader) readLastSorted(p Position, into *Record) error {
	if err := r.seek(p); err != nil {
		return err
	}
	last := p
	if r.inSorted() {
		var err error
		if last, err = r.sorted.lastPosition(); err != nil {
			return err
		}
	}
	if last == 0 {
		return ErrGone
	}
	if err := r.Read(Location{Position: last}, into); err != nil {
		return err
	}
	if into.End() <= p {
		return ErrGone
	}
	return nil
}

// LastStoredAt returns the time of the last intact record below a position, or of the cleaning that has
// removed it. It is zero if there is none. It reads the last segment that has any.
func (l *Log) LastStoredAt(end Position) (at Stamp, _ error) {
	segments, err := l.Segments(end)
	if err != nil {
		return 0, err
	}
	for _, s := range slices.Backward(segments) {
		if s.Rewritten() {
			var c Cleaning
			c, err = l.Cleaning(s.Segment)
			at = c.At
		} else {
			w := walk{directory: &l.directory}
			w.Flaw = func(Flaw) error { return nil }
			w.Record = func(r *Record) error {
				at = r.StoredAt
				return nil
			}
			err = w.walkSegment(s.Segment, s.Next, false, false)
		}
		if err != nil && !errors.Is(err, errs.Damaged) {
			return 0, err
		}
		if at != 0 {
			break
		}
	}
	return at, nil
}

// CleanedTo returns how long the log was when a message or a mark may last have been removed, or else zero.
func (l *Log) CleanedTo() (asOf Position) {
	for _, s := range l.names() {
		if s.cleaned() {
			asOf = max(asOf, s.AsOf)
		}
	}
	return asOf
}
