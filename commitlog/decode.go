package commitlog

import (
	"encoding/binary"
	"errors"
	"math"
	"unsafe"
)

// Checksums pass before decoding starts, so these mean a writer's bug or a forged file.
var (
	errUnknownKind = errors.New("the record is of a kind that this format lacks")
	errMalformed   = errors.New("the record's fields do not fit its size")
)

// MaxListItems is the most lookup keys, and the most headers, that a record can hold.
const MaxListItems = 1<<16 - 1

// decode fills r from the intact record at p. It reuses r's lists, and r's strings where they are
// equal, so that reading along a queue allocates nothing.
func (r *Record) decode(f frame, p Position) error { return r.decodeNaming(f, p, naming{}) }

func (r *Record) decodeNaming(f frame, p Position, names naming) error {
	if r.decodePlain(f, p, names) {
		return nil
	}
	return r.decodeAny(f, p, names)
}

// decodeLent is decode for a record whose queue and tag are lent like its byte slices, so that reading across queues
// allocates nothing either.
func (r *Record) decodeLent(f frame, p Position) error {
	return r.decodeNaming(f, p, naming{lends: true})
}

// A naming says what a decoded record's queue and tag are. The zero value makes each a copy of its own.
type naming struct {
	lends bool      // they point into the record's bytes
	tags  *interner // or else makes the tags, if it is set
}

func lentString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (n naming) setQueue(r *Record, b []byte) {
	if n.lends {
		r.Queue = QueueName(lentString(b))
	} else {
		setString(&r.Queue, b)
	}
}

func (n naming) setTag(r *Record, b []byte) {
	switch {
	case n.lends:
		r.Tag = lentString(b)
	case r.Tag == string(b):
	case n.tags != nil:
		r.Tag = n.tags.intern(b)
	default:
		r.Tag = string(b)
	}
}

// decodePlain is the fast path for what most records are: a message with a body, perhaps a short key and a short tag,
// and no list. It makes fewer calls than decodeAny. If it reports false, decodeAny has to fill the record.
func (r *Record) decodePlain(f frame, p Position, names naming) bool {
	const leastBytes = frameBytes + 1
	if len(f) < leastBytes || Kind(f[10]&^(endsBatch|keyIsDedupeKey)) != KindMessage {
		return false
	}
	if f[11]&^(hasTime|hasKey|hasTag) != hasBody || r.hasLists() {
		return false
	}
	fields := f[11]
	at := leastBytes + int(f[frameBytes])
	if f[frameBytes] >= 0x80 || at >= len(f) {
		return false
	}
	names.setQueue(r, f[leastBytes:at])
	var offset uint64
	for shift, more := 0, true; more; shift += 7 { // a varint, decoded here to save the call
		if at >= len(f) || shift > 49 {
			return false
		}
		offset |= uint64(f[at]&0x7f) << (shift & 63)
		more = f[at] >= 0x80
		at++
	}
	r.Location = Location{p, uint32(len(f))}
	r.Offset = Offset(offset)
	r.StoredAt = f.storedAt()
	r.Expires = 0
	r.Kind = KindMessage
	r.Compressed = false
	r.KeyIsDedupeKey = f[10]&keyIsDedupeKey != 0
	r.OwnTime = fields&hasTime != 0
	if r.OwnTime {
		var length int
		if r.Time, length = timeAt(f[at:]); length == 0 {
			return false
		}
		at += length
	} else {
		r.Time = r.StoredAt.Time()
	}
	switch {
	case fields&hasKey == 0:
		r.Key = nil
	case at < len(f) && f[at] < 0x80 && at+int(f[at]) < len(f):
		end := at + 1 + int(f[at])
		r.Key = f[at+1 : end : end]
		at = end
	default:
		return false
	}
	switch {
	case fields&hasTag == 0:
		r.Tag = ""
	case at < len(f) && f[at] < 0x80 && at+int(f[at]) < len(f):
		end := at + 1 + int(f[at])
		names.setTag(r, f[at+1:end])
		at = end
	default:
		return false
	}
	r.Body = f[at:len(f):len(f)]
	return true
}

// hasLists reports whether r still holds a list or the envelope of the record that was decoded into it before.
func (r *Record) hasLists() bool { return len(r.LookupKeys)|len(r.Headers)|cap(r.Envelope) != 0 }

