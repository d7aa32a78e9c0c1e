package query

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/wire"
)

// tokenVersion starts every token.
const tokenVersion = 3

// A Token is how far a follower has come.
//
// In async mode a follower may have seen records that a power cut then takes back, and others get
// their positions. So a token resumes from where the log was durable, and from there to Seen passes
// over only what was stored by SeenAt. What comes after a restart is stored later than that.
type Token struct {
	From, Seen commitlog.Position
	SeenAt     commitlog.Stamp
	// Known is how far the marks have been told, or killed only what the follower never saw. It is
	// zero before the follower has seen anything.
	Known commitlog.Position
	// gaps is how far a search for gaps has come, if its asOf is not zero.
	gaps gapSearch
}

func tokenSum(store commitlog.StoreID, b []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(store[:]), crc32.IEEETable, b)
}

// Text returns the token as text that only one store accepts.
func (t Token) Text(store commitlog.StoreID) string {
	b := append(make(wire.Buffer, 0, 40), tokenVersion).Int(int64(t.From)).Int(int64(t.Known - t.From))
	if b = b.Int(int64(max(t.Seen-t.From, 0))); t.Seen > t.From {
		b = b.Int(int64(t.SeenAt))
	}
	if g := t.gaps; g.asOf != 0 {
		b = b.Int(int64(g.asOf)).Text(string(g.queue)).Int(int64(g.offset))
	}
	return idEncoding.EncodeToString(binary.LittleEndian.AppendUint32(b, tokenSum(store, b)))
}

// ParseToken is the inverse of Token.Text. The empty text stands for the start of the log.
func ParseToken(text string, store commitlog.StoreID) (Token, error) {
	if text == "" {
		return Token{From: commitlog.Origin}, nil
	}
	var t Token
	if b, err := idEncoding.DecodeString(text); err == nil && len(b) > crc32.Size {
		r := wire.Read(b[1 : len(b)-crc32.Size])
		t.From = commitlog.Position(r.Int())
		t.Known = t.From + commitlog.Position(r.Int())
		if ahead := r.Int(); ahead > 0 {
			t.Seen, t.SeenAt = t.From+commitlog.Position(ahead), commitlog.Stamp(r.Int())
		}
		if len(r.Rest()) > 0 {
			t.gaps = gapSearch{commitlog.Position(r.Int()), commitlog.QueueName(r.Text()), commitlog.Offset(r.Count(math.MaxInt64))}
		}
	}
	if t.From < commitlog.Origin || t.Text(store) != text {
		return Token{}, errs.Invalidf("%.80q is not a token of this store", text)
	}
	return t, nil
}
