package msgjson

import (
	"errors"
)

// queueFields are the fields that "store queues --json" prints. An import needs only the queue's name
// and its next offset.
var queueFields = schema[draft]{
	{"topic", func(d *draft, v value) error { return readName(&d.Topic, v) }},
	{"queue", func(d *draft, v value) error { return readName(&d.Queue, v) }},
	{"next_offset", (*draft).readOffset},
	{"first_offset", ignore},
	{"messages", ignore},
	{"last_time", ignore},
}

// describesQueue reports whether an object has the field "next_offset", which no message has.
func describesQueue(object value) bool {
	for name := range object.members() {
		if string(name.text) == `"next_offset"` {
			return true
		}
	}
	return false
}

// decodeQueue reads an object that describes a queue. The entry has only its names and NextOffset.
func decodeQueue(object value, defaults Defaults) (Entry, *fault) {
	d := draft{Entry: Entry{Topic: defaults.Topic, Queue: defaults.Queue}, offsets: true}
	if _, failure := queueFields.read(object, &d); failure != nil {
		return Entry{}, failure
	}
	if d.Offset == nil {
		return Entry{}, &fault{0, errors.New(`field "next_offset" is null; give a number`)}
	}
	return Entry{Topic: d.Topic, Queue: d.Queue, NextOffset: d.Offset}, nil
}
