// Package pending defines the records that wait to join a queue, and the views that order by time those and the
// messages that will expire.
//
// A scheduled message and a prepared one are the same thing: a record in an internal queue, with an
// envelope that says where it is to go. One batch appends the message there and marks the pending
// record dead, so it is released once, and the cleaner and erasure treat it as any dead message.
package pending

import (
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/wire"
)

// The internal queues.
const (
	Scheduled    = commitlog.InternalPrefix + "scheduled\x00"
	Prepared     = commitlog.InternalPrefix + "prepared\x00"
	Transactions = commitlog.InternalPrefix + "transactions\x00" // their begin records, keyed by name
)

// ReleaseKey returns the envelope that a scheduled message has once it is released, given its offset among the
// scheduled ones and the time at which it was stored there.
func ReleaseKey(serial commitlog.Offset, storedAt commitlog.Stamp) []byte {
	return wire.Buffer(nil).Int(int64(serial)).Int(int64(storedAt))
}

// An Envelope says what is to become of a pending record.
type Envelope struct {
	Due     commitlog.Time      // of a scheduled message, or a transaction's deadline
	Queue   commitlog.QueueName // where it goes
	Options []byte              // of a prepared record, in package command's form
}

// Encode returns what a record's Envelope field holds.
func (e Envelope) Encode() []byte {
	return append(wire.Buffer(nil).Time(e.Due).Text(string(e.Queue)), e.Options...)
}

// EnvelopeOf decodes a record's envelope, and shares its bytes.
func EnvelopeOf(record *commitlog.Record) Envelope {
	r := wire.Read(record.Envelope)
	return Envelope{Due: r.Time(), Queue: commitlog.QueueName(r.Text()), Options: r.Rest()}
}

// A Transaction is what a begin record says.
type Transaction struct {
	Name        string
	Serial      commitlog.Offset // of the begin record
	PreparedAt  commitlog.Stamp
	Deadline    commitlog.Time
	From, To    commitlog.Offset // its records in Prepared are From..To-1
	Messages    int64            // among those, without the deleted ones
	HasResolver bool             // at its deadline the application decides, and no one else

	// DeletedMessages and DeletedMoves are the offsets, in order, of the records that deletions have killed.
	// Any other that is missing has been lost to damage.
	DeletedMessages, DeletedMoves []commitlog.Offset
}

// Remaining returns how many records the transaction still holds.
func (t *Transaction) Remaining() int {
	return int(t.To-t.From) - len(t.DeletedMessages) - len(t.DeletedMoves)
}

// Delete notes that some of the transaction's records are dead.
func (t *Transaction) Delete(messages, moves []commitlog.Offset) {
	t.Messages -= int64(len(messages))
	t.DeletedMessages = append(t.DeletedMessages, messages...)
	t.DeletedMoves = append(t.DeletedMoves, moves...)
	slices.Sort(t.DeletedMessages)
	slices.Sort(t.DeletedMoves)
}

// DeletedIndexes returns the indexes of the deleted messages among all that were prepared, given what the
// records that are still held ask for.
func (t *Transaction) DeletedIndexes(stored []commitlog.Record) (indexes []int) {
	messages, moves := t.DeletedMessages, t.DeletedMoves
	index := 0
	for offset := t.From; len(messages) > 0; offset++ {
		switch {
		case offset == messages[0]:
			messages = messages[1:]
			indexes = append(indexes, index)
			index++
		case len(moves) > 0 && offset == moves[0]:
			moves = moves[1:]
		case len(stored) == 0:
			return indexes
		default:
			if stored[0].Kind == commitlog.KindMessage {
				index++
			}
			stored = stored[1:]
		}
	}
	return indexes
}

// Record returns the begin record.
func (t *Transaction) Record() commitlog.Record {
	body := wire.Buffer(nil).Int(int64(t.From)).Int(int64(t.To)).Int(t.Messages).Bool(t.HasResolver)
	if len(t.DeletedMessages)+len(t.DeletedMoves) > 0 {
		body = appendOffsets(body, t.From, t.DeletedMessages)
		body = appendOffsets(body, t.From, t.DeletedMoves)
	}
	return commitlog.Record{
		Kind: commitlog.KindBegin, Queue: Transactions, Key: []byte(t.Name), Envelope: Envelope{Due: t.Deadline}.Encode(), Body: body,
	}
}

// TransactionOf decodes a begin record. One that a deletion has written has for its own time that of the first.
func TransactionOf(begin *commitlog.Record) Transaction {
	r := wire.Read(begin.Body)
	t := Transaction{
		Name: string(begin.Key), Serial: begin.Offset, PreparedAt: begin.StoredAt, Deadline: EnvelopeOf(begin).Due,
		From: commitlog.Offset(r.Count(math.MaxInt64)), To: commitlog.Offset(r.Count(math.MaxInt64)),
		Messages: r.Int(), HasResolver: r.Bool(),
	}
	if len(r.Rest()) > 0 {
		t.PreparedAt = commitlog.StampOf(begin.Time.Std())
		t.DeletedMessages = readOffsets(&r, t.From)
		t.DeletedMoves = readOffsets(&r, t.From)
	}
	return t
}

// appendOffsets adds a count, and for each offset its distance from the one before.
func appendOffsets(b wire.Buffer, previous commitlog.Offset, offsets []commitlog.Offset) wire.Buffer {
	b = b.Int(int64(len(offsets)))
	for _, offset := range offsets {
		b = b.Int(int64(offset - previous))
		previous = offset
	}
	return b
}

func readOffsets(r *wire.Reader, previous commitlog.Offset) (offsets []commitlog.Offset) {
	for range r.Items() {
		previous += commitlog.Offset(r.Count(limits.BatchMessages))
		offsets = append(offsets, previous)
	}
	return offsets
}
