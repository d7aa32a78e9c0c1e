package integration_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// backoff is the default of log.cleaner.backoff.ms.
const backoff = 15 * time.Second

func ms(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func tombstone(key string) braid.Message { return braid.Message{Key: []byte(key)} }

// bulky returns a message with a key and a body of some size.
func bulky(key, size int) braid.Message {
	return braid.Message{Key: fmt.Appendf(nil, "key-%06d", key), Body: noise(key, size)}
}

// versions returns n messages of one size that go round so many keys.
func versions(n, keys, size int) []braid.Message {
	messages := make([]braid.Message, n)
	for i := range messages {
		messages[i] = bulky(i%keys, size)
	}
	return messages
}

func hasKey(key string) func(braid.Record) bool {
	return func(r braid.Record) bool { return r.Key != nil && string(r.Key) == key }
}

func hasLookupKey(key string) func(braid.Record) bool {
	return func(r braid.Record) bool {
		return slices.ContainsFunc(r.LookupKeys, func(k []byte) bool { return string(k) == key })
	}
}

func atOffsets(offsets ...braid.Offset) func(braid.Record) bool {
	return func(r braid.Record) bool { return slices.Contains(offsets, r.Offset) }
}

func (s *testStore) compact() {
	s.t.Helper()
	check(s.t, s.Compact(s.t.Context(), ""))
}

// seal ends the active segment, by way of a message that is too large to share one.
func (s *testStore) seal() {
	s.t.Helper()
	s.useSmallSegments()
	s.put("filler", "q", braid.Message{Body: make([]byte, mib)})
}

// usage returns the zero value for a topic that Usage does not list.
func (s *testStore) usage(topic string) braid.Usage {
	s.t.Helper()
	for _, u := range must(s.Usage(s.t.Context()))(s.t) {
		if u.Topic == topic {
			return u
		}
	}
	return braid.Usage{}
}

func (s *testStore) wantSound() {
	s.t.Helper()
	check(s.t, s.stats().Health)
	if report, err := braid.Verify(s.t.Context(), s.dir, braid.Options{}); err != nil {
		s.t.Errorf("Verify: %v: %v", err, report.Damage)
	}
}

// A model is what one queue should hold: its reference model, and the records that were put in it. Its methods
// change the model alone, except for put.
type model struct {
	store        *testStore
	topic, queue string
	ref          *refmodel.Store // which has just this queue
	all          []braid.Record  // by offset, dead ones included
	order        []int64         // for each of all, a number that rises across queues
}

// appendsToModels numbers the messages that are put in any model.
var appendsToModels atomic.Int64

func (s *testStore) model(topic, queue string) *model {
	m := &model{store: s, topic: topic, queue: queue, ref: refmodel.NewStore()}
	m.ref.Queue(m.name()) // so that it is checked while it is empty too
	return m
}

// compacted returns the model of a queue in a topic that it makes a compacted one.
func (s *testStore) compacted(topic, queue string) *model {
	s.t.Helper()
	s.configure(topic, "cleanup.policy", "compact")
	return s.model(topic, queue)
}

func (m *model) handle() *braid.Queue { return m.store.Queue(m.topic, m.queue) }

func (m *model) name() refmodel.QueueName { return refmodel.QueueName{Topic: m.topic, Queue: m.queue} }

func (m *model) contents() *refmodel.Queue[*refmodel.Entry] { return m.ref.Queue(m.name()) }

func (m *model) next() braid.Offset { return m.contents().Next }

// live returns the records that the queue should hold.
func (m *model) live() (records []braid.Record) {
	for _, e := range m.contents().Messages {
		records = append(records, m.all[e.Offset])
	}
	return records
}

// add notes a record that has been appended to the queue.
func (m *model) add(r braid.Record) {
	m.ref.Add(&r)
	m.all = append(m.all, r)
	m.order = append(m.order, appendsToModels.Add(1))
}

// put appends messages to the queue, in batches that fit a small segment.
func (m *model) put(messages ...braid.Message) {
	m.store.t.Helper()
	for len(messages) > 0 {
		n := 0
		for size := 0; n < len(messages) && size < 128*kib; n++ {
			size += len(messages[n].Body) + 64
		}
		records := m.store.putBatch(m.topic, m.queue, messages[:n]...)
		wantEqual(m.store.t, "the offset of an append", records[0].Offset, m.next())
		for _, r := range records {
			m.add(r)
		}
		messages = messages[n:]
	}
}

// remove returns how many live messages it has removed.
func (m *model) remove(dies func(braid.Record) bool) int64 {
	return int64(len(m.contents().Remove(func(e *refmodel.Entry) bool { return dies(m.all[e.Offset]) })))
}

func (m *model) trim(before braid.Offset) {
	m.contents().Delete(refmodel.Deletion{Kind: refmodel.DeleteBefore, Offset: before}, false)
}

func (m *model) compact() { m.contents().Compact() }

func (m *model) info() braid.QueueInfo { return m.contents().Info(m.name()) }

// want checks the model against its own store as that is now.
func (m *model) want(when string) {
	m.store.t.Helper()
	m.wantIn(m.store.t, when, m.store.Store)
}

// wantIn asks every kind of query about the whole queue, and about a sample of its messages, alive
// or dead. It ends the test at the first that disagrees.
func (m *model) wantIn(t *testing.T, when string, s *braid.Store) {
	t.Helper()
	const samples = 12
	history := m.ref.History
	v := refmodel.Verifier{Store: s, Model: m.ref, Scope: refmodel.Scope{From: len(history)}}
	for i := len(history) - 1; i >= 0; i -= 1 + len(history)/samples {
		v.Sample = append(v.Sample, history[i])
	}
	for _, query := range []func(context.Context) error{
		v.WholeQueues, v.IDs, v.Neighbours, v.Seeks, v.QueueLookups, v.Latest, v.Filters,
	} {
		if err := query(t.Context()); err != nil {
			t.Fatalf("%s: %v", when, err)
		}
	}
	if t.Failed() {
		t.FailNow()
	}
}

// wantForGood checks models in every state of the store, before and after the space of the dead has
// been reclaimed. Unlike inEveryState, it works in a bubble.
func (s *testStore) wantForGood(models ...*model) {
	s.t.Helper()
	reader := openStore(s.t, s.dir, readOnly)
	for _, state := range []struct {
		name  string
		enter func()
	}{
		{"live", func() {}},
		{"reopened", s.reopen},
		{"rebuilt", s.reopenFromLog},
		{"reclaimed", func() { check(s.t, s.Compact(s.t.Context(), "a topic with no policy")) }},
		{"reclaimed and rebuilt", s.reopenFromLog},
	} {
		state.enter()
		for _, m := range models {
			m.want(state.name)
			m.wantIn(s.t, state.name+", read-only", reader.Store)
		}
		s.wantSound()
	}
	check(s.t, reader.Close())
}

// Each seed is a different order of appends, deletions, compactions and restarts.
func TestCleaningAgreesWithAModel(t *testing.T) {
	t.Parallel()
	seeds := effort.Choose[uint64](1, 2)
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random := newStore(t, async), seeded(seed)
			s.useSmallSegments()
			s.configure("", "log.cleaner.backoff.ms", ms(day))
			s.configure("", "log.cleaner.dedupe.buffer.size", "1024")
			s.configure("", "delete.retention.ms", "0")
			models := []*model{s.compacted("table", "a"), s.compacted("table", "b"), s.model("log", "a"), s.model("log", "b")}
			reader := s.lastingReader()
			for step := range 100 {
				m := models[random.IntN(len(models))]
				when := fmt.Sprintf("after step %d, %s", step, m.change(random.IntN, models))
				m.want(when)
				if step%8 == 0 {
					m.wantIn(t, when+", read-only", reader.Store)
				}
			}
			s.wantForGood(models...)
		})
	}
}

