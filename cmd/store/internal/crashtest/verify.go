package crashtest

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/braidlog/braid"
)

// A scope is the part of a model to verify.
type scope struct {
	from   int      // every entry from this serial on, which is the first of some audit
	sample []*entry // and these older ones
}

var everything = scope{}

// A verifier puts queries to a store, and holds the answers against a model.
type verifier struct {
	store *braid.Store
	model *model
	scope
}

// verify checks that every index finds each message in scope, and finds nothing else in its place.
func verify(ctx context.Context, s *braid.Store, m *model, in scope) error {
	v := verifier{s, m, in}
	checks := []func(context.Context) error{v.listing, v.reads, v.ids, v.seeks, v.lookups, v.latest, v.sampled}
	for _, check := range checks {
		if err := check(ctx); err != nil {
			return violationf("%w", err)
		}
	}
	return nil
}

func (v *verifier) queue(name queueName) *braid.Queue { return v.store.Queue(name.topic, name.queue) }

// targets returns the entries in scope.
func (v *verifier) targets() []*entry { return slices.Concat(v.sample, v.model.entries[v.from:]) }

// listing covers every queue whatever the scope, so that none can shrink or grow unseen.
func (v *verifier) listing(ctx context.Context) error {
	listed := map[queueName]braid.QueueInfo{}
	for info, err := range v.store.Queues(ctx, "") {
		if err != nil {
			return fmt.Errorf("list the queues: %w", err)
		}
		name := queueName{info.Topic, info.Queue}
		if v.model.queues[name] == nil && !isChurned(name.topic) {
			return fmt.Errorf("%v is listed, but has had no message", name)
		}
		listed[name] = info
	}
	for name, q := range v.model.queues {
		want := braid.QueueInfo{Topic: name.topic, Queue: name.queue, First: q.entries[0].offset, Next: q.next, Messages: int64(len(q.entries))}
		want.LastTime = q.entries[len(q.entries)-1].time
		if listed[name] != want {
			return fmt.Errorf("%v is listed as %+v, want %+v", name, listed[name], want)
		}
	}
	return nil
}

func (v *verifier) reads(ctx context.Context) error {
	for name, q := range v.model.queues {
		want := since(q.entries, v.from)
		if len(want) == 0 {
			continue
		}
		from := want[0].offset
		if err := expect(v.queue(name).Read(ctx, from), want); err != nil {
			return fmt.Errorf("read %v from %d: %w", name, from, err)
		}
		for _, tag := range tags {
			tagged := where(want, func(e *entry) bool { return e.tag == tag })
			if err := expect(v.queue(name).Read(ctx, from, braid.WithTag(tag)), tagged); err != nil {
				return fmt.Errorf("read %v from %d with tag %q: %w", name, from, tag, err)
			}
		}
	}
	return nil
}

func (v *verifier) ids(ctx context.Context) error {
	for _, e := range v.targets() {
		r, err := v.store.Get(ctx, e.id)
		if err == nil {
			err = match([]sighting{sight(&r)}, []*entry{e})
		}
		if err != nil {
			return fmt.Errorf("get the ID of %v: %w", e.sighting, err)
		}
	}
	return nil
}

// seeks asks for each message's time and for the next instant, which lie on either side of every
// point at which the answer changes.
func (v *verifier) seeks(ctx context.Context) error {
	seekers := map[queueName]func(time.Time) *entry{}
	for _, e := range v.targets() {
		if seekers[e.queue] == nil {
			seekers[e.queue] = v.model.queues[e.queue].seeker()
		}
		for _, t := range []time.Time{e.time, e.time.Add(time.Nanosecond)} {
			offset, found, err := v.queue(e.queue).OffsetAt(ctx, t)
			switch want := seekers[e.queue](t); {
			case err != nil:
				return fmt.Errorf("seek %v to %v: %w", e.queue, t, err)
			case want == nil && found:
				return fmt.Errorf("seek %v to %v: got offset %d, want none", e.queue, t, offset)
			case want != nil && (!found || offset != want.offset):
				return fmt.Errorf("seek %v to %v: got offset %d (found: %t), want %d", e.queue, t, offset, found, want.offset)
			}
		}
	}
	return nil
}

