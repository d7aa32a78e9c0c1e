package engine

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A meteredRig counts the bytes that are written, and steps. A step is a use of the store's hash, which each search of
// a view's files for a key, a cursor or a short queue begins with.
type meteredRig struct {
	*rig
	disk            *simfs.Disk
	hashes, written atomic.Int64
}

type meteredFS struct {
	vfs.FS
	written *atomic.Int64
}

type meteredFile struct {
	vfs.File
	written *atomic.Int64
}

func (m meteredFS) Create(path string) (vfs.File, error) {
	f, err := m.FS.Create(path)
	return meteredFile{f, m.written}, err
}

func (m meteredFile) WriteAt(p []byte, offset int64) (int, error) {
	m.written.Add(int64(len(p)))
	return m.File.WriteAt(p, offset)
}

func openMetered(t *testing.T) *meteredRig {
	m := &meteredRig{disk: simfs.New(1, 1<<20)}
	m.rig = open(t, meteredFS{m.disk, &m.written}, "/s", m.configured)
	return m
}

func (m *meteredRig) configured(c *Config) {
	async(c)
	segmentBytes(1 << 20)(c)
	c.Hash = func(id commitlog.StoreID) view.Hash {
		hash := view.KeyedHash(id)
		return func(seed uint64, b []byte) uint64 {
			m.hashes.Add(1)
			return hash(seed, b)
		}
	}
}

// reopen leaves nothing in memory.
func (m *meteredRig) reopen() {
	check(m.t, m.Close())
	now := m.clock
	m.rig = open(m.t, meteredFS{m.disk, &m.written}, "/s", m.configured)
	m.clock = now
}

func (m *meteredRig) wantSteps(what string, most int64, work func()) {
	m.t.Helper()
	before := m.hashes.Load()
	work()
	if steps := m.hashes.Load() - before; steps > most || steps == 0 {
		m.t.Errorf("%s takes %d steps, want at most %d", what, steps, most)
	}
}

// put appends n records.
func (r *rig) put(n int, record func(i int) commitlog.Record) {
	r.t.Helper()
	var c command.Command
	for i := range n {
		c.Records = append(c.Records, record(i))
		if len(c.Records) == 1000 || i == n-1 {
			_, err := r.Submit(r.t.Context(), &c, nil)
			check(r.t, err)
			c.Reset()
		}
	}
}

func room(i int) commitlog.QueueName { return commitlog.JoinName("rooms", fmt.Sprintf("room-%06d", i)) }

func inRoom(i int) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindMessage, Queue: room(i), Body: []byte("hello")}
}

func (r *rig) round() {
	r.t.Helper()
	_, err := r.cleaner.Round(r.t.Context(), false)
	check(r.t, err)
}

// settle runs rounds and the other background steps until they change nothing.
func (r *rig) settle() {
	r.t.Helper()
	for rounds, before := 0, ""; before != r.logFiles(); rounds++ {
		if rounds == 50 {
			r.t.Fatalf("the rounds do not come to an end: the log is %s", before)
		}
		before = r.logFiles()
		r.round()
		check(r.t, r.Background.Sort())
		check(r.t, r.Merge(r.t.Context()))
	}
	check(r.t, r.Checkpoint(r.t.Context()))
}

func (r *rig) logFiles() string {
	files, err := r.Log.Segments(r.writer().Written())
	check(r.t, err)
	return fmt.Sprint(files, r.writer().Written())
}

func (r *rig) info(name commitlog.QueueName) viewset.Info {
	r.t.Helper()
	info, err := r.Info(r.t.Context(), name)
	check(r.t, err)
	return info
}

func (r *rig) firstQueues(limit int) (names []commitlog.QueueName) {
	r.t.Helper()
	check(r.t, r.Queues(r.t.Context(), "", "", func(info viewset.Info) bool {
		names = append(names, info.Queue)
		return len(names) < limit
	}))
	return names
}

func wantSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestCountsSkipTheGapsOfACompactedQueue(t *testing.T) {
	const keys = 10_000
	m := openMetered(t)
	m.configure(map[string]string{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"})
	m.put(keys, message)
	m.put(keys/2, func(i int) commitlog.Record { return message(2 * i) })
	check(t, m.appends.roll(t.Context()))
	m.round() // It reclaims nothing, since only a third is dead.
	if m.checkpoints.due != dueNow {
		t.Error("no checkpoint is due, to take the queue's census")
	}
	count := func(when string, want int64) {
		wantSame(t, "messages "+when, m.info(queue).Messages, want)
		n, err := m.Count(t.Context(), &query.Range{Queue: queue, From: 1000, To: commitlog.EndOffset}, math.MaxInt64)
		check(t, err)
		wantSame(t, "the count "+when, n, want-500)
		searches := 0
		check(t, m.Views.Load().Marks.With(queue, func(marks *compaction.Iterator) error {
			_, err := marks.CountLive(1000, func(compaction.Range) (int64, error) {
				searches++
				return 0, nil
			})
			return err
		}))
		if searches > 40 {
			t.Errorf("a count %s searches the consume queue %d times", when, searches)
		}
	}
	m.reopen()
	count("after compaction", keys)
	_, err := m.cleaner.DeleteAt(t.Context(), queue, 5001)
	check(t, err)
	count("after a deletion", keys-1)
	check(t, m.cleaner.Compact(t.Context(), ""))
	count("after Compact", keys-1)
	check(t, m.Rebuild(t.Context()))
	count("after a rebuild", keys-1)
}

func TestADamagedCensusStopsNoCheckpoint(t *testing.T) {
	m := openMetered(t)
	m.put(3000, message)
	var odd compaction.Ranges
	for offset := commitlog.Offset(1); offset < 3000; offset += 2 {
		odd = odd.Add(compaction.Range{From: offset, To: offset + 1})
	}
	check(t, m.mark(t.Context(), odd.Marks(commitlog.KindDead, queue)...))
	check(t, m.Checkpoint(t.Context()))
	marks := m.Views.Load().Marks.Lifecycle()
	f, err := m.disk.Open(marks.Directory().Path(marks.Files()[0].Number), vfs.ReadWrite)
	check(t, err)
	_, err = f.WriteAt([]byte("X"), int64(16*len(odd)+700)) // The census follows the ranges.
	check(t, errors.Join(err, f.Close()))
	_, err = m.cleaner.DeleteAt(t.Context(), queue, 0)
	check(t, errors.Join(err, m.Checkpoint(t.Context())))
	wantSame(t, "messages", m.info(queue).Messages, 1499)
}

// A merge finds that the record of a message is gone, while the mark that killed it is only in memory.
func TestACountSurvivesAMergeBeforeTheNextCheckpoint(t *testing.T) {
	m := openMetered(t)
	m.put(1000, message)
	check(t, m.appends.roll(t.Context()))
	for offset := commitlog.Offset(0); offset < 1000; offset += 10 {
		_, err := m.cleaner.DeleteAt(t.Context(), queue, offset)
		check(t, err)
	}
	check(t, m.Checkpoint(t.Context()))
	_, err := m.cleaner.DeleteAt(t.Context(), queue, 505)
	check(t, err)
	files, err := m.Log.Segments(m.writer().Written())
	check(t, err)
	store := cleanerStore{state: m.state, maintenance: m.maintenance, space: m.space}
	_, err = store.Rewrite(t.Context(), commitlog.Rewrite{
		Base: files[0].Base, End: files[0].Next, Sources: files[:1],
		Keep: func(r *commitlog.Record) (bool, error) { return r.Offset != 505, nil },
	})
	check(t, err)
	check(t, m.checkpoints.merge(mergeBy(t.Context(), view.Merging{MaxBytes: maxMergeBytes, All: true})))
	wantSame(t, "messages", m.info(queue).Messages, 899)
}

func TestLatestSkipsTheVersionsOfADeletedKey(t *testing.T) {
	const versions = 5000
	key, topic := message(0).Key, commitlog.JoinName(queue.Topic(), "")
	for name, remove := range map[string]func(*meteredRig) error{
		"DeleteKey in the queue": func(m *meteredRig) error {
			_, err := m.cleaner.DeleteKey(t.Context(), queue, key)
			return err
		},
		"DeleteKey in the topic": func(m *meteredRig) error {
			_, err := m.cleaner.DeleteKey(t.Context(), topic, key)
			return err
		},
		"DeleteAt": func(m *meteredRig) error {
			_, err := m.cleaner.DeleteAt(t.Context(), queue, m.info(queue).Next-1)
			return err
		},
		"a tombstone": func(m *meteredRig) error {
			m.configure(map[string]string{"min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"})
			m.put(1, func(int) commitlog.Record {
				return commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Key: key}
			})
			if err := m.appends.roll(t.Context()); err != nil {
				return err
			}
			m.round()
			m.round()
			return nil
		},
	} {
		m := openMetered(t)
		m.configure(map[string]string{"cleanup.policy": "compact"})
		m.put(3*versions, func(i int) commitlog.Record { return message(min((i+1)%3, 1) * (i + 1)) })
		check(t, remove(m))
		m.reopen()
		latest := func(scope commitlog.QueueName) (found bool) {
			check(t, m.Latest(t.Context(), scope, [][]byte{key}, func(_ int, r *commitlog.Record) { found = r != nil }))
			return found
		}
		for _, scope := range []commitlog.QueueName{queue, topic} {
			wantSame(t, "found after "+name, latest(scope), false)
			l := query.Lookup{Queue: scope, Key: key}
			check(t, m.Lookup(t.Context(), &l, func(*commitlog.Record) bool { return false }))
			wantSame(t, "records read after "+name, l.Candidates, 1)
		}
		m.fill(0, 1)
		wantSame(t, "found once it is used again", latest(topic), true)
	}
}

func TestTheMarkOfADeadKeyGoesWithItsVersions(t *testing.T) {
	m := openMetered(t)
	m.put(200, func(i int) commitlog.Record { return message(i % 2) })
	_, err := m.cleaner.DeleteKey(t.Context(), queue, message(0).Key)
	check(t, err)
	rows := func() (n int) {
		check(t, m.Views.Load().EachDeadKeyRow(func(commitlog.QueueName) error {
			n++
			return nil
		}))
		return n
	}
	wantSame(t, "rows, for the queue and for the topic", rows(), 2)
	check(t, m.cleaner.Compact(t.Context(), "")) // takes the versions out of the index
	check(t, m.cleaner.Erase(t.Context()))
	check(t, m.cleaner.Compact(t.Context(), ""))
	wantSame(t, "rows afterwards", rows(), 0)
	check(t, m.Rebuild(t.Context()))
	wantSame(t, "rows that the log gives", rows(), 0)
}

func TestALookupInAQueueSkipsWhatHasBeenTrimmed(t *testing.T) {
	m := openMetered(t)
	m.put(1000, func(int) commitlog.Record { return message(0) })
	check(t, m.cleaner.Trim(t.Context(), queue, 998))
	found := 0
	l := query.Lookup{Queue: queue, Key: message(0).Key}
	check(t, m.Lookup(t.Context(), &l, func(*commitlog.Record) bool {
		found++
		return true
	}))
	wantSame(t, "versions found, and records read", []int{found, l.Candidates}, []int{2, 3})
}

func TestADeadKeyHidesNothingInAnotherQueue(t *testing.T) {
	m := openMetered(t)
	other := message(0)
	other.Queue = commitlog.JoinName(queue.Topic(), "other")
	m.put(3001, func(i int) commitlog.Record {
		if i%1000 == 0 {
			return other
		}
		return message(0)
	})
	_, err := m.cleaner.DeleteKey(t.Context(), queue, other.Key)
	check(t, err)
	var offsets []commitlog.Offset
	l := query.Lookup{Queue: commitlog.JoinName(queue.Topic(), ""), Key: other.Key}
	check(t, m.Lookup(t.Context(), &l, func(r *commitlog.Record) bool {
		offsets = append(offsets, r.Offset)
		return true
	}))
	wantSame(t, "what is left", offsets, []commitlog.Offset{3, 2, 1, 0})
}

func TestDeletedQueuesCostAListingNothingAndTakeFewBytes(t *testing.T) {
	const deleted = 10_000
	m := openMetered(t)
	m.put(deleted+2, inRoom)
	for i := range deleted {
		check(t, m.cleaner.DropQueue(t.Context(), room(i)))
	}
	check(t, m.Checkpoint(t.Context()))
	want := []commitlog.QueueName{room(deleted), room(deleted + 1)}
	list := func(when string) {
		m.wantSteps("Queues "+when, 50, func() { wantSame(t, "Queues "+when, m.firstQueues(10), want) })
		m.wantSteps("Topics "+when, 20, func() {
			check(t, m.Topics(t.Context(), "", "", func(topic string) bool { return topic == "rooms" }))
		})
	}
	m.firstQueues(10)
	list("the second time")
	m.put(1, func(int) commitlog.Record { return inRoom(77) })
	want = slices.Insert(want, 0, room(77))
	list("with one in use again")

	m.settle()
	m.reopen()
	list("after some rounds")
	check(t, m.cleaner.Compact(t.Context(), ""))
	bytes := m.stats().LogBytes
	for _, v := range m.Views.Load().All {
		bytes += viewset.FileBytes(v)
	}
	if bytes > 32*deleted {
		t.Errorf("a deleted queue takes %d bytes, want at most 32", bytes/deleted)
	}
	check(t, m.Rebuild(t.Context()))
	wantSame(t, "a deleted queue", m.info(room(5)), viewset.Info{Queue: room(5), First: 1, Next: 1})

	check(t, m.cleaner.Erase(t.Context()))
	for path, data := range m.disk.Files() {
		if strings.Contains(string(data), "room-000000") {
			t.Errorf("%s has the name of an erased queue", path)
		}
	}
	m.put(1, inRoom)
	wantSame(t, "an erased queue in use again", m.info(room(0)).Next, 2)
}

func TestAFollowerLearnsOfDeletedQueuesFromTheirDropList(t *testing.T) {
	const deleted = 5000
	m := openMetered(t)
	m.put(deleted, inRoom)
	token, err := m.TokenNow(t.Context())
	check(t, err)
	check(t, m.cleaner.DropTopic(t.Context(), "rooms"))
	check(t, m.cleaner.Compact(t.Context(), ""))
	check(t, m.Rebuild(t.Context()))
	told := map[commitlog.QueueName]int{}
	for reached := false; !reached; { // Each feed takes a hundred changes, and the next goes on from its token's text.
		f := query.Feed{Deletions: true}
		check(t, m.Resume(t.Context(), &f, token))
		for before := len(told); len(told) < before+100 && !reached; reached = f.Reached(m.Visible()) {
			check(t, m.Changes(t.Context(), &f, func(c *query.Change) bool {
				told[c.Queue] += int(c.Dead[0].To)
				token, err = query.ParseToken(c.Token.Text(m.ID()), m.ID())
				check(t, err)
				return len(told) < before+100
			}))
		}
	}
	for i := range deleted {
		if told[room(i)] != 1 {
			t.Fatalf("the follower is told %d times of queue %d", told[room(i)], i)
		}
	}
}

func TestCursorsOfADeletedQueueCostAsNone(t *testing.T) {
	m := openMetered(t)
	m.fill(0, 1)
	join := func(i int) commitlog.Record {
		return command.Move(cursors.ID{Group: fmt.Sprint("user ", i), Queue: queue}, cursors.Value{})
	}
	m.put(5000, join)
	check(t, m.cleaner.DropQueue(t.Context(), queue))
	check(t, m.Checkpoint(t.Context()))
	list := func(what string, steps int64, want ...string) {
		m.wantSteps(what, steps, func() {
			var groups []string
			check(t, m.Cursors(t.Context(), cursors.OnQueue(queue, "", ""), func(c query.Cursor) bool {
				groups = append(groups, c.Group)
				return true
			}))
			wantSame(t, what, groups, want)
		})
	}
	list("the cursors of a deleted queue", 2)
	m.put(1, func(int) commitlog.Record { return join(2500) })
	list("a cursor among deleted ones", 30, "user 2500")
}

func TestARoundVisitsOnlyWhatHasChangedOrIsDue(t *testing.T) {
	const rooms = 3000
	for _, policy := range []string{"delete", "compact,delete"} {
		m := openMetered(t)
		m.configure(map[string]string{"cleanup.policy": policy, "retention.ms": "3600000", "retention.bytes": "1000000"})
		keyed := func(i int) commitlog.Record {
			r := message(i)
			r.Queue = room(i % rooms)
			return r
		}
		m.put(1, keyed)
		m.clock = m.clock.Add(time.Minute)
		m.put(3*rooms, keyed)
		for i := 1; i < rooms; i++ {
			check(t, m.cleaner.Trim(t.Context(), room(i), 1))
		}
		m.settle()
		m.put(1, keyed)
		m.wantSteps(policy+": a round after one append", 100, m.round)
		_, err := m.cleaner.DeleteAt(t.Context(), room(9), 1)
		check(t, err)
		m.wantSteps(policy+": a round after one deletion", 100, m.round)
		m.clock = m.clock.Add(59 * time.Minute)
		m.wantSteps(policy+": a round with one message due", 100, m.round)
		wantSame(t, "the start of the queue that was due", m.info(room(0)).First, 1)
		wantSame(t, "the messages of another", m.info(room(1)).Messages, 2)
	}
}

func TestARoundReclaimsWhatHasDiedSinceItsLastSurvey(t *testing.T) {
	for name, kill := range map[string]func(*rig) error{
		"a trim": func(r *rig) error { return r.cleaner.Trim(t.Context(), queue, 70) },
		"a list": func(r *rig) error {
			return r.mark(t.Context(), compaction.Ranges{{From: 20, To: 90}}.Marks(commitlog.KindDead, queue)...)
		},
	} {
		m := openMetered(t)
		m.fill(0, 100)
		check(t, errors.Join(m.appends.roll(t.Context()), m.cleaner.Trim(t.Context(), queue, 10)))
		m.round()
		before := m.cleaner.Reclaimed()
		check(t, kill(m.rig))
		m.round()
		wantSame(t, "reclaimed before and after "+name, []bool{before > 0, m.cleaner.Reclaimed() > 0}, []bool{false, true})
	}
}

func TestABriefRunVisitsNoQueueUntilOneIsDue(t *testing.T) {
	m := openMetered(t)
	m.configure(map[string]string{"retention.ms": "3600000"})
	m.put(3000, inRoom)
	m.settle()
	m.reopen()
	m.clock = m.clock.Add(time.Minute)
	m.put(1, inRoom)
	m.wantSteps("closing", 20, func() {
		check(t, m.cleaner.ExpireAtClose(t.Context()))
		m.info(room(0))
	})
	m.reopen()
	m.clock = m.clock.Add(59 * time.Minute)
	check(t, m.cleaner.ExpireAtClose(t.Context()))
	wantSame(t, "messages", []int64{m.info(room(0)).Messages, m.info(room(1)).Messages}, []int64{1, 0})
}

func TestAnErasureWritesTheFileThatHeldTheMessageAndLittleMore(t *testing.T) {
	const messages, segment, tidying = 60_000, 1 << 20, 64 << 10
	m := openMetered(t)
	check(t, m.Close())
	m.rig = open(t, meteredFS{m.disk, &m.written}, "/s", m.configured, func(c *Config) { c.TidyingBytes = tidying })
	m.put(messages, func(i int) commitlog.Record { // Each segment has dead commits of a cursor.
		if i%10 == 9 {
			return command.Move(cursors.ID{Group: "reader", Queue: queue}, cursors.Value{Offset: commitlog.Offset(i / 2)})
		}
		return message(i)
	})
	check(t, m.Checkpoint(t.Context()))
	for _, n := range []int{30_000, 1000} {
		secret := message(n)
		_, err := m.cleaner.DeleteKey(t.Context(), queue, secret.Key)
		check(t, err)
		before := m.written.Load()
		check(t, m.cleaner.Erase(t.Context()))
		if written := m.written.Load() - before; written > segment+3*tidying {
			t.Errorf("the erasure writes %d bytes", written)
		}
		for path, data := range m.disk.Files() {
			if strings.Contains(string(data), string(secret.Body)) {
				t.Errorf("%s still has the message", path)
			}
		}
	}
}

// Each name lies in files of its own, which hold nothing else that an erasure has to remove.
func TestErasureInALargeStoreLeavesNoName(t *testing.T) {
	r := open(t, newDisk(), "/s", async, func(c *Config) { c.TidyingBytes = 0 })
	ctx, secret := t.Context(), commitlog.JoinName("topic", "SECRET queue")
	alone := func(c command.Command) {
		_, err := r.Submit(ctx, &c, nil)
		check(t, errors.Join(err, r.appends.roll(ctx), r.Checkpoint(ctx)))
	}
	move := func(group string, to cursors.Value) command.Command {
		return command.Command{Records: []commitlog.Record{command.Move(cursors.ID{Group: group, Queue: queue}, to)}}
	}
	r.fill(0, 3)
	alone(command.Command{Records: []commitlog.Record{{Kind: commitlog.KindMessage, Queue: secret}}, Key: dedupe.OfBatch("k")})
	// A receipt that replaces this one lies apart from the message.
	var replacement commitlog.Record
	check(t, r.Read(ctx, &query.Range{Queue: dedupe.Queues, To: 1}, func(old *commitlog.Record) bool {
		replacement = command.ReplaceReceipts(old, dedupe.Queues, dedupe.AppendReceipts(nil, old))
		return false
	}))
	alone(command.Command{Records: []commitlog.Record{replacement}})
	alone(move("SECRET group", cursors.Value{Offset: 1}))
	alone(move("SECRET group", cursors.Value{Offset: cursors.None}))
	alone(move("group", cursors.Value{Offset: 1, Retry: cursors.Retry{Attempts: 1, Cause: "SECRET error"}}))
	alone(move("group", cursors.Value{Offset: 2}))
	check(t, r.cleaner.DropQueue(ctx, secret))
	check(t, r.cleaner.Erase(ctx))
	late := compaction.Ranges{{From: 0, To: 1}}.Marks(commitlog.KindDead, secret) // as if planned before the deletion
	check(t, r.mark(ctx, late...))
	disk, _ := r.config.FS.(*simfs.Disk)
	for path, data := range disk.Files() {
		if _, rest, found := strings.Cut(string(data), "SECRET"); found {
			t.Errorf("%s has %.6q", path, rest)
		}
	}
}

func TestDeletionsInALargeStoreShareOneErasure(t *testing.T) {
	m := openMetered(t)
	m.configure(map[string]string{"erase.on.delete": "true"})
	body := make([]byte, 500<<10)
	for range 70 { // over twice 16 MiB
		m.put(1, func(int) commitlog.Record {
			return commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Body: body}
		})
	}
	var erasing []bool
	for offset := range commitlog.Offset(3) {
		_, err := m.cleaner.DeleteAt(t.Context(), queue, offset)
		check(t, err)
		m.round()
		stats, err := m.Stats(t.Context())
		check(t, errors.Join(err, stats.Health))
		erasing = append(erasing, stats.Erasing)
		m.clock = m.clock.Add(15 * time.Second)
	}
	wantSame(t, "unfinished after each round", erasing, []bool{true, true, false})
}