// hasValueBefore reports whether the queue holds a value for a key that was put before some other message.
func (m *model) hasValueBefore(key []byte, order int64) bool {
	return slices.ContainsFunc(m.live(), func(r braid.Record) bool {
		return r.Body != nil && hasKey(string(key))(r) && m.order[r.Offset] < order
	})
}

// hidingTombstones returns the queue's last tombstone for each key of which the topic's other queue holds an older value.
func (m *model) hidingTombstones(models []*model) map[braid.Offset]bool {
	last := map[string]braid.Offset{}
	for _, r := range m.live() {
		if r.Body == nil {
			last[string(r.Key)] = r.Offset
		}
	}
	hiding := map[braid.Offset]bool{}
	for _, other := range models {
		if m.topic != "table" || other.topic != m.topic || other == m {
			continue
		}
		for key, offset := range last {
			hiding[offset] = other.hasValueBefore([]byte(key), m.order[offset])
		}
	}
	return hiding
}

// deleteInBoth deletes from the store and from the model, and compares how many messages went. A tombstone that
// hides a value goes only if the deletion names it, and never by a trim.
func (m *model) deleteInBoth(d refmodel.Deletion, models []*model) {
	t := m.store.t
	t.Helper()
	got := must(d.Call(t.Context(), m.handle()))(t)
	q, hiding := m.contents(), m.hidingTombstones(models)
	var want int64
	for _, e := range q.Delete(d, m.topic == "table") {
		if hiding[e.Offset] && (d.Kind == refmodel.DeleteBefore || !d.Covers(e)) {
			q.Messages = append(q.Messages, e)
			q.Start = min(q.Start, e.Offset)
		} else {
			want++
		}
	}
	slices.SortFunc(q.Messages, func(a, b *refmodel.Entry) int { return int(a.Offset - b.Offset) })
	if d.Counts() {
		wantEqual(t, fmt.Sprintf("the count of %+v", d), got, want)
	}
}