// decodeAny decodes a record of any kind, with any fields.
func (r *Record) decodeAny(f frame, p Position, names naming) error {
	fields := f[11]
	r.Location = Location{p, uint32(len(f))}
	r.Kind = f.kind()
	r.KeyIsDedupeKey = f[10]&keyIsDedupeKey != 0
	r.StoredAt = f.storedAt()
	if !r.Kind.known() {
		return errUnknownKind
	}
	if r.Kind.FrameOnly() {
		*r = Record{Location: r.Location, Kind: r.Kind, StoredAt: r.StoredAt}
		if len(f) != frameBytes || fields != 0 {
			return errMalformed
		}
		return nil
	}
	queue, at := f.prefixed(frameBytes)
	names.setQueue(r, queue)
	offset, at := f.number(at, math.MaxInt64-1)
	r.Offset = Offset(offset)
	r.OwnTime = fields&hasTime != 0
	if r.OwnTime {
		r.Time, at = f.time(at)
	} else {
		r.Time = r.StoredAt.Time()
	}
	r.Key = nil
	if fields&hasKey != 0 {
		r.Key, at = f.prefixed(at)
	}
	if fields&rareFields != 0 || r.Tag != "" || r.hasLists() {
		at = r.decodeRare(f, at, fields, names)
	}
	r.Expires = 0
	if f[10]&hasExpiry != 0 {
		r.Expires, at = f.expiry(at)
	}
	r.Compressed = fields&isCompressed != 0
	r.Body = nil
	switch {
	case at <= len(f) && fields&hasBody != 0:
		r.Body = f[at:len(f):len(f)]
	case at != len(f) || r.Compressed:
		return errMalformed
	}
	return nil
}

const rareFields = hasLookupKeys | hasTag | hasHeaders | hasEnvelope

// decodeRare decodes or clears the fields that many records have none of.
func (r *Record) decodeRare(f frame, at int, fields byte, names naming) int {
	var b []byte
	var n uint64
	r.LookupKeys = r.LookupKeys[:0]
	if fields&hasLookupKeys != 0 {
		for n, at = f.number(at, MaxListItems); n > 0 && at != overran; n-- {
			b, at = f.prefixed(at)
			r.LookupKeys = append(r.LookupKeys, b)
		}
	}
	b = nil
	if fields&hasTag != 0 {
		b, at = f.prefixed(at)
	}
	names.setTag(r, b)
	r.Headers = r.Headers[:0]
	if fields&hasHeaders != 0 {
		for n, at = f.number(at, MaxListItems); n > 0 && at != overran; n-- {
			at = r.decodeHeader(f, at)
		}
	}
	r.Envelope = nil
	if fields&hasEnvelope != 0 {
		if b, at = f.prefixed(at); len(b) > 0 {
			r.Envelope = b
		}
	}
	return at
}

func (r *Record) decodeHeader(f frame, at int) int {
	name, at := f.prefixed(at)
	code, at := f.number(at, maxRecordBytes)
	if n := len(r.Headers); n < cap(r.Headers) { // reuse the name that the last record has left there
		r.Headers = r.Headers[:n+1]
	} else {
		r.Headers = append(r.Headers, Header{})
	}
	h := &r.Headers[len(r.Headers)-1]
	setString(&h.Key, name)
	if code == 0 {
		h.Value = nil
	} else {
		h.Value, at = f.take(at, code-1)
	}
	return at
}

func setString[S ~string](s *S, b []byte) {
	if string(*s) != string(b) {
		*s = S(b)
	}
}

// Each of the methods below reads a field at a place in a frame, and returns the place of the next. That
// is overran, and stays so, once a field is out of range.
const overran = math.MaxInt32

func (f frame) number(at int, limit uint64) (uint64, int) {
	if at >= len(f) {
		return 0, overran
	}
	n, width := binary.Uvarint(f[at:])
	if width <= 0 || n > limit {
		return 0, overran
	}
	return n, at + width
}

func (f frame) take(at int, n uint64) ([]byte, int) {
	if at > len(f) || n > uint64(len(f)-at) {
		return nil, overran
	}
	end := at + int(n)
	return f[at:end:end], end
}

func (f frame) prefixed(at int) ([]byte, int) {
	if at < len(f) && f[at] < 0x80 {
		return f.take(at+1, uint64(f[at]))
	}
	n, at := f.number(at, maxRecordBytes)
	return f.take(at, n)
}

func (f frame) time(at int) (Time, int) {
	t, length := timeAt(f[min(at, len(f)):])
	if length == 0 {
		return t, overran
	}
	return t, at + length
}

func (f frame) expiry(at int) (Stamp, int) {
	b, at := f.take(at, stampBytes)
	if b == nil || Stamp(le.Uint64(b)) <= 0 {
		return 0, overran
	}
	return Stamp(le.Uint64(b)), at
}
