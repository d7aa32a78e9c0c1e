package msgjson

import (
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/limits"
)

// A draft is a message whose fields are being read.
type draft struct {
	Entry
	zone    *time.Location
	offsets bool
}

var messageFields = schema[draft]{
	{"topic", func(d *draft, v value) error { return readName(&d.Topic, v) }},
	{"queue", func(d *draft, v value) error { return readName(&d.Queue, v) }},
	{"key", func(d *draft, v value) (err error) { d.Key, err = v.label(); return err }},
	{"key_base64", func(d *draft, v value) (err error) { d.Key, err = v.binary(); return err }},
	{"lookup_keys", func(d *draft, v value) error { return d.readLookupKeys(v, value.label) }},
	{"lookup_keys_base64", func(d *draft, v value) error { return d.readLookupKeys(v, value.binary) }},
	{"tag", (*draft).readTag},
	{"headers", (*draft).readHeaders},
	{"time", func(d *draft, v value) error { return d.readTime(&d.Time, v) }},
	{"body", func(d *draft, v value) (err error) { d.Body, err = v.content(); return err }},
	{"body_base64", func(d *draft, v value) (err error) { d.Body, err = v.binary(); return err }},
	{"offset", func(d *draft, v value) error { return d.readOffset(&d.Offset, v) }},
	{"next_offset", (*draft).readNextOffset},
	{"id", ignore},
	{"stored_at", ignore},
	{"dedupe_key", (*draft).readDedupeKey},
	{"deliver_at", func(d *draft, v value) error { return d.readTime(&d.DeliverAt, v) }},
	{"expires_at", (*draft).readExpiry},
}

// unadvertised are the fields that would be no use to someone who looks for the right one.
var unadvertised = []string{"offset", "next_offset", "id", "stored_at"}

var headerFields = schema[braid.Header]{
	{"key", readHeaderName},
	{"value", func(h *braid.Header, v value) (err error) { h.Value, err = v.content(); return err }},
	{"value_base64", func(h *braid.Header, v value) (err error) { h.Value, err = v.binary(); return err }},
}

// explicitUTC is UTC under another identity. In it the first instant of the year 1 is a time like
// any other, and not the zero value that stands for the stored time.
var explicitUTC = time.FixedZone("UTC", 0)

// decode reads an object that has passed checkSyntax.
func decode(object value, defaults Defaults) (Entry, *fault) {
	if defaults.Offsets {
		if kind, found := kindOf(object); found {
			return decodeState(object, kind, defaults.Zone)
		}
		if describesQueue(object) {
			return decodeQueue(object, defaults)
		}
	}
	d := draft{Entry{Topic: defaults.Topic, Queue: defaults.Queue}, defaults.Zone, defaults.Offsets}
	fields, failure := messageFields.read(object, &d)
	switch {
	case failure != nil:
		return Entry{}, failure
	case !messageFields.has(fields, "body"):
		return Entry{}, &fault{0, errors.New(`field "body" is missing; write "" for an empty body, or null for a tombstone`)}
	case d.Topic == "":
		return Entry{}, &fault{0, errors.New(`field "topic" is missing; add it, or give --topic`)}
	case d.Offset != nil && d.NextOffset != nil && *d.NextOffset <= *d.Offset:
		return Entry{}, &fault{0, errors.New(`field "next_offset" must be above "offset"`)}
	}
	return d.Entry, nil
}

func ignore(*draft, value) error { return nil }

// readDedupeKey refuses an empty key, which the store takes for none: a producer that has failed to
// fill it in would lose its protection unnoticed.
func (d *draft) readDedupeKey(v value) error {
	key, err := v.label()
	switch {
	case key != nil && len(key) == 0:
		return errors.New("it is empty; give a key, or leave the field out")
	case len(key) > limits.KeyBytes:
		return fmt.Errorf("it has %d bytes, and the limit is %d", len(key), limits.KeyBytes)
	}
	d.DedupeKey = string(key)
	return err
}

// readName leaves the default in place for a null.
func readName(name *string, v value) error {
	text, err := v.label()
	switch {
	case text == nil:
		return err
	case len(text) == 0:
		return errors.New("it is empty; give a name, or leave the field out")
	}
	*name = string(text)
	return err
}

