package importer

import (
	"bytes"
	"hash/crc32"
	"math"
	"slices"
	"strconv"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/limits"
)

// The layout of a record in RocketMQ's commit log.
const (
	rocketMagicAt     = 4
	rocketMagicV1     = 0xDAA320A7
	rocketMagicV2     = 0xDAA320AB // the topic's length takes two bytes
	rocketMagicBlank  = 0xCBD43194 // the rest of the file is unused
	rocketPrefixBytes = 36         // up to the record's own position
	rocketLeastBytes  = 91

	rocketCompressed  = 0x1
	rocketTxnMask     = 0xC
	rocketPrepared    = 0x4
	rocketRollback    = 0xC
	rocketBornHostV6  = 0x10
	rocketStoreHostV6 = 0x20
	rocketInnerBatch  = 0x40 | 0x80 // a batch, and one that consumers take apart
	rocketCodecMask   = 0x700
)

var rocketCodecs = map[int32]codec{0: codecZlib, 0x100: codecLZ4, 0x200: codecZstd, 0x300: codecZlib}

// A rocketRecord has passed its checks. Its bytes are the window's.
type rocketRecord struct {
	at                    location
	size                  int64
	blank                 bool
	position              int64 // in the whole log
	queue                 queueID
	offset                int64
	flags                 int32
	ownFlag, redeliveries int32 // the first is the application's
	bornTime, storeTime   int64
	body, properties      []byte
}

// readRocketRecord reads a record or a blank marker. If it fails after reading the whole record, the
// size is set.
func readRocketRecord(w *window, position int64) (r rocketRecord, err error) {
	head, err := w.bytes(position, rocketPrefixBytes)
	if err != nil {
		return r, err
	}
	f := fields{rest: head}
	size := int64(f.int32())
	magic := uint32(f.int32())
	checksum := uint32(f.int32())
	queue := f.int32()
	r.ownFlag = f.int32()
	r.offset = f.int64()
	r.position = f.int64()
	placed := !f.bad && r.position == w.base+position
	switch known := magic == rocketMagicV1 || magic == rocketMagicV2; {
	case magic == rocketMagicBlank && size >= w.end-position:
		return rocketRecord{size: size, blank: true}, nil
	case !known && placed && magic>>8 == rocketMagicV1>>8 && magic&0xFF != 0:
		return r, unsupportedf("the record has the magic number %08X, and only versions 1 and 2 can be read", magic)
	case !known:
		return r, flaw("no record starts here")
	case f.bad || size > w.end-position:
		return r, flawCutShort
	case size < rocketLeastBytes:
		return r, flaw("the record's length is impossible")
	case !placed:
		return r, flaw("the record belongs at another position")
	case size > blockBytes:
		return r, tooLong("record", size)
	}
	whole, err := w.bytes(position, size+8)
	if err != nil {
		return r, err
	}
	r.at = w.at(position)
	r.size = size
	f = fields{rest: whole[rocketPrefixBytes:size]}
	r.queue = queueID{r.readRest(&f, magic), strconv.Itoa(int(queue))}
	switch {
	case !f.whole():
		return r, flaw("the record's fields do not add up to its length")
	case checksum != crc32.ChecksumIEEE(r.body)&math.MaxInt32:
		return r, flawChecksum
	case queue < 0 || r.offset < 0 || r.offset > math.MaxInt64/2 || limits.Name("topic", r.queue.topic) != nil:
		return r, flaw("the record's topic, queue or offset is impossible")
	case bytes.HasSuffix(r.properties, []byte{0}) && bytes.Equal(whole[size:], make([]byte, 8)):
		return r, flaw("the record's properties are unfinished") // the checksum covers the body alone
	}
	return r, nil
}

// startsAsRocket reports whether a file's first bytes hold a magic number, of any version.
func startsAsRocket(_ *logFile, head []byte) bool {
	f := fields{rest: head}
	f.take(rocketMagicAt)
	magic := uint32(f.int32())
	return !f.bad && (magic>>8 == rocketMagicV1>>8 || magic == rocketMagicBlank)
}

// offsets returns how many of its queue's offsets a record takes, or 0 if it does not say.
func (r *rocketRecord) offsets(u *unpacker) (count int64, err error) {
	switch r.flags & rocketInnerBatch {
	case 0:
		return 1, nil
	case rocketInnerBatch:
		err = r.each(u, func(int64, []byte, []byte) error { count++; return nil })
		return count, err
	}
	if n, err := strconv.ParseUint(string(r.property("INNER_NUM")), 10, 31); err == nil { // Consumers get it whole.
		count = int64(n)
	}
	return count, nil
}

func (r *rocketRecord) property(name string) []byte { return propertyIn(r.properties, name) }

