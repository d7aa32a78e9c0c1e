package commitlog

import (
	"encoding/binary"
	"errors"
	"math"
)

// Checksums pass before decoding starts, so these mean a writer's bug or a forged file.
var (
	errUnknownKind = errors.New("the record is of a kind, or has a field, that this format lacks")
	errMalformed   = errors.New("the record's fields do not fit its size")
)

// decode fills r from the intact record at p. It reuses r's lists, and r's strings where they are
// equal, so that reading along a queue allocates nothing.
func (r *Record) decode(f frame, p Position) error {
	fields := f[11]
	r.Location = Location{p, uint32(len(f))}
	r.Kind, r.StoredAt = f.kind(), f.storedAt()
	if !r.Kind.known() || fields&^knownFields != 0 {
		return errUnknownKind
	}
	if r.Kind.Bare() {
		*r = Record{Location: r.Location, Kind: r.Kind, StoredAt: r.StoredAt}
		if len(f) != frameBytes || fields != 0 {
			return errMalformed
		}
		return nil
	}
	c := cursor{rest: f[frameBytes:]}
	setString(&r.Queue, c.prefixed())
	r.Offset = Offset(c.number(math.MaxInt64 - 1))
	if r.OwnTime = fields&hasTime != 0; r.OwnTime {
		r.Time = c.time()
	} else {
		r.Time = r.StoredAt.Time()
	}
	r.decodeLabels(&c, fields)
	if r.Envelope = nil; fields&hasEnvelope != 0 {
		r.Envelope = c.prefixed()
	}
	if r.Body = nil; fields&hasBody != 0 {
		r.Body = c.take(uint64(len(c.rest)))
	}
	if c.overran || len(c.rest) > 0 {
		return errMalformed
	}
	return nil
}

// decodeLabels decodes the key, the lookup keys, the tag and the headers.
func (r *Record) decodeLabels(c *cursor, fields byte) {
	r.Key, r.LookupKeys, r.Headers = nil, r.LookupKeys[:0], r.Headers[:0]
	if fields&hasKey != 0 {
		r.Key = c.prefixed()
	}
	if fields&hasLookupKeys != 0 {
		for n := c.number(MaxListItems); n > 0 && !c.overran; n-- {
			r.LookupKeys = append(r.LookupKeys, c.prefixed())
		}
	}
	if fields&hasTag != 0 {
		setString(&r.Tag, c.prefixed())
	} else {
		r.Tag = ""
	}
	if fields&hasHeaders != 0 {
		for n := c.number(MaxListItems); n > 0 && !c.overran; n-- {
			h := Header{Key: string(c.prefixed())}
			if code := c.number(MaxRecordBytes); code > 0 {
				h.Value = c.take(code - 1)
			}
			r.Headers = append(r.Headers, h)
		}
	}
}

// MaxListItems is the most lookup keys, and the most headers, that a record can hold.
const MaxListItems = 1<<16 - 1

func setString[S ~string](s *S, b []byte) {
	if string(*s) != string(b) {
		*s = S(b)
	}
}

// A cursor reads fields in turn. Once one is out of range, it sets overran and gives zero values.
type cursor struct {
	rest    []byte
	overran bool
}

func (c *cursor) fail() { c.rest, c.overran = nil, true }

func (c *cursor) number(limit uint64) uint64 {
	n, width := binary.Uvarint(c.rest)
	if width <= 0 || n > limit {
		c.fail()
		return 0
	}
	c.rest = c.rest[width:]
	return n
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.fail()
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) prefixed() []byte { return c.take(c.number(MaxRecordBytes)) }

func (c *cursor) time() Time {
	b := c.take(timeBytes)
	if b == nil || le.Uint32(b[8:]) >= 1e9 {
		c.fail()
		return Time{}
	}
	return Time{int64(le.Uint64(b)), int32(le.Uint32(b[8:]))}
}