func (d *draft) readTag(v value) error {
	tag, err := v.label()
	d.Tag = string(tag)
	return err
}

func (d *draft) readTime(t *time.Time, v value) (err error) {
	text := v.text
	switch {
	case v.isNull():
		return nil
	case v.isString():
		if text, err = v.unquote(); err != nil {
			return err
		}
	case !v.isNumber():
		return v.wrongType("a string or a number")
	}
	if *t, err = timetext.Parse(string(text), d.zone); err != nil {
		return fmt.Errorf("%.80q: %w", text, err)
	}
	if t.IsZero() {
		*t = t.In(explicitUTC)
	}
	return nil
}

// readExpiry refuses a time that the store cannot keep. So a 0 that is meant as "never", or a number of seconds to live,
// does not make a message vanish.
func (d *draft) readExpiry(v value) error {
	if err := d.readTime(&d.ExpiresAt, v); err != nil || v.isNull() {
		return err
	}
	if _, err := limits.Expiry(d.ExpiresAt); err != nil {
		return fmt.Errorf("%w; give the time at which the message expires, or null for never", err)
	}
	return nil
}

// errLongList stops a list early: its items take many times the memory of their JSON.
var errLongList = fmt.Errorf("it has more than %d items", commitlog.MaxListItems)

// readLookupKeys takes a list of keys, or one key alone.
func (d *draft) readLookupKeys(v value, read func(value) ([]byte, error)) error {
	add := func(item value) error {
		key, err := read(item)
		switch {
		case err != nil:
			return err
		case key == nil:
			return item.wrongType("a string")
		case len(key) > limits.KeyBytes:
			return fmt.Errorf("a key has %d bytes, and the limit is %d", len(key), limits.KeyBytes)
		case len(d.LookupKeys) == commitlog.MaxListItems:
			return errLongList
		}
		d.LookupKeys = append(d.LookupKeys, key)
		return nil
	}
	switch {
	case v.isNull():
		return nil
	case !v.isArray():
		return add(v)
	}
	for item := range v.elements() {
		if err := add(item); err != nil {
			return fmt.Errorf("item %d: %w", len(d.LookupKeys)+1, err)
		}
	}
	return nil
}

func (d *draft) readHeaders(v value) error {
	switch {
	case v.isNull():
		return nil
	case v.isObject():
		return d.readHeaderObject(v)
	case !v.isArray():
		return v.wrongType("an array or an object")
	}
	for item := range v.elements() {
		if len(d.Headers) == commitlog.MaxListItems {
			return errLongList
		}
		h, err := readHeader(item)
		if err != nil {
			return fmt.Errorf("item %d: %w", len(d.Headers)+1, err)
		}
		d.Headers = append(d.Headers, h)
	}
	return nil
}

func readHeader(v value) (h braid.Header, err error) {
	if !v.isObject() {
		return h, v.wrongType(`an object such as {"key":"trace","value":"t1"}`)
	}
	fields, failure := headerFields.read(v, &h)
	switch {
	case failure != nil:
		return h, failure.cause
	case !headerFields.has(fields, "key"):
		return h, errors.New(`field "key" is missing`)
	case !headerFields.has(fields, "value"):
		return h, errors.New(`field "value" is missing; write null for none`)
	}
	return h, nil
}

func readHeaderName(h *braid.Header, v value) error {
	if v.isNull() {
		return v.wrongType("a string")
	}
	name, err := v.label()
	h.Key = string(name)
	return err
}

// readHeaderObject refuses a repeated name, since programs disagree on what that means in JSON.
func (d *draft) readHeaderObject(object value) error {
	seen := map[string]bool{}
	for name, v := range object.members() {
		var h braid.Header
		err := readHeaderName(&h, name)
		if err == nil {
			h.Value, err = v.content()
		}
		switch {
		case err != nil:
			return fmt.Errorf("header %.80s: %w", name.text, err)
		case seen[h.Key]:
			return fmt.Errorf(`header %.80q is given twice; to repeat a name, write a list of {"key":…,"value":…}`, h.Key)
		case len(d.Headers) == commitlog.MaxListItems:
			return errLongList
		}
		seen[h.Key] = true
		d.Headers = append(d.Headers, h)
	}
	return nil
}