// propertyIn returns the last value of a name that is not empty, or nil.
func propertyIn(properties []byte, name string) (found []byte) {
	for property := range bytes.SplitSeq(properties, []byte{2}) {
		key, value, _ := bytes.Cut(property, []byte{1})
		if len(value) > 0 && string(key) == name {
			found = value
		}
	}
	return found
}

// readRest reads what follows the record's position.
func (r *rocketRecord) readRest(f *fields, magic uint32) (topic string) {
	skipHost := func(v6 int32) {
		f.take(8)
		if r.flags&v6 != 0 {
			f.take(12)
		}
	}
	r.flags = f.int32()
	r.bornTime = f.int64()
	skipHost(rocketBornHostV6)
	r.storeTime = f.int64()
	skipHost(rocketStoreHostV6)
	r.redeliveries = f.int32()
	f.take(8) // the position of the prepared record
	r.body = f.take(int64(f.int32()))
	lengthBytes := int64(1)
	if magic == rocketMagicV2 {
		lengthBytes = 2
	}
	topic = string(f.take(int64(f.unsigned(lengthBytes))))
	r.properties = f.take(int64(f.int16()))
	return topic
}

// each visits the record's message or, in an inner batch, each of them.
func (r *rocketRecord) each(u *unpacker, visit func(offset int64, body, properties []byte) error) (err error) {
	body := r.body
	if r.flags&rocketCompressed != 0 && len(body) > 0 {
		c, known := rocketCodecs[r.flags&rocketCodecMask]
		if !known {
			return r.at.wrap(unsupportedf("the body is compressed with codec %d", r.flags&rocketCodecMask>>8))
		}
		if body, err = u.unpack(c, body); err != nil {
			return r.at.wrap(err)
		}
	}
	if r.flags&rocketInnerBatch != rocketInnerBatch {
		return visit(r.offset, body, r.properties)
	}
	f := fields{rest: body}
	for offset := r.offset; len(f.rest) > 0; offset++ {
		f.take(16) // its length, two unused fields and the application's flag
		body := f.take(int64(f.int32()))
		properties := f.take(int64(f.int16()))
		if f.bad {
			return r.at.wrap(damagedf("message %d of the inner batch is cut short", offset-r.offset+1))
		}
		if err := visit(offset, body, properties); err != nil {
			return err
		}
	}
	return nil
}

// label sets a message's tag, lookup keys and headers from RocketMQ's properties.
func (m *message) label(to *sink, properties []byte) {
	m.Tag = ""
	m.LookupKeys = m.LookupKeys[:0]
	m.Headers = m.Headers[:0]
	var keys, unique []byte
	for property := range bytes.SplitSeq(properties, []byte{2}) {
		name, value, _ := bytes.Cut(property, []byte{1})
		if len(name) == 0 || len(value) == 0 {
			continue
		}
		switch string(name) {
		case "KEYS":
			keys = value
			continue
		case "UNIQ_KEY":
			unique = value
		case "TAGS":
			if tag := to.textOf(m.at, value); len(tag) <= limits.NameBytes {
				m.Tag = tag
				continue
			}
			to.warnOnce(m.at, "a tag of more than 255 bytes is kept as the header TAGS")
		}
		m.setHeader(to.textOf(m.at, name), value)
	}
	for key := range bytes.SplitSeq(keys, []byte(" ")) {
		if len(key) > 0 {
			m.LookupKeys = append(m.LookupKeys, key)
		}
	}
	if unique != nil && !slices.ContainsFunc(m.LookupKeys, func(key []byte) bool { return bytes.Equal(key, unique) }) {
		m.LookupKeys = append(m.LookupKeys, unique)
	}
}

// setHeader lets the last of a name count, since consumers read properties into a map.
func (m *message) setHeader(name string, value []byte) {
	if i := slices.IndexFunc(m.Headers, func(h braid.Header) bool { return h.Key == name }); i >= 0 {
		m.Headers[i].Value = value
		return
	}
	m.Headers = append(m.Headers, braid.Header{Key: name, Value: value})
}

// walkRocket visits a file's records. It returns where they end and, if a blank marker follows them,
// the length that this gives the file. Else its error says why they end.
func walkRocket(w *window, visit func(*rocketRecord) error) (position, length int64, err error) {
	for {
		r, err := readRocketRecord(w, position)
		switch {
		case err != nil && !isFlaw(err) && isAboutContent(err):
			return position, 0, w.at(position).wrap(err)
		case err != nil:
			return position, 0, err
		case r.blank:
			return position, position + r.size, nil
		}
		if err := visit(&r); err != nil {
			return position, 0, err
		}
		position += r.size
	}
}
