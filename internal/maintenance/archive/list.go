package archive

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// A Span is a stretch of time in one history. Package s3backup documents the fields.
type Span struct {
	History  string
	From, To time.Time
	Gap      bool
	Bytes    int64
}

// A Source is a backup to read from.
type Source struct {
	Bucket  Bucket
	Decrypt Decrypter // may be nil
}

// open reads the label and the catalog.
func (s Source) open(ctx context.Context) (label, *catalog, error) {
	c, err := readCatalog(ctx, s.Bucket, nil)
	if err != nil {
		return label{}, nil, err
	}
	if c.label == nil && len(c.chunks)+len(c.bases) == 0 {
		return label{}, nil, ErrNoBackup
	}
	l, err := getLabel(ctx, s.Bucket)
	return l, c, err
}

// decrypter returns what decrypts the chunks and the pieces of a backup, which is nil if they are not encrypted.
func (s Source) decrypter(l label) (Decrypter, error) {
	switch {
	case l.Recipients == "" && s.Decrypt != nil:
		return nil, errs.Invalidf("an identity was given, but the backup is not encrypted")
	case l.Recipients != "" && s.Decrypt == nil:
		return nil, fmt.Errorf("%w: it is encrypted, and none was given", ErrWrongKey)
	}
	return s.Decrypt, nil
}

// List returns the spans of each history in order, and the history that was written to last at the end.
func (s Source) List(ctx context.Context) (spans []Span, _ error) {
	_, c, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	for _, h := range c.histories() {
		spans = append(h.spans(c), spans...)
	}
	return spans, nil
}

// A spanList gathers the spans of one history.
type spanList struct {
	history string
	spans   []Span
	counted map[string]bool // the keys of the objects whose sizes a span has
}

// extend makes the list reach a time, with a gap or with times that can be restored.
func (l *spanList) extend(to commitlog.Stamp, gap bool) {
	last, at := &l.spans[len(l.spans)-1], to.Time().Std()
	if last.Gap == gap {
		last.To = later(last.To, at)
		return
	}
	l.spans = append(l.spans, Span{History: l.history, From: last.To, To: later(last.To, at), Gap: gap})
}

func (l *spanList) count(o Object) {
	if !l.counted[o.Key] {
		l.counted[o.Key] = true
		l.spans[len(l.spans)-1].Bytes += o.Bytes
	}
}

func (h *history) spans(c *catalog) []Span {
	runs := h.runs()
	if len(runs) == 0 {
		return nil
	}
	start := cmp.Or(runs[0].base.StoredAt, runs[0].base.TakenAt).Time().Std() // The store may have been empty.
	l := spanList{history: h.head.Timeline.String(), counted: map[string]bool{}}
	l.spans = []Span{{History: l.history, From: start, To: start}}
	flaws := h.flaws(c.now)
	for i, r := range runs {
		if i > 0 && runs[i-1].end.Position < r.base.Position {
			l.bridge(runs[i-1], r.base, flaws)
		}
		l.extend(r.last, false)
		for p := range r.base.pieces() {
			l.count(c.pieces[p])
		}
		for _, ch := range r.chunks {
			l.count(ch.Object)
		}
	}
	if last := runs[len(runs)-1]; last.end != h.head {
		l.extend(h.branchFrom(c.historyTo(last.end)).last, true)
	}
	return l.spans
}

// bridge adds the times between a run and the next base, which only that base's files can give.
func (l *spanList) bridge(before run, next *listedBase, flaws []flaw) {
	for _, f := range flaws {
		if f.at >= before.end.Position && f.at < next.Position {
			l.extend(next.StoredAt, true)
			return
		}
	}
	for _, gap := range next.Cleaned {
		if gap.To > before.last && gap.From < next.StoredAt {
			l.extend(gap.From, false)
			l.extend(min(gap.To, next.StoredAt), true)
		}
	}
}