// change does one thing, picked by chance, to the store and to the models, and names it.
func (m *model) change(pick func(n int) int, models []*model) string {
	s, t := m.store, m.store.t
	key := fmt.Sprint("key-", pick(20))
	user := fmt.Sprint("user-", pick(8))
	offset := braid.Offset(pick(len(m.all) + 2))
	switch pick(20) {
	case 0, 1:
		offset = max(m.next()-offset%4, 0) // the last message is the only evidence of the next offset
		m.deleteInBoth(refmodel.Deletion{Kind: refmodel.DeleteAt, Offset: offset}, models)
		return "DeleteAt"
	case 2:
		m.deleteInBoth(refmodel.Deletion{Kind: refmodel.DeleteKey, Key: key}, models)
		return "DeleteKey"
	case 3:
		m.deleteInBoth(refmodel.Deletion{Kind: refmodel.DeleteLookupKey, Key: user}, models)
		return "DeleteLookupKey"
	case 4:
		m.deleteInBoth(refmodel.Deletion{Kind: refmodel.DeleteBefore, Offset: offset}, models)
		return "DeleteBefore"
	case 5:
		m.deleteInBoth(refmodel.Deletion{Kind: refmodel.DeleteQueue}, models)
		return "Delete"
	case 6, 7:
		s.compact()
		check(t, s.Erase(t.Context())) // which is the second pass that tombstones wait for
		for _, table := range models[:2] {
			superseded := map[braid.Offset]bool{}
			for _, e := range table.contents().Clone().Compact() {
				superseded[e.Offset] = true
			}
			table.remove(func(r braid.Record) bool { return r.Body != nil && superseded[r.Offset] })
		}
		for _, table := range models[:2] {
			hiding := table.hidingTombstones(models)
			table.remove(func(r braid.Record) bool { return r.Body == nil && !hiding[r.Offset] })
		}
		return "Compact and Erase"
	case 8:
		[]func(){s.reopen, s.reopenFromLog, func() { check(t, s.Rebuild(t.Context())) }}[pick(3)]()
		return "a restart"
	}
	messages := make([]braid.Message, 1+pick(12))
	for i := range messages {
		messages[i] = tombstone(fmt.Sprint("key-", pick(20)))
		messages[i].LookupKeys, messages[i].Time = [][]byte{fmt.Append(nil, "user-", pick(8))}, minute(pick(1000))
		if pick(6) > 0 {
			messages[i].Body = noise(pick(1000), 1<<pick(17))
		}
	}
	m.put(messages...)
	return "an append"
}
