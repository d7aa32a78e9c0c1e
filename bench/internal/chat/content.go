package chat

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	// Each conversation has two members, and each user is the first in roomsPerUser and the second in as many.
	members      = 2
	roomsPerUser = 5

	keyBytes = 16
	// The low bits of a message's time follow from its offset, so that the time can be checked too.
	timeCheckMask = 1<<10 - 1
)

// A rank identifies a conversation. The lower it is, the busier.
type rank int32

// A content makes each message from its conversation and its offset.
type content struct {
	text     *harness.Text
	seed     uint64
	users    rank
	envelope bool
}

func (c *content) hash(r rank, offset Offset) uint64 {
	return harness.Scramble(harness.Scramble(c.seed+1) ^ uint64(r)<<32 ^ uint64(uint32(offset)))
}

// name returns a conversation's 16 bytes. They start with a hash, so that busy ones are no neighbours in a tree.
func (c *content) name(r rank) string {
	var b [8]byte
	hash := uint32(c.hash(r, -1))
	binary.BigEndian.PutUint32(b[:], hash)
	binary.BigEndian.PutUint32(b[4:], hash^uint32(r))
	return hex.EncodeToString(b[:])
}

// rankOf is the inverse of name.
func (c *content) rankOf(name string) (rank, error) {
	b, err := hex.DecodeString(name)
	if err != nil || len(b) != 8 {
		return 0, harness.Wrongf("no conversation is named %q", name)
	}
	r := rank(binary.BigEndian.Uint32(b) ^ binary.BigEndian.Uint32(b[4:]))
	if r < 0 || r >= c.users*roomsPerUser || c.name(r) != name {
		return 0, harness.Wrongf("no conversation is named %q", name)
	}
	return r, nil
}

// member returns the number of one of a conversation's two users.
func (c *content) member(r rank, which int) rank {
	return (r + rank(which)*(1+r/c.users)) % c.users
}

// A membership is a user's part in one conversation.
type membership struct {
	rank  rank
	which int
}

// memberships is the inverse of member.
func (c *content) memberships(user rank) (all [members * roomsPerUser]membership) {
	for i := range rank(roomsPerUser) {
		all[2*i] = membership{user + i*c.users, 0}
		all[2*i+1] = membership{(user+c.users-1-i)%c.users + i*c.users, 1}
	}
	return all
}

// userName returns a user's 8 bytes.
func userName(user rank) string {
	const odd = 0x9e3779b1
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], uint32(user)*odd)
	return hex.EncodeToString(b[:])
}

// A conversation is one conversation's names.
type conversation struct {
	rank  rank
	name  string
	users [members]string
}

func (c *content) conversation(r rank) conversation {
	return conversation{r, c.name(r), [members]string{userName(c.member(r, 0)), userName(c.member(r, 1))}}
}

// appendKey appends the key of the message that was first sent at an offset.
func (c *content) appendKey(b []byte, r rank, offset Offset) []byte {
	hash := c.hash(r, offset)
	b = binary.BigEndian.AppendUint64(b, hash)
	return binary.BigEndian.AppendUint64(b, harness.Scramble(hash))
}

// message returns the message at an offset, sent at about some time. It is a version of the one at the offset first.
// Its key and its body are appended to buf.
func (c *content) message(buf []byte, in *conversation, offset, first Offset, unixNanos int64) (Message, []byte) {
	m := Message{Conversation: in.name, Sender: in.users[c.hash(in.rank, first)>>63]}
	m.UnixNanos = c.exactTime(in.rank, offset, unixNanos)
	start := len(buf)
	buf = c.appendKey(buf, in.rank, first)
	// A conversation goes through the text line by line, from a place of its own.
	line := c.text.Line(c.hash(in.rank, -2)>>32 + uint64(offset))
	if c.envelope {
		buf = append(buf, `{"type":"message","version":2,"room":"`...)
		buf = append(buf, in.name...)
		buf = append(buf, `","from":"`...)
		buf = append(buf, m.Sender...)
		buf = append(buf, `","mentions":[],"content":{"format":"text/plain","text":`...)
		buf = append(buf, line...)
		buf = append(buf, "}}"...)
	} else {
		buf = append(buf, line...)
	}
	m.Key = buf[start : start+keyBytes]
	m.Body = buf[start+keyBytes:]
	return m, buf
}

func (c *content) exactTime(r rank, offset Offset, unixNanos int64) int64 {
	return unixNanos&^timeCheckMask | int64(c.hash(r, offset)&timeCheckMask)
}

// check compares a record with the message at an offset, which is a version of the one at first. It uses buf as
// scratch space, and returns it.
func (c *content) check(buf []byte, got *Record, in *conversation, offset, first Offset) ([]byte, error) {
	want, buf := c.message(buf[:0], in, offset, first, got.UnixNanos)
	same := got.Offset == offset && got.Conversation == want.Conversation && got.Sender == want.Sender &&
		got.UnixNanos == want.UnixNanos && bytes.Equal(got.Key, want.Key) && bytes.Equal(got.Body, want.Body)
	if !same {
		return buf, harness.Wrongf("got %v, want %v", *got, Record{want, offset})
	}
	return buf, nil
}

func (r Record) String() string {
	return fmt.Sprintf("%s/%d (key %x, from %q at %d: %q)", r.Conversation, r.Offset, r.Key, r.Sender, r.UnixNanos, r.Body)
}
