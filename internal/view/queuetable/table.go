// Package queuetable keeps in memory the queues that have been appended to lately, for all indexes together.
//
// The table gives each queue a number, and holds its name once, with its hashes, its next offset and its place in the
// layers that are in memory. So an append finds its queue by name once, and each index goes on by number. The table
// starts empty, fills on demand and outlives checkpoints. It holds no pointer for a queue, so the collector skips it.
//
// Rows are never removed one by one. A table that has outgrown its bound, or has names that are being erased, starts a
// new generation when its layer is next frozen, and the old one goes with the last layer that refers to it.
//
// The one goroutine at a time that calls Assign, Place and Freeze is the writer. All else may run beside it.
package queuetable

import (
	"hash/maphash"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// DefaultMaxBytes holds about a million queues with short names.
const DefaultMaxBytes = 80 << 20

// graceRenewals is how many new generations take over a queue that has been loaded and not yet appended to. They let a
// batch load more queues than the bound holds, beside a writer that fills the table.
const graceRenewals = 2

// A Table numbers queues.
type Table struct {
	hash     view.Hash
	seed     maphash.Seed
	maxBytes int64

	// mu guards the table, its layers and the Values in them. The writer alone changes active.
	mu       sync.Mutex
	active   *layer
	renewAt  int64  // the size of the generation at which it is to be replaced
	complete bool   // a queue that has no row has never had a record
	version  uint64 // changes whenever the table forgets next offsets
	erasing  bool   // an erasure has retired queues since the generation began

	// Queues tend to come from one topic.
	topic     []byte
	topicSeed uint64

	// The writer owns these.
	recent [view.RecentSlots]numbered // rows whose next offsets are known
	places []Place
}

type numbered struct {
	*row
	number uint32
	name   string
}

// New returns the table of an empty log.
func New(hash view.Hash, maxBytes int64) *Table {
	return &Table{
		hash: hash, seed: maphash.MakeSeed(), maxBytes: maxBytes, active: &layer{generation: newGeneration()},
		renewAt: maxBytes, complete: true, topicSeed: hash.OfString(""),
	}
}

// SetIncomplete says that the views have files, which may know queues that the table does not.
func (t *Table) SetIncomplete() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.complete = false
}

// Locker returns the lock that Place holds, for a view that guards its own layer with it.
func (t *Table) Locker() *sync.Mutex { return &t.mu }

func (t *Table) hashOf(name string) uint32 { return uint32(maphash.String(t.seed, name)) }

// intern returns a queue's row, which it adds if need be.
func (t *Table) intern(name string) numbered {
	g, hash := t.active.generation, t.hashOf(name)
	q, free := g.find(name, hash)
	if q.row != nil {
		return q
	}
	if topic := commitlog.QueueName(name).Topic(); topic != string(t.topic) {
		t.topic = append(t.topic[:0], topic...)
		t.topicSeed = t.hash.OfString(topic)
	}
	q = g.add(name, hash, free)
	q.hash = t.hash.OfString(name)
	q.topicSeed = t.topicSeed
	q.known = t.complete
	return q
}

// Assign returns the offset that a queue's next message gets, if that is resident.
func (t *Table) Assign(queue commitlog.QueueName) (next commitlog.Offset, resident bool) {
	recent := &t.recent[view.RecentSlot(string(queue))]
	if recent.name == string(queue) && recent.row != nil {
		return recent.next, true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// Appends that are refused fill the table, and bring on no checkpoint.
	if len(t.active.numbers) == 0 && t.active.bytes() > t.renewAt {
		t.renew()
	}
	q := t.intern(string(queue))
	if !q.known {
		return 0, false
	}
	*recent = q
	return q.next, true
}

// Load makes a queue's next offset resident. Unless it is already, Load gets it from read, with no lock held.
func (t *Table) Load(queue commitlog.QueueName, read func() (commitlog.Offset, error)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		q, version := t.intern(string(queue)), t.version
		q.grace = graceRenewals
		if q.known {
			return nil
		}
		next, err := t.unlocked(read)
		if err != nil {
			return err
		}
		if t.version != version { // The row may be an old generation's, or the answer older than a retirement.
			continue
		}
		if !q.known { // Otherwise an append has come meanwhile, and the writer reads the row without the lock.
			q.next = max(q.next, next) // A stub may have come.
			q.known = true
		}
		return nil
	}
}