func TestALookupOfSeveralKeysCostsWhatTheRarestDoes(t *testing.T) {
	m := openMetered(t)
	common, rare := []byte("the"), []byte("fox")
	for range 5 {
		m.put(4000, func(i int) commitlog.Record {
			r := inRoom(i % 10)
			r.LookupKeys = [][]byte{common}
			if i%1000 == 0 {
				r.LookupKeys = append(r.LookupKeys, rare)
			}
			return r
		})
		check(t, m.Checkpoint(t.Context()))
	}
	for _, keys := range [][][]byte{{common, rare}, {rare, common}} {
		l := query.Lookup{Queue: commitlog.JoinName("rooms", ""), Key: keys[0], MoreKeys: keys[1:], LookupKeys: true}
		found := 0
		check(t, m.Lookup(t.Context(), &l, func(*commitlog.Record) bool {
			found++
			return true
		}))
		if found != 20 || l.Candidates > 2*found {
			t.Errorf("%q finds %d messages among %d candidates, want 20 among at most 40", keys, found, l.Candidates)
		}
	}
}

func TestAFeedPaysOnceForEachExpiredMessageWithoutAMark(t *testing.T) {
	const messages = 3000
	for _, policy := range []string{"delete", "compact"} {
		m := openMetered(t)
		m.configure(map[string]string{"cleanup.policy": policy})
		m.put(2*messages, func(i int) commitlog.Record {
			r := inRoom(i % 99)
			r.Key = fmt.Append(nil, i)
			r.Expires = commitlog.Stamp(i % 2)
			return r
		})
		check(t, m.Checkpoint(t.Context()))
		f := query.Feed{Scope: commitlog.JoinName("rooms", "")}
		start, err := query.ParseToken("", m.ID())
		check(t, errors.Join(err, m.Resume(t.Context(), &f, start)))
		found := 0
		m.wantSteps("the feed of a topic with the policy "+policy, 40*messages, func() {
			for !f.Reached(m.Visible()) {
				check(t, m.Changes(t.Context(), &f, func(*query.Change) bool {
					found++
					return true
				}))
			}
		})
		wantSame(t, "messages", found, messages)
	}
}

func TestALargeStoresErasureTakesAKeyFromTheOrderOfKeys(t *testing.T) {
	disk, secret := simfs.New(1, 1<<20), []byte("a secret key")
	r := open(t, disk, "/s", async, func(c *Config) { c.TidyingBytes = 0 })
	r.configure(map[string]string{"cleanup.policy": "compact"})
	r.put(2, func(i int) commitlog.Record {
		m := inRoom(0)
		m.Key = secret[i*len(secret):]
		return m
	})
	check(t, r.Checkpoint(t.Context()))
	_, err := r.cleaner.DeleteKey(t.Context(), room(0), secret)
	check(t, errors.Join(err, r.cleaner.Erase(t.Context())))
	for path, contents := range disk.Files() {
		if bytes.Contains(contents, secret) {
			t.Errorf("%s has the key", path)
		}
	}
}
