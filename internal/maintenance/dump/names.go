package dump

import (
	"encoding/base64"
	"log/slog"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/wire"
)

// Split takes a queue's name apart for showing. One of the store's own queues has a word for
// internal, such as "cursors", and no queue; it has a topic if it holds that topic's receipts.
func Split(name commitlog.QueueName) (internal, topic, queue string) {
	if !name.Internal() {
		topic, queue = name.Split()
		return "", topic, queue
	}
	internal, topic = name[len(commitlog.InternalPrefix):].Split()
	if Digest(name) != "" {
		return internal, "", ""
	}
	return internal, topic, ""
}

// Digest returns the hash that ends the name of a queue whose stubs tell inboxes of lost leaves or of changes to a
// schedule. For any other queue it is empty.
func Digest(name commitlog.QueueName) string {
	_, reschedules := cursors.Rescheduled(&commitlog.Record{Queue: name})
	if !reschedules && !strings.HasPrefix(string(name), string(cursors.ForgottenLeaves)) {
		return ""
	}
	_, digest := name.Split()
	return digest
}

// ReleasedFrom returns the serial that a message had while it was scheduled, which starts its [pending.ReleaseKey].
func ReleasedFrom(message *commitlog.Record) (serial commitlog.Offset, released bool) {
	envelope := wire.Read(message.Envelope)
	serial = commitlog.Offset(envelope.Int())
	return serial, envelope.OK()
}

// impliedQueues are the queues of the views whose entries name none.
var impliedQueues = map[string]commitlog.QueueName{
	pending.ScheduleName:  pending.Scheduled,
	pending.DeadlinesName: pending.Transactions,
}

// readable returns a view's entry with an internal queue named as Split does, and an offset in it
// called a serial, which keeps it from being taken for a message's.
func readable(viewName string, fields []slog.Attr) []slog.Attr {
	name, rest := impliedQueues[viewName], fields
	if len(fields) >= 2 && fields[0].Key == "topic" && fields[1].Key == "queue" {
		name = commitlog.JoinName(fields[0].Value.String(), fields[1].Value.String())
		rest = fields[2:]
	}
	internal, topic, _ := Split(name)
	if internal == "" {
		return withBinaryKeyEncoded(fields)
	}
	place := []slog.Attr{slog.String("internal", internal)}
	if topic != "" {
		place = append(place, slog.String("topic", topic))
	}
	if digest := Digest(name); digest != "" {
		place = append(place, slog.String("digest", digest))
	}
	fields = slices.Concat(place, rest)
	for i := range fields {
		if fields[i].Key == "offset" {
			fields[i].Key = "serial"
		}
	}
	return fields
}

// withBinaryKeyEncoded gives a key that is not UTF-8 as a message does, since JSON would lose its bytes.
func withBinaryKeyEncoded(fields []slog.Attr) []slog.Attr {
	for i, field := range fields {
		if field.Key == "key" && !utf8.ValidString(field.Value.String()) {
			fields[i] = slog.String("key_base64", base64.StdEncoding.EncodeToString([]byte(field.Value.String())))
		}
	}
	return fields
}
