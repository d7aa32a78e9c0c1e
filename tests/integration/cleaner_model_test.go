package integration_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid"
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

// A model is what one queue should hold. Its methods change the model alone, except for put.
type model struct {
	store        *testStore
	topic, queue string
	all, live    []braid.Record
	start        braid.Offset // below which the queue has been trimmed
	order        []int64      // for each of all, a number that rises across queues
}

// appendsToModels numbers the messages that are put in any model.
var appendsToModels atomic.Int64

func (s *testStore) model(topic, queue string) *model {
	return &model{store: s, topic: topic, queue: queue}
}

// compacted returns the model of a queue in a topic that it makes a compacted one.
func (s *testStore) compacted(topic, queue string) *model {
	s.t.Helper()
	s.configure(topic, "cleanup.policy", "compact")
	return s.model(topic, queue)
}

func (m *model) handle() *braid.Queue { return m.store.Queue(m.topic, m.queue) }

func (m *model) next() braid.Offset { return braid.Offset(len(m.all)) }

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
		for range records {
			m.order = append(m.order, appendsToModels.Add(1))
		}
		m.all, m.live, messages = append(m.all, records...), append(m.live, records...), messages[n:]
	}
}

// remove returns how many live messages it has removed.
func (m *model) remove(dies func(braid.Record) bool) int64 {
	before := len(m.live)
	m.live = slices.DeleteFunc(m.live, dies)
	return int64(before - len(m.live))
}

// removeWithOlderVersions is remove as a compacted topic does it.
func (m *model) removeWithOlderVersions(dies func(braid.Record) bool) int64 {
	ends := map[string]braid.Offset{}
	for _, r := range where(m.live, dies) {
		ends[string(r.Key)] = r.Offset + 1
	}
	return m.remove(func(r braid.Record) bool { return r.Offset < ends[string(r.Key)] })
}

func (m *model) trim(before braid.Offset) {
	m.start = max(m.start, min(before, m.next()))
	m.remove(func(r braid.Record) bool { return r.Offset < m.start })
}

func (m *model) compact() {
	last := map[string]braid.Offset{}
	for _, r := range m.live {
		last[string(r.Key)] = r.Offset
	}
	m.remove(func(r braid.Record) bool { return r.Offset != last[string(r.Key)] })
}

func (m *model) info() braid.QueueInfo {
	info := braid.QueueInfo{Topic: m.topic, Queue: m.queue, First: m.next(), Next: m.next(), Messages: int64(len(m.live))}
	if len(m.live) > 0 {
		info.First, info.LastTime = m.live[0].Offset, m.live[len(m.live)-1].Time
	}
	return info
}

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
	ctx, q := t.Context(), s.Queue(m.topic, m.queue)
	when = fmt.Sprintf("%s/%s %s: ", m.topic, m.queue, when)
	wantEqual(t, when+"Info", must(q.Info(ctx))(t), m.info())
	wantRecords(t, when+"Read", readAll(t, q), m.live)
	wantRecords(t, when+"Before End", must(q.Before(ctx, braid.End, len(m.all)+1))(t), m.live)
	for i := len(m.all) - 1; i >= 0 && !t.Failed(); i -= 1 + len(m.all)/samples {
		m.wantAround(t, fmt.Sprintf("%soffset %d: ", when, i), s, m.all[i])
		m.wantKeysOf(t, fmt.Sprintf("%soffset %d: ", when, i), q, m.all[i])
	}
	if t.Failed() {
		t.FailNow()
	}
}

