package query

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/internal/wire"
)

// format1TokenVersion starts the tokens that programs have saved from a store of format 1.
const format1TokenVersion = 3

// A format1Token is what such a token has in place of a timeline. Its From is where the log was durable. From
// there up to seen, the follower has been given the records that were stored by seenAt.
type format1Token struct {
	seen   commitlog.Position
	seenAt commitlog.Stamp
}

func readFormat1Token(r *wire.Reader) (t Token) {
	t.From = commitlog.Position(r.Int())
	t.Known = t.From + commitlog.Position(r.Int())
	t.format1 = &format1Token{seen: t.From + commitlog.Position(r.Int())}
	if t.format1.seen > t.From {
		t.format1.seenAt = commitlog.Stamp(r.Int())
	}
	t.gaps = readGapSearch(r)
	return t
}

// upgradeToken converts a token of format 1 to one of timeline zero. All histories of format 1 share that timeline,
// so a token from another history is recognised only if its position is past the timeline's end or inside a record.
func (s *session) upgradeToken(old Token) (Token, error) {
	end := s.Applied()
	var zero timeline.Span
	err := s.WithViews(s.ctx, func(views *viewset.Set) (err error) {
		zero, err = views.Timelines.Numbered(0)
		return err
	})
	if err != nil {
		return Token{}, err
	}
	if zero.Next != nil {
		end = zero.Next.Start
	}
	if s.splitsRecord(old.From, min(end, s.below)) {
		return Token{}, &StaleToken{Fork: startToken(), Reason: lacksHistory}
	}
	t := Token{From: old.From, gaps: old.gaps}
	t.History.End = max(old.From, old.format1.seen)
	if t.History.End > end {
		return Token{}, &StaleToken{Fork: startToken(), Reason: lacksHistory}
	}
	_, err = s.reader.Walk(old.From, old.format1.seen, &s.record, func() (bool, error) {
		if s.record.StoredAt > old.format1.seenAt && !s.record.Kind.FrameOnly() {
			return false, nil
		}
		t.From = s.record.End()
		return true, nil
	})
	if err != nil {
		return Token{}, err
	}
	t.History.End, err = s.endWithin(zero, max(t.From, min(old.Known, end)))
	if err != nil {
		return Token{}, err
	}
	t.From = min(t.From, t.History.End)
	t.Known = min(old.Known, t.History.End)
	t.Deaths = t.History.End // the old token does not say
	return t, nil
}

// splitsRecord reports whether a position lies inside an intact record. Reading there looks like damage, and
// only a walk from the start of the segment distinguishes the two. Any true fault is left for the feed, which
// may never meet it.
func (s *session) splitsRecord(p, below commitlog.Position) bool {
	var last commitlog.Record
	reads := func(from, to commitlog.Position) bool {
		_, err := s.reader.Walk(from, to, &last, func() (bool, error) { return true, s.ctx.Err() })
		return err == nil
	}
	if p >= below || reads(p, p+1) {
		return false
	}
	before, err := s.Log.Segments(p)
	if err != nil || len(before) == 0 {
		return false
	}
	return reads(before[len(before)-1].Base, p) && last.Position < p && p < last.End()
}
