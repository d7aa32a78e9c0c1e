package refmodel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/braidlog/braid"
)

// A Scope is the part of a model to verify, so that a long test need not ask about every message every time. The
// zero value is all of it.
type Scope struct {
	// From selects every message from this serial on. The store must have taken those after all earlier ones.
	From int
	// Sample adds other messages, which may have been removed.
	Sample []*Entry
}

// A Verifier puts queries to a store, and compares the answers with a model. Each method covers one kind of
// query, and returns the first difference.
type Verifier struct {
	Store *braid.Store
	Model *Store
	Scope
}

// targets returns the messages in scope, removed ones included.
func (v Verifier) targets() []*Entry { return slices.Concat(v.Sample, v.Model.History[v.From:]) }

// Listing checks the list of queues. It covers every queue whatever the scope, so that none can shrink or grow
// unseen. The store may have queues that the model lacks only in the topics that are exempt.
func (v Verifier) Listing(ctx context.Context, exempt func(topic string) bool) error {
	listed := map[QueueName]braid.QueueInfo{}
	for info, err := range v.Store.Queues(ctx, "") {
		if err != nil {
			return fmt.Errorf("list the queues: %w", err)
		}
		name := QueueName{info.Topic, info.Queue}
		if v.Model.Queues[name] == nil && !exempt(name.Topic) {
			return fmt.Errorf("%v is listed, but has had no message", name)
		}
		listed[name] = info
	}
	for name, q := range v.Model.Queues {
		if want := q.Info(name); listed[name] != want {
			return fmt.Errorf("%v is listed as %+v, want %+v", name, listed[name], want)
		}
	}
	return nil
}

// WholeQueues checks each queue's description, and reads all of it forward and backward, whatever the scope.
func (v Verifier) WholeQueues(ctx context.Context) error {
	for name, q := range v.Model.Queues {
		handle := name.In(v.Store)
		info, err := handle.Info(ctx)
		if err != nil {
			return fmt.Errorf("describe %v: %w", name, err)
		}
		if want := q.Info(name); info != want {
			return fmt.Errorf("%v is described as %+v, want %+v", name, info, want)
		}
		if err := expect(handle.Read(ctx, braid.Start), q.Messages); err != nil {
			return fmt.Errorf("read %v: %w", name, err)
		}
		if err := expectBefore(ctx, handle, braid.End, int(q.Next)+1, q.Messages); err != nil {
			return fmt.Errorf("read %v back from its end: %w", name, err)
		}
	}
	return nil
}

// Reads reads each queue from the first message in scope on, without a filter and then with each of the tags.
func (v Verifier) Reads(ctx context.Context, tags []string) error {
	for name, q := range v.Model.Queues {
		want := since(q.Messages, v.From)
		if len(want) == 0 {
			continue
		}
		from := want[0].Offset
		if err := expect(name.In(v.Store).Read(ctx, from), want); err != nil {
			return fmt.Errorf("read %v from %d: %w", name, from, err)
		}
		for _, tag := range tags {
			tagged := where(want, func(e *Entry) bool { return e.Tag == tag })
			if err := expect(name.In(v.Store).Read(ctx, from, braid.WithTag(tag)), tagged); err != nil {
				return fmt.Errorf("read %v from %d with tag %q: %w", name, from, tag, err)
			}
		}
	}
	return nil
}

// IDs gets each message in scope by its ID. One that has been removed must not be found.
func (v Verifier) IDs(ctx context.Context) error {
	for _, e := range v.targets() {
		if err := v.get(ctx, e); err != nil {
			return fmt.Errorf("get the ID of %v: %w", e, err)
		}
	}
	return nil
}

func (v Verifier) get(ctx context.Context, e *Entry) error {
	r, err := v.Store.Get(ctx, e.ID)
	if !v.Model.holds(e) {
		return expectError(err, braid.ErrNotFound)
	}
	if err != nil {
		return err
	}
	return match([]Fingerprint{FingerprintOf(&r)}, []*Entry{e})
}

// Seeks asks for the time of each message in scope and for the next instant. Those lie on either side of every
// point at which the answer changes.
func (v Verifier) Seeks(ctx context.Context) error {
	seekers := map[QueueName]func(time.Time) *Entry{}
	for _, e := range v.targets() {
		if seekers[e.Queue] == nil {
			seekers[e.Queue] = newSeeker(v.Model.Queues[e.Queue].Messages)
		}
		for _, t := range []time.Time{e.Time, e.Time.Add(time.Nanosecond)} {
			offset, found, err := e.Queue.In(v.Store).OffsetAt(ctx, t)
			want := seekers[e.Queue](t)
			switch {
			case err != nil:
				return fmt.Errorf("seek %v to %v: %w", e.Queue, t, err)
			case want == nil && found:
				return fmt.Errorf("seek %v to %v: got offset %d, want none", e.Queue, t, offset)
			case want != nil && (!found || offset != want.Offset):
				return fmt.Errorf("seek %v to %v: got offset %d (found: %t), want %d", e.Queue, t, offset, found, want.Offset)
			}
		}
	}
	return nil
}

