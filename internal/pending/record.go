// Package pending is the records that wait to join a queue, and the views that order them by time.
//
// A scheduled message and a prepared one are the same thing: a record in an internal queue, with an
// envelope that says where it is to go. One batch appends the message there and marks the pending
// record dead, so it is released once, and the cleaner and erasure treat it as any dead message.
package pending

import (
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/wire"
)

// The internal queues.
const (
	Scheduled    = commitlog.InternalPrefix + "scheduled\x00"
	Prepared     = commitlog.InternalPrefix + "prepared\x00"
	Transactions = commitlog.InternalPrefix + "transactions\x00" // their begin records, keyed by name
)

// An Envelope says what is to become of a pending record.
type Envelope struct {
	Due   commitlog.Time      // of a scheduled message, or a transaction's deadline
	Queue commitlog.QueueName // where it goes
	Terms []byte              // of a prepared record, in package command's form
}

// Encode returns what a record's Envelope field holds.
func (e Envelope) Encode() []byte {
	return append(wire.Buffer(nil).Time(e.Due).Text(string(e.Queue)), e.Terms...)
}

// EnvelopeOf decodes a record's envelope, and shares its bytes.
func EnvelopeOf(record *commitlog.Record) Envelope {
	r := wire.Read(record.Envelope)
	return Envelope{Due: r.Time(), Queue: commitlog.QueueName(r.Text()), Terms: r.Rest()}
}

// A Transaction is what a begin record says.
type Transaction struct {
	Name       string
	Serial     commitlog.Offset // of the begin record
	PreparedAt commitlog.Stamp
	Deadline   commitlog.Time
	From, To   commitlog.Offset // its records in Prepared are From..To-1
	Messages   int64            // among those
	Asks       bool             // at its deadline the application decides, and no one else
}

// Record returns the begin record.
func (t *Transaction) Record() commitlog.Record {
	return commitlog.Record{
		Kind: commitlog.KindBegin, Queue: Transactions, Key: []byte(t.Name), Envelope: Envelope{Due: t.Deadline}.Encode(),
		Body: wire.Buffer(nil).Int(int64(t.From)).Int(int64(t.To)).Int(t.Messages).Bool(t.Asks),
	}
}

// TransactionOf decodes a begin record.
func TransactionOf(begin *commitlog.Record) Transaction {
	r := wire.Read(begin.Body)
	return Transaction{
		Name: string(begin.Key), Serial: begin.Offset, PreparedAt: begin.StoredAt, Deadline: EnvelopeOf(begin).Due,
		From: commitlog.Offset(r.Count(math.MaxInt64)), To: commitlog.Offset(r.Count(math.MaxInt64)),
		Messages: r.Int(), Asks: r.Bool(),
	}
}
