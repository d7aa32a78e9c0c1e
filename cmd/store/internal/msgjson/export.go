package msgjson

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/retired"
)

// ExportVersion is that of the lines which an export has besides its messages.
const ExportVersion = 1

// A Kind says what a line of an export describes. A message in a queue has none.
type Kind string

// The kinds. "store export --help" has their fields.
const (
	KindExport    Kind = "export"
	KindSetting   Kind = "setting"
	KindRetired   Kind = "retired"
	KindJoin      Kind = "join"
	KindQueue     Kind = "queue"
	KindReserved  Kind = "reserved"
	KindCursor    Kind = "cursor"
	KindScheduled Kind = "scheduled"
	KindWarning   Kind = "warning"
	KindEnd       Kind = "end"
)

// A StateObject is a line of an export that is no message, ready for encoding/json.
type StateObject struct {
	Kind       Kind   `json:"kind"`
	Version    int    `json:"version,omitempty"`
	Store      string `json:"store,omitempty"`
	ExportedAt string `json:"exported_at,omitempty"`

	Group string `json:"group,omitempty"`
	Topic string `json:"topic,omitempty"`
	Queue string `json:"queue,omitempty"`
	Name  string `json:"name,omitempty"`
	Value string `json:"value,omitempty"`

	Offset      *braid.Offset `json:"offset,omitempty"`
	StartOffset braid.Offset  `json:"start_offset,omitempty"`
	NextOffset  braid.Offset  `json:"next_offset,omitempty"`
	Deleted     bool          `json:"deleted,omitempty"`

	Attempts        int     `json:"attempts,omitempty"`
	RetryAt         string  `json:"retry_at,omitempty"`
	LastError       *string `json:"last_error,omitempty"`
	LastErrorBase64 []byte  `json:"last_error_base64,omitempty"`

	Key         string                  `json:"key,omitempty"`
	NextOffsets map[string]braid.Offset `json:"next_offsets,omitempty"`

	Text string `json:"text,omitempty"`
}

// A ScheduledObject is the line of a scheduled message. Its own fields hide those of the Object.
type ScheduledObject struct {
	Kind Kind `json:"kind"`
	*Object
	Offset    *braid.Offset `json:"offset,omitempty"` // always nil
	Time      string        `json:"time,omitempty"`
	DeliverAt string        `json:"deliver_at"`
}

// ScheduledObjectOf returns the line of a scheduled message. Its time counts only if it was given one.
func ScheduledObjectOf(r *braid.Record, id braid.ID, timed bool, deliverAt time.Time) *ScheduledObject {
	o := &ScheduledObject{Kind: KindScheduled, Object: ObjectOf(r), DeliverAt: timetext.Format(deliverAt)}
	o.ID = id
	if timed {
		o.Time = o.Object.Time
	}
	return o
}

// A State is what a line of an export says, besides what an Entry has fields for.
type State struct {
	Kind  Kind
	Store string   // that was exported
	ID    braid.ID // of a scheduled message

	Name, Value string // of a setting; a reservation has a name too

	StartOffset *braid.Offset // of a queue; nil for zero
	Deleted     bool

	Retired retired.Part

	Group     string
	Attempts  int
	RetryAt   time.Time
	LastError string

	Text string // of a warning
}

// A lineKind is the fields of one kind of line, and those among them that it must have.
type lineKind struct {
	fields   schema[draft]
	required []string
}

var (
	kindField  = field[draft]{"kind", ignore}
	topicField = field[draft]{"topic", func(d *draft, v value) error { return readName(&d.Topic, v) }}
	queueField = field[draft]{"queue", func(d *draft, v value) error { return readName(&d.Queue, v) }}

	joinFields = schema[draft]{
		kindField, topicField, queueField,
		{"group", func(d *draft, v value) error { return readName(&d.State.Group, v) }},
		{"offset", func(d *draft, v value) error { return d.readOffset(&d.Offset, v) }},
	}
	cursorNeeds    = []string{"group", "topic", "queue", "offset"}
	scheduledNeeds = []string{"topic", "queue", "id", "deliver_at"}
)