// newSeeker returns a function that finds the first of some messages whose time is t or later, or nil.
func newSeeker(messages []*Entry) func(t time.Time) *Entry {
	var peaks []*Entry // each is later than all before it; no other message can be an answer
	for _, e := range messages {
		if len(peaks) == 0 || e.Time.After(peaks[len(peaks)-1].Time) {
			peaks = append(peaks, e)
		}
	}
	return func(t time.Time) *Entry {
		i, _ := slices.BinarySearchFunc(peaks, t, func(e *Entry, t time.Time) int { return e.Time.Compare(t) })
		if i == len(peaks) {
			return nil
		}
		return peaks[i]
	}
}

// A keyIndex maps a topic and a key to the messages that carry the key. They are grouped by queue, and in the
// order of their offsets within each.
type keyIndex map[topicKey][]*Entry

type topicKey struct{ topic, key string }

// indexKeys returns the index of every key that one of the entries carries. It takes one pass over the model.
func (v Verifier) indexKeys(entries []*Entry) keyIndex {
	index := keyIndex{}
	for _, e := range entries {
		for _, key := range e.keys() {
			index[topicKey{e.Queue.Topic, key}] = nil
		}
	}
	for name, q := range v.Model.Queues {
		for _, e := range q.Messages {
			for _, key := range e.keys() {
				k := topicKey{name.Topic, key}
				if carriers, wanted := index[k]; wanted {
					index[k] = append(carriers, e)
				}
			}
		}
	}
	return index
}

// inQueue returns the messages of one queue that carry a key, newest first.
func (index keyIndex) inQueue(name QueueName, key string) []*Entry {
	carriers := where(index[topicKey{name.Topic, key}], func(e *Entry) bool { return e.Queue == name })
	slices.Reverse(carriers)
	return carriers
}

// TopicLookups looks up each key of the messages from Scope.From on, across the queues of its topic.
func (v Verifier) TopicLookups(ctx context.Context) error {
	for k, carriers := range v.indexKeys(v.Model.History[v.From:]) {
		if err := v.lookUpInTopic(ctx, k, carriers); err != nil {
			return fmt.Errorf("look up %q in %s: %w", k.key, k.topic, err)
		}
	}
	return nil
}

// lookUpInTopic reads a key's messages back to the start of the scope. The model knows their order only within
// each queue, so it compares them queue by queue.
func (v Verifier) lookUpInTopic(ctx context.Context, k topicKey, carriers []*Entry) error {
	want := where(carriers, func(e *Entry) bool { return e.Serial >= v.From })
	var limit braid.Filter
	if len(want) < len(carriers) {
		limit = braid.Limit(len(want))
	}
	got, err := collect(v.Store.Lookup(ctx, k.topic, []byte(k.key), limit))
	if err != nil {
		return err
	}
	slices.Reverse(got)
	slices.SortStableFunc(got, func(a, b Fingerprint) int { return cmp.Compare(a.Queue.Queue, b.Queue.Queue) })
	slices.SortStableFunc(want, func(a, b *Entry) int { return cmp.Compare(a.Queue.Queue, b.Queue.Queue) })
	return match(got, want)
}

// QueueLookups looks up each key of the sample in its message's queue, and expects every message that carries it.
func (v Verifier) QueueLookups(ctx context.Context) error {
	index := v.indexKeys(v.Sample)
	for _, e := range v.Sample {
		for _, key := range e.keys() {
			if err := expect(e.Queue.In(v.Store).Lookup(ctx, []byte(key)), index.inQueue(e.Queue, key)); err != nil {
				return fmt.Errorf("look up %q in %v: %w", key, e.Queue, err)
			}
		}
	}
	return nil
}

// Latest asks for the value of each key in scope. A lookup key, or a key that ends in a tombstone, has none.
func (v Verifier) Latest(ctx context.Context) error {
	type queueKey struct {
		queue QueueName
		key   string
	}
	done := map[queueKey]bool{}
	targets := v.targets()
	index := v.indexKeys(targets)
	for _, e := range targets {
		for _, key := range e.keys() {
			if done[queueKey{e.Queue, key}] {
				continue
			}
			done[queueKey{e.Queue, key}] = true
			versions := where(index.inQueue(e.Queue, key), func(e *Entry) bool { return e.keyIs(key) })
			if err := expectLatest(ctx, e.Queue.In(v.Store), key, versions); err != nil {
				return fmt.Errorf("get the latest %q in %v: %w", key, e.Queue, err)
			}
		}
	}
	return nil
}

