// Package limits checks input against the bounds that the store promises to handle. Its errors
// match errs.Invalid, and errs.TooLarge where size is the cause.
package limits

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// The bounds. The size of a message is that of its key, lookup keys, tag, headers and body, and the
// size of a batch is that of its messages.
const (
	NameBytes     = 255
	KeyBytes      = 32 << 10
	MessageBytes  = 16 << 20
	BatchBytes    = 64 << 20
	BatchMessages = 1 << 20
)

// In any zone, these years lie within what a positive commitlog.Stamp can hold.
const (
	firstExpiryYear = 1971
	lastExpiryYear  = 2261
)

var (
	firstSecond = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	lastSecond  = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC).Unix()
)

func tooLarge(what string, size, limit int, unit string) error {
	return fmt.Errorf("%w: %s has %d %s, and the limit is %d", errs.TooLarge, what, size, unit, limit)
}

// Name checks the name of a topic, a queue or the like. kind says which, for the error.
func Name(kind, name string) error {
	switch {
	case name == "":
		return errs.Invalidf("the %s name is empty", kind)
	case len(name) > NameBytes:
		return tooLarge("the "+kind+" name", len(name), NameBytes, "bytes")
	case printableASCII(name):
		return nil
	case !utf8.ValidString(name):
		return errs.Invalidf("the %s name %q is not UTF-8", kind, name)
	}
	for _, r := range name {
		if unicode.IsControl(r) {
			return errs.Invalidf("the %s name %q holds the control character %U", kind, name, r)
		}
	}
	return nil
}

func printableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

// Queue checks the names of a topic and one of its queues, and joins them.
func Queue(topic, queue string) (commitlog.QueueName, error) {
	if err := Name("topic", topic); err != nil {
		return "", err
	}
	if err := Name("queue", queue); err != nil {
		return "", err
	}
	return commitlog.JoinName(topic, queue), nil
}

// Key checks a key or a lookup key.
func Key(key []byte) error {
	if len(key) > KeyBytes {
		return tooLarge("a key", len(key), KeyBytes, "bytes")
	}
	return nil
}

// DedupeKey checks a dedupe key.
func DedupeKey(key string) error {
	if len(key) > KeyBytes {
		return tooLarge("the dedupe key", len(key), KeyBytes, "bytes")
	}
	return nil
}

// Prefix checks the start of a name, which may be empty or end inside a character.
func Prefix(text string) error {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return errs.Invalidf("no name starts with %.80q, which holds a control character", text)
	}
	return nil
}

// Time checks a message's time, or when it is to be delivered.
func Time(t commitlog.Time) error {
	if t.Sec < firstSecond || t.Sec > lastSecond {
		return errs.Invalidf("the time %s is outside the years 1 to 9999", t.Std().Format(time.RFC3339))
	}
	return nil
}

// Expiry checks the time at which a message expires, and returns it as the store keeps it.
func Expiry(t time.Time) (commitlog.Stamp, error) {
	if t.Year() < firstExpiryYear || t.Year() > lastExpiryYear {
		return 0, errs.Invalidf("the expiry time %s is outside the years %d to %d",
			t.Format(time.RFC3339), firstExpiryYear, lastExpiryYear)
	}
	return commitlog.StampOf(t), nil
}

// Message checks all of a message but its queue's name, and returns its size.
func Message(r *commitlog.Record) (size int, err error) {
	if r.OwnTime {
		if err := Time(r.Time); err != nil {
			return 0, err
		}
	}
	if err := Key(r.Key); err != nil {
		return 0, err
	}
	if size, err = labels(r); err != nil {
		return 0, err
	}
	size += len(r.Key) + len(r.Body)
	if size > MessageBytes {
		return 0, tooLarge("the message", size, MessageBytes, "bytes")
	}
	return size, nil
}

// labels checks the tag, the lookup keys and the headers, and returns their size.
func labels(r *commitlog.Record) (size int, err error) {
	switch {
	case len(r.Tag) > NameBytes:
		return 0, tooLarge("the tag", len(r.Tag), NameBytes, "bytes")
	case !utf8.ValidString(r.Tag):
		return 0, errs.Invalidf("the tag %q is not UTF-8", r.Tag)
	case len(r.LookupKeys) > commitlog.MaxListItems:
		return 0, tooLarge("the message", len(r.LookupKeys), commitlog.MaxListItems, "lookup keys")
	case len(r.Headers) > commitlog.MaxListItems:
		return 0, tooLarge("the message", len(r.Headers), commitlog.MaxListItems, "headers")
	}
	for _, key := range r.LookupKeys {
		if err := Key(key); err != nil {
			return 0, err
		}
		size += len(key)
	}
	for _, h := range r.Headers {
		if !utf8.ValidString(h.Key) {
			return 0, errs.Invalidf("the header name %.64q is not UTF-8", h.Key)
		}
		size += len(h.Key) + len(h.Value)
	}
	return size + len(r.Tag), nil
}

// Batch checks the size of a batch and the number of its messages.
func Batch(size, messages int) error {
	switch {
	case size > BatchBytes:
		return tooLarge("the batch", size, BatchBytes, "bytes")
	case messages > BatchMessages:
		return tooLarge("the batch", messages, BatchMessages, "messages")
	}
	return nil
}