var lineKinds = map[Kind]lineKind{
	KindExport: {schema[draft]{
		kindField,
		{"version", readVersion},
		{"store", func(d *draft, v value) error { return readName(&d.State.Store, v) }},
		{"exported_at", ignore},
	}, []string{"version", "store"}},
	KindSetting: {schema[draft]{
		kindField, topicField,
		{"name", func(d *draft, v value) error { return readName(&d.State.Name, v) }},
		{"value", func(d *draft, v value) error { return readName(&d.State.Value, v) }},
	}, []string{"name", "value"}},
	KindRetired: {schema[draft]{
		kindField,
		{"key", func(d *draft, v value) error { return readHex(d.State.Retired.Key[:], v) }},
		{"next_offsets", readNextOffsets},
	}, []string{"key", "next_offsets"}},
	KindJoin: {joinFields, cursorNeeds},
	KindCursor: {slices.Concat(joinFields, schema[draft]{
		{"attempts", readAttempts},
		{"retry_at", func(d *draft, v value) error { return d.readTime(&d.State.RetryAt, v) }},
		{"last_error", func(d *draft, v value) error { return readText(&d.State.LastError, v, value.label) }},
		{"last_error_base64", func(d *draft, v value) error { return readText(&d.State.LastError, v, value.binary) }},
	}), cursorNeeds},
	KindQueue: {schema[draft]{
		kindField, topicField, queueField,
		{"start_offset", func(d *draft, v value) error { return d.readOffset(&d.State.StartOffset, v) }},
		{"next_offset", (*draft).readNextOffset},
		{"deleted", readDeleted},
	}, []string{"topic", "queue", "next_offset"}},
	KindReserved: {schema[draft]{
		kindField,
		{"name", func(d *draft, v value) error { return readName(&d.State.Name, v) }},
		{"next_offset", (*draft).readNextOffset},
	}, []string{"name", "next_offset"}},
	KindScheduled: {slices.Concat(schema[draft]{
		kindField,
		{"id", func(d *draft, v value) error { return readName((*string)(&d.State.ID), v) }},
	}, messageFields.without("id", "offset", "next_offset", "dedupe_key")), scheduledNeeds},
	KindWarning: {schema[draft]{
		kindField,
		{"text", func(d *draft, v value) error { return readText(&d.State.Text, v, value.label) }},
	}, []string{"text"}},
	KindEnd: {schema[draft]{kindField}, nil},
}

func (s schema[T]) without(names ...string) schema[T] {
	return slices.DeleteFunc(slices.Clone(s), func(f field[T]) bool { return slices.Contains(names, f.name) })
}

// kindOf returns the value of an object's field "kind", if it has one.
func kindOf(object value) (_ value, found bool) {
	for name, v := range object.members() {
		if len(name.text) == len(`"kind"`) && bytes.EqualFold(name.text, []byte(`"kind"`)) {
			return v, true
		}
	}
	return value{}, false
}

// decodeState reads a line that has a kind. An export names all of its queues, so no default fills one in.
func decodeState(object, kind value, zone *time.Location) (Entry, *fault) {
	name, _ := kind.unquote() // What is no string is no kind.
	line, known := lineKinds[Kind(name)]
	if !known {
		return Entry{}, &fault{kind.at, fmt.Errorf(`field "kind": "store export" writes no %.80s`, kind.text)}
	}
	d := draft{Entry: Entry{State: &State{Kind: Kind(name)}}, zone: zone, offsets: true}
	fields, failure := line.fields.read(object, &d)
	if failure != nil {
		return Entry{}, failure
	}
	if d.State.Kind == KindScheduled && !line.fields.has(fields, "body") {
		return Entry{}, &fault{0, errors.New(`field "body" is missing`)}
	}
	for name, v := range object.members() {
		text, _ := name.unquote() // It has been read.
		if v.isNull() {
			fields &^= 1 << line.fields.index(string(text))
		}
	}
	for _, name := range line.required {
		if !line.fields.has(fields, name) {
			return Entry{}, &fault{0, fmt.Errorf("field %q is missing", name)}
		}
	}
	return d.Entry, nil
}

func readVersion(_ *draft, v value) error {
	text, err := v.label()
	if err == nil && string(text) != strconv.Itoa(ExportVersion) {
		return fmt.Errorf("this release reads version %d, and not %.20s; use a newer one", ExportVersion, v.text)
	}
	return err
}

func readText(into *string, v value, read func(value) ([]byte, error)) error {
	text, err := read(v)
	*into = string(text)
	return err
}

func readAttempts(d *draft, v value) error {
	text, err := v.label()
	if text == nil {
		return err
	}
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 0 || n > cursors.MaxAttempts {
		return fmt.Errorf("%.80q is not a whole number from 0 to %d", text, cursors.MaxAttempts)
	}
	d.State.Attempts = n
	return nil
}

func readDeleted(d *draft, v value) error {
	d.State.Deleted = string(v.text) == "true"
	if !d.State.Deleted && string(v.text) != "false" && !v.isNull() {
		return v.wrongType("true or false")
	}
	return nil
}
