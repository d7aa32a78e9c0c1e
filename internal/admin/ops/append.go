package ops

import (
	"context"
	"encoding/base64"
	"errors"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/wire"
)

const (
	// MaxAppendMessages is how many messages one Append may have.
	MaxAppendMessages = 1000
	// maxAppendItems bounds their lookup keys and headers together, which take far more memory than bytes of a
	// request. One message may have that many.
	maxAppendItems = 2 * commitlog.MaxListItems
)

// Append stores messages as one batch. They are bytes beside its JSON, which would take longer than storing them.
type Append struct {
	// Async acknowledges the messages as the application's own appends are, which may be before they are durable.
	Async bool

	messages wire.Buffer
}

// Add adds a copy of a message. An empty dedupe key and a zero time of delivery are none.
func (op *Append) Add(topic, queue string, m *braid.Message, dedupeKey string, deliverAt time.Time) {
	b := op.messages.Text(topic).Text(queue).Text(dedupeKey)
	for _, t := range [...]time.Time{deliverAt, m.Time, m.ExpiresAt} {
		b = appendTime(b, t)
	}
	b = b.Nullable(m.Key).Nullable(m.Body).Text(m.Tag).Int(int64(len(m.LookupKeys)))
	for _, key := range m.LookupKeys {
		b = b.Nullable(key)
	}
	b = b.Int(int64(len(m.Headers)))
	for _, h := range m.Headers {
		b = b.Text(h.Key).Nullable(h.Value)
	}
	op.messages = b
}

// Reset removes the messages, and keeps their memory.
func (op *Append) Reset() { op.messages = op.messages[:0] }

// Payload returns the messages as bytes.
func (op Append) Payload() []byte { return op.messages }

// SetPayload is the inverse of Payload.
func (op *Append) SetPayload(messages []byte) { op.messages = messages }

// SkipsSync reports whether the messages may be acknowledged before they are durable.
func (op Append) SkipsSync() bool { return op.Async }

// Run implements Op.
func (op Append) Run(ctx context.Context, s *braid.Store) (receipts Receipts, _ error) {
	var batch braid.Batch
	if err := op.addTo(&batch); err != nil {
		return nil, err
	}
	err := finishing(ctx, func(ctx context.Context) (err error) {
		receipts, err = s.Write(ctx, &batch)
		return err
	})
	return receipts, err
}

func (op Append) addTo(batch *braid.Batch) error {
	var topic, queue string
	items := 0
	for r := wire.Read(op.messages); len(r.Rest()) > 0; {
		topic = readName(&r, topic)
		queue = readName(&r, queue)
		dedupeKey := r.Text()
		deliverAt := readTime(&r)
		m := readMessage(&r)
		items += len(m.LookupKeys) + len(m.Headers)
		switch {
		case !r.OK():
			return errs.Invalidf("the messages of the request are malformed")
		case batch.Len() == MaxAppendMessages || items > maxAppendItems:
			return errs.Invalidf("the request has too many messages, lookup keys or headers")
		}
		if err := batch.Append(topic, queue, m, braid.DedupeKey(dedupeKey), braid.DeliverAt(deliverAt)); err != nil {
			return err
		}
	}
	return nil
}

func readMessage(r *wire.Reader) (m braid.Message) {
	m.Time = readTime(r)
	m.ExpiresAt = readTime(r)
	m.Key = r.Nullable()
	m.Body = r.Nullable()
	m.Tag = r.Text()
	for n := r.Count(commitlog.MaxListItems); n > 0 && r.OK(); n-- {
		m.LookupKeys = append(m.LookupKeys, r.Nullable())
	}
	for n := r.Count(commitlog.MaxListItems); n > 0 && r.OK(); n-- {
		m.Headers = append(m.Headers, braid.Header{Key: r.Text(), Value: r.Nullable()})
	}
	return m
}

// readName reads a string, and allocates nothing if it equals the last.
func readName(r *wire.Reader, last string) string {
	if name := r.Bytes(); string(name) != last {
		return string(name)
	}
	return last
}

// unnamedUTC is a zone in which the first instant of the year 1 is a time that was given: see braid.Message.
var unnamedUTC = time.FixedZone("", 0)

func appendTime(b wire.Buffer, t time.Time) wire.Buffer {
	if !limits.TimeGiven(t) {
		return b.Bool(false)
	}
	return b.Bool(true).Time(commitlog.TimeOf(t))
}

func readTime(r *wire.Reader) time.Time {
	if !r.Bool() {
		return time.Time{}
	}
	return r.Time().Std().In(unnamedUTC)
}

// Receipts are those of an Append. Their JSON is one string, which is many times faster than a list of objects.
type Receipts []braid.Receipt

// MarshalText implements encoding.TextMarshaler.
func (all Receipts) MarshalText() ([]byte, error) {
	var b wire.Buffer
	for _, r := range all {
		b = b.Text(r.Topic).Text(r.Queue).Int(int64(r.Offset)).Int(r.StoredAt.UnixNano())
		b = b.Bool(r.Duplicate).Bool(r.Deleted).Text(string(r.ScheduledID))
	}
	return base64.StdEncoding.AppendEncode(nil, b), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (all *Receipts) UnmarshalText(text []byte) error {
	b, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	var last braid.Receipt
	r := wire.Read(b)
	for len(r.Rest()) > 0 {
		last = braid.Receipt{
			Topic: readName(&r, last.Topic), Queue: readName(&r, last.Queue),
			Offset: braid.Offset(r.Int()), StoredAt: time.Unix(0, r.Int()).UTC(),
			Duplicate: r.Bool(), Deleted: r.Bool(), ScheduledID: braid.ID(r.Text()),
		}
		*all = append(*all, last)
	}
	if !r.OK() {
		return errors.New("the receipts are malformed")
	}
	return nil
}

// NeedsKeys reports whether a topic is compacted, and so refuses a message without a key.
type NeedsKeys struct{ Topic string }

// Run implements Op.
func (op NeedsKeys) Run(ctx context.Context, s *braid.Store) (bool, error) {
	all, err := s.Settings(ctx, op.Topic)
	for _, setting := range all {
		if setting.Name == settings.CleanupPolicy.String() {
			return setting.Value != settings.CleanupPolicy.Format(settings.Delete), nil
		}
	}
	return false, err
}

// ReleaseDue releases the scheduled messages that are due, as opening or closing a store does. A cluster's follower
// leaves that to its leader.
type ReleaseDue struct{}

// Run implements Op.
func (ReleaseDue) Run(_ context.Context, s *braid.Store) (Done, error) {
	return Done{}, engine.Of(s).Background.Deliver()
}

// Sync makes all that has been acknowledged durable.
type Sync struct{}

// Run implements Op.
func (Sync) Run(ctx context.Context, s *braid.Store) (Done, error) { return Done{}, s.Sync(ctx) }
