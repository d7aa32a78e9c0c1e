package msgjson

import (
	"errors"
)

// queueFields are the fields that "store queues --json" prints. An import needs only the queue's name
// and its next offset.
var queueFields = schema[draft]{
	{"topic", func(d *draft, v value) error { return readName(&d.Topic, v) }},
	{"queue", func(d *draft, v value) error { return readName(&d.Queue, v) }},
	{"next_offset", (*draft).readNextOffset},
	{"first_offset", ignore},
	{"messages", ignore},
	{"last_time", ignore},
}

// describesQueue reports whether an object has the field "next_offset", and neither an offset nor a body.
func describesQueue(object value) (describes bool) {
	for name := range object.members() {
		switch string(name.text) {
		case `"offset"`, `"body"`, `"body_base64"`:
			return false
		case `"next_offset"`:
			describes = true
		}
	}
	return describes
}

// decodeQueue reads an object that describes a queue. The entry has only its names and NextOffset.
func decodeQueue(object value, defaults Defaults) (Entry, *fault) {
	d := draft{Entry: Entry{Topic: defaults.Topic, Queue: defaults.Queue}, offsets: true}
	if _, failure := queueFields.read(object, &d); failure != nil {
		return Entry{}, failure
	}
	if d.NextOffset == nil {
		return Entry{}, &fault{0, errors.New(`field "next_offset" is null; give a number`)}
	}
	d.QueueOnly = true
	return d.Entry, nil
}