func (m *model) wantAround(t *testing.T, when string, s *braid.Store, r braid.Record) {
	t.Helper()
	ctx, q := t.Context(), s.Queue(m.topic, m.queue)
	i, alive := slices.BinarySearchFunc(m.live, r.Offset, func(r braid.Record, o braid.Offset) int { return int(r.Offset - o) })
	if got, err := s.Get(ctx, r.ID()); alive {
		wantEqual(t, when+"Get", must(got, err)(t), r)
	} else {
		wantError(t, when+"Get", err, braid.ErrNotFound)
	}
	if got, err := collect(scanned(ctx, q, r.Offset, braid.Limit(2))); r.Offset >= m.start {
		wantRecords(t, when+"Scan", must(got, err)(t), m.live[i:min(i+2, len(m.live))])
	} else {
		wantError(t, when+"Scan", err, braid.ErrTrimmed)
	}
	wantRecords(t, when+"Before", must(q.Before(ctx, r.Offset, 2))(t), m.live[max(i-2, 0):i])

	first := braid.Offset(-1)
	if i := slices.IndexFunc(m.live, func(l braid.Record) bool { return !l.Time.Before(r.Time) }); i >= 0 {
		first = m.live[i].Offset
	}
	wantOffsetAt(t, q, r.Time, first)
}

func (m *model) wantKeysOf(t *testing.T, when string, q *braid.Queue, r braid.Record) {
	t.Helper()
	for _, key := range append(slices.Clone(r.LookupKeys), r.Key) {
		if key == nil {
			continue
		}
		var carriers []braid.Record
		var latest *braid.Record
		for i, l := range m.live {
			isKey := l.Key != nil && bytes.Equal(l.Key, key)
			if isKey || hasLookupKey(string(key))(l) {
				carriers = append(carriers, l)
			}
			if isKey {
				latest = &m.live[i]
			}
		}
		if latest != nil && latest.Body == nil {
			latest = nil
		}
		wantRecords(t, when+"Lookup", must(collect(q.Lookup(t.Context(), key)))(t), reversed(carriers))
		wantEqual(t, when+"Latest", must(q.Latest(t.Context(), key))(t)[0], latest)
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
	seeds := uint64(2)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random := newStore(t, async), seeded(seed)
			s.useSmallSegments()
			s.configure("", "log.cleaner.backoff.ms", ms(day))
			s.configure("", "log.cleaner.dedupe.buffer.size", "1024")
			s.configure("", "delete.retention.ms", "0")
			models := []*model{s.compacted("table", "a"), s.compacted("table", "b"), s.model("log", "a"), s.model("log", "b")}
			reader := openStore(t, s.dir, readOnly)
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
	return slices.ContainsFunc(m.live, func(r braid.Record) bool {
		return r.Body != nil && hasKey(string(key))(r) && m.order[r.Offset] < order
	})
}

// change does one thing, picked by chance, to the store and to the models, and names it.
func (m *model) change(pick func(n int) int, models []*model) string {
	s, t, q := m.store, m.store.t, m.handle()
	key, user, offset := fmt.Sprint("key-", pick(20)), fmt.Sprint("user-", pick(8)), braid.Offset(pick(len(m.all)+2))
	remove := m.remove
	if m.topic == "table" {
		remove = m.removeWithOlderVersions
	}
	switch pick(20) {
	case 0, 1:
		offset = max(m.next()-offset%4, 0) // the last message is the only evidence of the next offset
		wantEqual(t, "DeleteAt", must(q.DeleteAt(t.Context(), offset))(t), remove(atOffsets(offset)))
		return "DeleteAt"
	case 2:
		wantEqual(t, "DeleteKey", must(q.DeleteKey(t.Context(), []byte(key)))(t), remove(hasKey(key)))
		return "DeleteKey"
	case 3:
		wantEqual(t, "DeleteLookupKey", must(q.DeleteLookupKey(t.Context(), []byte(user)))(t), remove(hasLookupKey(user)))
		return "DeleteLookupKey"
	case 4:
		check(t, q.DeleteBefore(t.Context(), offset))
		m.trim(offset)
		return "DeleteBefore"
	case 5:
		check(t, q.Delete(t.Context()))
		m.trim(braid.End)
		return "Delete"
	case 6, 7:
		s.compact()
		check(t, s.Erase(t.Context())) // which is the second pass that tombstones wait for
		for _, table := range models[:2] {
			table.compact()
		}
		for i, table := range models[:2] {
			other := models[1-i]
			table.remove(func(r braid.Record) bool { return r.Body == nil && !other.hasValueBefore(r.Key, table.order[r.Offset]) })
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