func (v *verifier) lookups(ctx context.Context) error {
	done := map[topicKey]bool{}
	for _, e := range v.model.entries[v.from:] {
		for _, key := range e.keys {
			k := topicKey{e.queue.topic, key}
			if done[k] {
				continue
			}
			done[k] = true
			if err := v.lookup(ctx, k); err != nil {
				return fmt.Errorf("look up %q in %s: %w", k.key, k.topic, err)
			}
		}
	}
	return nil
}

// lookup reads a key's messages back to the start of the scope. The model knows their order only
// within each queue, so it compares them queue by queue.
func (v *verifier) lookup(ctx context.Context, k topicKey) error {
	all := v.model.keys[k]
	want := slices.Clone(since(all, v.from))
	var limit braid.Filter
	if len(want) < len(all) {
		limit = braid.Limit(len(want))
	}
	got, err := collect(v.store.Lookup(ctx, k.topic, []byte(k.key), limit))
	if err != nil {
		return err
	}
	slices.Reverse(got)
	slices.SortStableFunc(got, func(a, b sighting) int { return cmp.Compare(a.queue.queue, b.queue.queue) })
	slices.SortStableFunc(want, func(a, b *entry) int { return cmp.Compare(a.queue.queue, b.queue.queue) })
	return match(got, want)
}

func (v *verifier) latest(ctx context.Context) error {
	done := map[*entry]bool{}
	for _, e := range v.targets() {
		for _, key := range e.keys {
			last := v.model.queues[e.queue].latest[key] // nil for a lookup key
			if last == nil || done[last] {
				continue
			}
			done[last] = true
			if err := v.current(ctx, key, last); err != nil {
				return fmt.Errorf("get the latest %q in %v: %w", key, e.queue, err)
			}
		}
	}
	return nil
}

func (v *verifier) current(ctx context.Context, key string, last *entry) error {
	records, err := v.queue(last.queue).Latest(ctx, []byte(key))
	if err != nil {
		return err
	}
	var got []sighting
	if records[0] != nil {
		got = append(got, sight(records[0]))
	}
	if last.tombstone {
		return match(got, nil)
	}
	return match(got, []*entry{last})
}

// sampled finds old messages by tag and by key, without reading all that has come since.
func (v *verifier) sampled(ctx context.Context) error {
	for _, e := range v.sample {
		q := v.queue(e.queue)
		if err := expect(q.Read(ctx, e.offset, braid.WithTag(e.tag), braid.Limit(1)), []*entry{e}); err != nil {
			return fmt.Errorf("read %v from %d with tag %q: %w", e.queue, e.offset, e.tag, err)
		}
		for _, key := range e.keys {
			want := where(v.model.keys[topicKey{e.queue.topic, key}], func(o *entry) bool { return o.queue == e.queue && o.time.Equal(e.time) })
			slices.Reverse(want)
			if err := expect(q.Lookup(ctx, []byte(key), braid.Since(e.time), braid.Until(e.time.Add(time.Nanosecond))), want); err != nil {
				return fmt.Errorf("look up %q in %v at %v: %w", key, e.queue, e.time, err)
			}
		}
	}
	return nil
}

func collect(records iter.Seq2[braid.Record, error]) (got []sighting, err error) {
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		got = append(got, sight(&r))
	}
	return got, nil
}

func expect(records iter.Seq2[braid.Record, error], want []*entry) error {
	got, err := collect(records)
	if err != nil {
		return err
	}
	return match(got, want)
}

func match(got []sighting, want []*entry) error {
	for i, e := range want {
		if i == len(got) {
			return fmt.Errorf("%v is missing", e.sighting)
		}
		if got[i] != e.sighting {
			return fmt.Errorf("got %v, want %v", got[i], e.sighting)
		}
	}
	if len(got) > len(want) {
		return fmt.Errorf("%v does not belong", got[len(want)])
	}
	return nil
}
