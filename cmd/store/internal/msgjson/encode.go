// Package msgjson is a message as JSON, in both directions. What ObjectOf gives, a Reader takes,
// with nothing lost: an absent key stays apart from an empty one, and so does a null body or header
// value. docs/cli.md describes the fields.
package msgjson

import (
	"slices"
	"unicode/utf8"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
)

// An Object is a stored message, ready for encoding/json. Of a field and its base64 twin, at most
// one is set.
type Object struct {
	Topic            string       `json:"topic"`
	Queue            string       `json:"queue"`
	Offset           braid.Offset `json:"offset"`
	ID               braid.ID     `json:"id"`
	Key              *string      `json:"key,omitempty"`
	KeyBase64        []byte       `json:"key_base64,omitempty"`
	LookupKeys       []string     `json:"lookup_keys,omitempty"`
	LookupKeysBase64 [][]byte     `json:"lookup_keys_base64,omitempty"`
	Tag              string       `json:"tag,omitempty"`
	Headers          []header     `json:"headers,omitempty"`
	Time             string       `json:"time"`
	StoredAt         string       `json:"stored_at"`
	ExpiresAt        string       `json:"expires_at,omitempty"`
	Body             nullable     `json:"body,omitempty"`
	BodyBase64       []byte       `json:"body_base64,omitempty"`

	NextOffset *braid.Offset `json:"next_offset,omitempty"` // of the queue; ObjectOf leaves it out
}

type header struct {
	Key         string   `json:"key"`
	Value       nullable `json:"value,omitempty"`
	ValueBase64 []byte   `json:"value_base64,omitempty"`
}

// A nullable is a field in one of three states: left out, a string, or null.
type nullable = **string

// ObjectOf returns the JSON form of a record, and may share its bytes.
func ObjectOf(r *braid.Record) *Object {
	o := &Object{
		Topic: r.Topic, Queue: r.Queue, Offset: r.Offset, ID: r.ID(), Tag: r.Tag,
		Time: timetext.Format(r.Time), StoredAt: timetext.Format(r.StoredAt),
	}
	if !r.ExpiresAt.IsZero() {
		o.ExpiresAt = timetext.Format(r.ExpiresAt)
	}
	o.Key, o.KeyBase64 = TextOrBinary(r.Key)
	o.Body, o.BodyBase64 = nullableOrBinary(r.Body)
	if slices.ContainsFunc(r.LookupKeys, func(key []byte) bool { return !utf8.Valid(key) }) {
		for _, key := range r.LookupKeys {
			o.LookupKeysBase64 = append(o.LookupKeysBase64, append([]byte{}, key...)) // nil would be null
		}
	} else {
		for _, key := range r.LookupKeys {
			o.LookupKeys = append(o.LookupKeys, string(key))
		}
	}
	for _, h := range r.Headers {
		text, binary := nullableOrBinary(h.Value)
		o.Headers = append(o.Headers, header{h.Key, text, binary})
	}
	return o
}

// TextOrBinary returns bytes as text if they are UTF-8, or else as they are. Nil is neither.
func TextOrBinary(b []byte) (*string, []byte) {
	if b == nil || !utf8.Valid(b) {
		return nil, b
	}
	return new(string(b)), nil
}

func nullableOrBinary(b []byte) (nullable, []byte) {
	text, binary := TextOrBinary(b)
	if binary != nil {
		return nil, binary
	}
	return &text, nil
}