// expectLatest checks a key's value, given its versions, newest first.
func expectLatest(ctx context.Context, q *braid.Queue, key string, versions []*Entry) error {
	records, err := q.Latest(ctx, []byte(key))
	if err != nil {
		return err
	}
	var got []Fingerprint
	if records[0] != nil {
		got = append(got, FingerprintOf(records[0]))
	}
	if len(versions) == 0 || versions[0].Tombstone {
		return match(got, nil)
	}
	return match(got, versions[:1])
}

// Filters finds each message of the sample by its tag, and by each key within its time, without reading all that
// has come since. It passes over messages that have been removed.
func (v Verifier) Filters(ctx context.Context) error {
	index := v.indexKeys(v.Sample)
	for _, e := range where(v.Sample, v.Model.holds) {
		q := e.Queue.In(v.Store)
		if err := expect(q.Read(ctx, e.Offset, braid.WithTag(e.Tag), braid.Limit(1)), []*Entry{e}); err != nil {
			return fmt.Errorf("read %v from %d with tag %q: %w", e.Queue, e.Offset, e.Tag, err)
		}
		for _, key := range e.keys() {
			want := where(index.inQueue(e.Queue, key), func(other *Entry) bool { return other.Time.Equal(e.Time) })
			got := q.Lookup(ctx, []byte(key), braid.Since(e.Time), braid.Until(e.Time.Add(time.Nanosecond)))
			if err := expect(got, want); err != nil {
				return fmt.Errorf("look up %q in %v at %v: %w", key, e.Queue, e.Time, err)
			}
		}
	}
	return nil
}

// Neighbours reads two messages forward and two backward from each offset of the sample.
func (v Verifier) Neighbours(ctx context.Context) error {
	const page = 2
	for _, e := range v.Sample {
		q, handle := v.Model.Queues[e.Queue], e.Queue.In(v.Store)
		i, _ := q.search(e.Offset)
		if err := expectScan(ctx, handle, q, e.Offset, page); err != nil {
			return fmt.Errorf("scan %v from %d: %w", e.Queue, e.Offset, err)
		}
		if err := expectBefore(ctx, handle, e.Offset, page, q.Messages[max(i-page, 0):i]); err != nil {
			return fmt.Errorf("read %v back from %d: %w", e.Queue, e.Offset, err)
		}
	}
	return nil
}

// expectScan checks a scan of up to limit messages, which must be refused if it starts at a trimmed offset.
func expectScan(ctx context.Context, handle *braid.Queue, q *Queue[*Entry], from braid.Offset, limit int) error {
	var got []Fingerprint
	err := handle.Scan(ctx, from, func(lent *braid.Record) bool {
		// A scan reuses its lists, so one without items may be empty in place of nil.
		r := *lent
		r.LookupKeys = append([][]byte(nil), r.LookupKeys...)
		r.Headers = append([]braid.Header(nil), r.Headers...)
		got = append(got, FingerprintOf(&r))
		return true
	}, braid.Limit(limit))
	if from < q.Start {
		return expectError(err, braid.ErrTrimmed)
	}
	if err != nil {
		return err
	}
	i, _ := q.search(from)
	return match(got, q.Messages[i:min(i+limit, len(q.Messages))])
}

func expectBefore(ctx context.Context, q *braid.Queue, end braid.Offset, limit int, want []*Entry) error {
	records, err := q.Before(ctx, end, limit)
	if err != nil {
		return err
	}
	got := make([]Fingerprint, len(records))
	for i := range records {
		got[i] = FingerprintOf(&records[i])
	}
	return match(got, want)
}

func expectError(got, want error) error {
	switch {
	case got == nil:
		return fmt.Errorf("it succeeds, want %q", want.Error())
	case !errors.Is(got, want):
		return fmt.Errorf("got %w, want %q", got, want.Error())
	}
	return nil
}

func expect(records iter.Seq2[braid.Record, error], want []*Entry) error {
	got, err := collect(records)
	if err != nil {
		return err
	}
	return match(got, want)
}

func collect(records iter.Seq2[braid.Record, error]) ([]Fingerprint, error) {
	var got []Fingerprint
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		got = append(got, FingerprintOf(&r))
	}
	return got, nil
}

// match returns the first difference between an answer and the messages that it should list.
func match(got []Fingerprint, want []*Entry) error {
	for i, e := range want {
		if i == len(got) {
			return fmt.Errorf("%v is missing", e)
		}
		if got[i] != e.Fingerprint {
			return fmt.Errorf("got %v, want %v", got[i], e)
		}
	}
	if len(got) > len(want) {
		return fmt.Errorf("%v does not belong", got[len(want)])
	}
	return nil
}

// since returns the end of a list that is in the order of serials, from one serial on.
func since(list []*Entry, serial int) []*Entry {
	i, _ := slices.BinarySearchFunc(list, serial, func(e *Entry, serial int) int { return cmp.Compare(e.Serial, serial) })
	return list[i:]
}

func where(list []*Entry, keep func(*Entry) bool) (kept []*Entry) {
	for _, e := range list {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}
