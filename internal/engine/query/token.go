package query

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/internal/wire"
)

const (
	// tokenVersion starts the tokens that this release makes, and inboxTokenVersion those that hold only for an inbox.
	tokenVersion      = 4
	inboxTokenVersion = 5
	// maxAncestors is more than any timeline's number has bits.
	maxAncestors = 64
)

// A Token is how far a follower has come. From, Known and Deaths are at most History.End.
type Token struct {
	// From is where the follower goes on.
	From commitlog.Position
	// Known is how far the marks have been emitted, or killed only what the follower never saw. It is
	// zero before the follower has seen anything.
	Known commitlog.Position
	// Deaths lies past every mark that the follower may have been given, or that may have made it pass over a
	// message. If the store loses such a mark, messages before From are alive again.
	Deaths commitlog.Position
	// History is all that the follower relies on: the log up to From, and the later marks for whose sake it
	// may have passed over a message. The token holds only in a store that has this history.
	History History

	gaps    gapSearch     // how far a search for gaps has come, if its asOf is not zero
	inbox   inboxPlace    // zero unless it holds only for an inbox
	format1 *format1Token // the rest of a token that format 1 has given out
}

// A StaleToken is the failure of a token that the store cannot go on from. It matches errs.StaleToken.
type StaleToken struct {
	// Fork is the latest token from which the store can go on instead.
	Fork   Token
	Reason string
}

func (e *StaleToken) Error() string { return fmt.Sprintf("%v: %s", errs.StaleToken, e.Reason) }

// Unwrap returns errs.StaleToken.
func (e *StaleToken) Unwrap() error { return errs.StaleToken }

// startToken is what the empty text stands for.
func startToken() Token {
	return Token{From: commitlog.Origin, History: History{Point: timeline.Point{End: commitlog.Origin}}}
}

func tokenSum(store commitlog.StoreID, b []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(store[:]), crc32.IEEETable, b)
}

// Text returns the token as text that only one store accepts. Positions are written as distances, which are short.
func (t Token) Text(store commitlog.StoreID) string {
	if t.Known == 0 {
		return ""
	}
	h := t.History
	b := append(make(wire.Buffer, 0, 64), tokenVersion)
	if t.inbox != (inboxPlace{}) {
		b[0] = inboxTokenVersion
		b = b.Int(int64(t.inbox.step)).Int(int64(t.inbox.marksFrom))
	}
	b = b.Int(int64(h.Number)).Int(int64(h.ID)).Int(int64(h.End))
	b = b.Int(int64(h.End - t.From)).Int(int64(h.End - t.Known))
	b = b.Int(int64(h.End - max(t.Deaths, commitlog.Origin)))
	b = b.Int(int64(len(h.ancestors)))
	for _, a := range h.ancestors {
		b = b.Int(int64(h.Number - a.Number)).Int(int64(a.ID)).Int(int64(h.End - a.End))
	}
	b = t.gaps.appendTo(b)
	return idEncoding.EncodeToString(binary.LittleEndian.AppendUint32(b, tokenSum(store, b)))
}

// ParseToken is the inverse of Token.Text. The empty text stands for the start of the log.
func ParseToken(text string, store commitlog.StoreID) (Token, error) {
	if text == "" {
		return startToken(), nil
	}
	invalid := errs.Invalidf("%.80q is not a token of this store", text)
	b, err := idEncoding.DecodeString(text)
	if err != nil || len(b) <= crc32.Size || idEncoding.EncodeToString(b) != text {
		return Token{}, invalid
	}
	signed, sum := b[:len(b)-crc32.Size], b[len(b)-crc32.Size:]
	if binary.LittleEndian.Uint32(sum) != tokenSum(store, signed) {
		return Token{}, invalid
	}
	var t Token
	r := wire.Read(signed[1:])
	switch signed[0] {
	case tokenVersion:
		t = readToken(&r)
	case inboxTokenVersion:
		place := inboxPlace{step(r.Count(math.MaxInt64)), commitlog.Position(r.Count(math.MaxInt64))}
		t = readToken(&r)
		t.inbox = place
	case format1TokenVersion:
		t = readFormat1Token(&r)
	}
	if !r.OK() || len(r.Rest()) > 0 || t.From < commitlog.Origin {
		return Token{}, invalid
	}
	return t, nil
}

func readToken(r *wire.Reader) (t Token) {
	h := &t.History
	h.Number = timeline.Number(r.Count(math.MaxInt64 - 1))
	h.ID = timeline.ID(r.Count(math.MaxUint32))
	h.End = commitlog.Position(r.Count(math.MaxInt64))
	position := func() commitlog.Position {
		return h.End - commitlog.Position(r.Count(int64(h.End-commitlog.Origin)))
	}
	t.From = position()
	t.Known = position()
	t.Deaths = position()
	for range r.Count(maxAncestors) {
		var a timeline.Point
		a.Number = h.Number - timeline.Number(r.Count(int64(h.Number)))
		a.ID = timeline.ID(r.Count(math.MaxUint32))
		a.End = position()
		h.ancestors = append(h.ancestors, a)
	}
	t.gaps = readGapSearch(r)
	return t
}

// appendTo ends a token with the search, unless there is none.
func (g *gapSearch) appendTo(b wire.Buffer) wire.Buffer {
	if g.asOf == 0 {
		return b
	}
	b = b.Int(int64(g.asOf)).Text(string(g.queue)).Int(int64(g.offset))
	if g.list == 0 {
		return b
	}
	return b.Int(int64(g.list))
}

func readGapSearch(r *wire.Reader) (g gapSearch) {
	if len(r.Rest()) == 0 {
		return g
	}
	g.asOf = commitlog.Position(r.Int())
	g.queue = commitlog.QueueName(r.Text())
	g.offset = commitlog.Offset(r.Count(math.MaxInt64))
	if len(r.Rest()) > 0 {
		g.list = commitlog.Position(r.Count(math.MaxInt64))
	}
	return g
}