func (t *Table) unlocked(read func() (commitlog.Offset, error)) (commitlog.Offset, error) {
	t.mu.Unlock()
	defer t.mu.Lock()
	return read()
}

// A Place is what the table knows of a record's queue.
type Place struct {
	Hash      uint64 // of the queue's name
	TopicSeed uint64 // the hash of the topic's name
	index     uint32 // in the active layer
}

// Place finds the queues of the log's next records, and passes them to apply with the table locked. Only records that
// are queued, and stubs, get a place. Placing the same records again changes nothing.
func (t *Table) Place(records []commitlog.Record, apply func([]commitlog.Record, []Place)) {
	t.mu.Lock()
	t.places = t.places[:0]
	for i := range records {
		var p Place
		switch r := &records[i]; {
		case r.Kind.Queued():
			p = t.place(string(r.Queue), r.Offset+1, r.Position)
		case r.Kind == commitlog.KindStub:
			p = t.placeStub(string(r.Queue), r.Offset, r.Position)
		case r.Kind.Retires():
			t.retire()
			t.erasing = t.erasing || r.Kind == commitlog.KindRetire
		default:
			t.noteMark(r)
		}
		t.places = append(t.places, p)
	}
	apply(records, t.places)
	t.mu.Unlock()
}

func (t *Table) place(name string, next commitlog.Offset, at commitlog.Position) Place {
	q := &t.recent[view.RecentSlot(name)]
	if q.name != name || q.row == nil {
		*q = t.intern(name)
	}
	q.known = true
	return t.advance(q, next, at)
}

// placeStub leaves an unknown next offset unknown, since an earlier retirement may say more than the stub does.
func (t *Table) placeStub(name string, next commitlog.Offset, at commitlog.Position) Place {
	q := t.intern(name)
	return t.advance(&q, next, at)
}

// advance sets a queue's next offset, and enters the queue in the active layer.
func (t *Table) advance(q *numbered, next commitlog.Offset, at commitlog.Position) Place {
	t.active.noteActivity(q.number, at)
	q.next = next
	q.grace = 0
	return Place{Hash: q.hash, TopicSeed: q.topicSeed, index: t.active.enter(q)}
}

// retire forgets all next offsets. A replay may have met a retired queue's first messages and not its stub, and a
// retirement does not name its queues.
func (t *Table) retire() {
	g := t.active.generation
	for number := range g.count {
		g.row(number).known = false
	}
	t.forget()
}

func (t *Table) forget() {
	t.complete = false
	t.version++
	clear(t.recent[:])
}

// Freeze starts a new layer. The caller freezes every view that has Values in the table along with it.
func (t *Table) Freeze() {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch old := t.active; {
	case t.erasing || old.bytes() > t.renewAt:
		t.renew()
	case len(old.numbers) > 0:
		old.layers++
		t.active = &layer{generation: old.generation, serial: old.layers}
	}
}

// renew starts a new generation, with an empty layer.
func (t *Table) renew() {
	old := t.active.generation
	t.active = &layer{generation: newGeneration()}
	t.forget()
	if t.erasing {
		t.topic = nil
		t.topicSeed = t.hash.OfString("")
	} else {
		t.takeOver(old)
	}
	t.erasing = false
	t.renewAt = t.active.bytes() + t.maxBytes
}

// takeOver copies the rows that a writer has loaded and has yet to use.
func (t *Table) takeOver(old *generation) {
	for number := range old.count {
		if r := old.row(number); r.grace > 0 && r.known {
			q := t.intern(old.nameOf(r))
			q.next = r.next
			q.known = true
			q.grace = r.grace - 1
		}
	}
}
