package command

import (
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/wire"
)

// A command travels between nodes, and lies in the Raft log, as the fields of package wire in the order
// of their declaration. docs/formats/raft.md lists them.

// errMalformed is Decode's answer. Checksums have passed by then, so it means a sender's bug.
var errMalformed = errors.New("the bytes are not a command")

// Plain reports whether the command has only messages without options. Such commands give the same records whether they
// are decided one by one or joined into one, unless one of them is refused.
func (c *Command) Plain() bool {
	for i := range c.Records {
		if c.Records[i].Kind != commitlog.KindMessage {
			return false
		}
	}
	return len(c.Records) > 0 && len(c.Options) == 0 && !c.hasOptions()
}

func (c *Command) hasOptions() bool {
	return !c.Key.IsZero() || len(c.Resolves) > 0 || c.NotBefore != nil || c.Txn != nil ||
		c.Settings != nil || c.RollPast != 0
}

// Encode returns the command as bytes, without its Order.
func (c *Command) Encode() []byte {
	size := 8
	for i := range c.Records {
		size += c.Records[i].EncodedBytes() + 8
	}
	b := make(wire.Buffer, 0, size).Int(int64(len(c.Records)))
	for i := range c.Records {
		b = appendRecord(b, &c.Records[i])
	}
	b = b.Int(int64(len(c.Options)))
	for i := range c.Options {
		t := &c.Options[i]
		b = b.Nullable(t.encodeKey()).Int(int64(t.Expect)).Bool(t.Expects).Bool(t.Skips)
		b = b.Time(t.Due).Bool(t.Scheduled).Bool(t.Forward)
	}
	b = b.Bool(c.hasOptions())
	if c.hasOptions() {
		b = c.appendOptions(b)
	}
	return b
}

func appendKey(b wire.Buffer, key *dedupe.Key) wire.Buffer {
	if key.IsZero() {
		return b.Nullable(nil)
	}
	return b.Nullable(key[:])
}

func appendRecord(b wire.Buffer, r *commitlog.Record) wire.Buffer {
	b = b.Int(int64(r.Kind)).Text(string(r.Queue)).Int(int64(r.Offset)).Bool(r.Compressed)
	b = b.Bool(r.OwnTime)
	if r.OwnTime {
		b = b.Time(r.Time)
	}
	b = b.Nullable(r.Key).Int(int64(len(r.LookupKeys)))
	for _, key := range r.LookupKeys {
		b = b.Nullable(key)
	}
	b = b.Text(r.Tag).Int(int64(len(r.Headers)))
	for _, h := range r.Headers {
		b = b.Text(h.Key).Nullable(h.Value)
	}
	return b.Nullable(r.Envelope).Nullable(r.Body)
}

func (c *Command) appendOptions(b wire.Buffer) wire.Buffer {
	b = appendKey(b, &c.Key).Int(int64(len(c.Resolves)))
	for _, r := range c.Resolves {
		b = b.Int(int64(r.From)).Int(int64(r.To))
	}
	b = b.Bool(c.NotBefore != nil)
	if c.NotBefore != nil {
		b = b.Time(*c.NotBefore)
	}
	b = b.Bool(c.Txn != nil)
	if c.Txn != nil {
		b = b.Int(int64(c.Txn.Kind)).Text(c.Txn.Name)
		b = b.Int(int64(c.Txn.Timeout)).Bool(c.Txn.HasResolver).Int(int64(c.Txn.Serial))
	}
	b = b.Bool(c.Settings != nil)
	if c.Settings != nil {
		b = b.Int(int64(*c.Settings))
	}
	return b.Int(int64(c.RollPast))
}

// Decode fills an empty command from what Encode has made, and shares its bytes.
func (c *Command) Decode(encoded []byte) error {
	r := wire.Read(encoded)
	for n := r.Items(); n > 0 && r.OK(); n-- {
		c.Records = append(c.Records, readRecord(&r))
	}
	for n := r.Items(); n > 0 && r.OK(); n-- {
		c.Options = append(c.Options, readWriteOptions(&r))
	}
	if r.Bool() {
		c.readOptions(&r)
	}
	if !r.OK() || len(r.Rest()) > 0 || len(c.Options) != 0 && len(c.Options) != len(c.Records) {
		return errMalformed
	}
	return nil
}

func readWriteOptions(r *wire.Reader) (t WriteOptions) {
	t.decodeKey(r.Nullable())
	t.Expect = commitlog.Offset(r.Int())
	t.Expects = r.Bool()
	t.Skips = r.Bool()
	t.Due = r.Time()
	t.Scheduled = r.Bool()
	t.Forward = r.Bool()
	return t
}

func readKey(r *wire.Reader) (key dedupe.Key) {
	copy(key[:], r.Nullable())
	return key
}

func readRecord(r *wire.Reader) commitlog.Record {
	var m commitlog.Record
	m.Kind = commitlog.Kind(r.Int())
	m.Queue = commitlog.QueueName(r.Text())
	m.Offset = commitlog.Offset(r.Int())
	m.Compressed = r.Bool()
	m.OwnTime = r.Bool()
	if m.OwnTime {
		m.Time = r.Time()
	}
	m.Key = r.Nullable()
	for n := r.Count(commitlog.MaxListItems); n > 0 && r.OK(); n-- {
		m.LookupKeys = append(m.LookupKeys, r.Nullable())
	}
	m.Tag = r.Text()
	for n := r.Count(commitlog.MaxListItems); n > 0 && r.OK(); n-- {
		m.Headers = append(m.Headers, commitlog.Header{Key: r.Text(), Value: r.Nullable()})
	}
	m.Envelope = r.Nullable()
	m.Body = r.Nullable()
	return m
}

func (c *Command) readOptions(r *wire.Reader) {
	c.Key = readKey(r)
	for n := r.Items(); n > 0 && r.OK(); n-- {
		from := commitlog.Offset(r.Int())
		to := commitlog.Offset(r.Int())
		c.Resolves = append(c.Resolves, compaction.Range{From: from, To: to})
	}
	if r.Bool() {
		c.NotBefore = new(r.Time())
	}
	if r.Bool() {
		c.Txn = &TxnOp{
			Kind:        commitlog.Kind(r.Int()),
			Name:        r.Text(),
			Timeout:     time.Duration(r.Int()),
			HasResolver: r.Bool(),
			Serial:      commitlog.Offset(r.Int()),
		}
	}
	if r.Bool() {
		c.Settings = new(commitlog.Position(r.Int()))
	}
	c.RollPast = commitlog.Position(r.Int())
}
