package pending

import (
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// ExpiriesName is the name of the view of expiry times, and its directory's.
const ExpiriesName = "expiries"

// Expiries orders the messages that have an expiry time by that time, in the whole store and in each queue.
//
// It does not know which of them marks have killed. Instead it is told now and then that all up to some time are dead,
// and it passes over those from then on. Each file ends with that time as it was when the layer was frozen, so a
// checkpoint never has the time without the marks.
type Expiries struct {
	stack *view.Stack[*expiryMemory, *expiryFile]
	hash  view.Hash

	next atomic.Int64 // no entry past deadUpTo is due before this; written under mu

	mu        sync.Mutex
	deadUpTo  commitlog.Stamp // every message that is due by then is dead by a mark
	frozenAt  commitlog.Stamp // what deadUpTo was at the last freeze
	earliest  commitlog.Stamp // of the entries that have been added since BeginMarking
	askedUpTo commitlog.Stamp // the latest time that Version has been given
	version   Version
}

// A Version changes whenever an earlier answer to the question of what has expired may have become incomplete, or
// needless.
type Version int64

// An Expiry says when the message at a position is due to expire.
type Expiry struct {
	Due      commitlog.Stamp
	Position commitlog.Position
}

// ExpiriesUpTo returns the last Expiry that can be due by some time.
func ExpiriesUpTo(t commitlog.Stamp) Expiry { return Expiry{t, math.MaxInt64} }

func (e Expiry) entry() *Entry {
	return &Entry{Due: e.Due.Time(), Offset: commitlog.Offset(e.Position)}
}

func expiryOf(e Entry) Expiry {
	return Expiry{commitlog.StampOf(e.Due.Std()), commitlog.Position(e.Offset)}
}

type expiryMemory struct {
	memory
	deadUpTo commitlog.Stamp
	moved    bool // deadUpTo differs from that of the layer before
}

// Empty implements view.Memory.
func (m *expiryMemory) Empty() bool { return m.memory.Empty() && !m.moved }

// Encode implements view.Memory.
func (m *expiryMemory) Encode(w *view.Writer) error {
	if err := m.memory.Encode(w); err != nil {
		return err
	}
	w.PutUint64(uint64(m.deadUpTo))
	return w.Err()
}

type expiryFile struct {
	*file
	deadUpTo commitlog.Stamp
}

func openExpiryFile(contents view.Section) (*expiryFile, error) {
	entries, trailer, err := contents.CutTail(trailerBytes)
	if err != nil {
		return nil, err
	}
	f, err := openFile(entries)
	return &expiryFile{f, commitlog.Stamp(le.Uint64(trailer))}, err
}

func entriesOf(files []*expiryFile) (entries []*file) {
	for _, f := range files {
		entries = append(entries, f.file)
	}
	return entries
}

// NewExpiries returns an empty view in a directory.
func NewExpiries(directory *view.Directory) *Expiries {
	v := &Expiries{hash: directory.Hash(), earliest: commitlog.Never}
	v.next.Store(int64(commitlog.Never))
	v.stack = view.NewStack(directory, view.Format[*expiryMemory, *expiryFile]{
		New:       func() *expiryMemory { return new(expiryMemory) },
		Apply:     func(_ *expiryMemory, records []commitlog.Record) { v.Add(records) },
		Open:      openExpiryFile,
		Recovered: v.recovered,
		Merge:     mergeExpiries,
		Dump: func(f *expiryFile, emit view.Emit) error {
			return new(search).each([]*run{f.file[byTime]}, func(e Entry) bool {
				return emit(slog.Time("expires_at", e.Due.Std()), slog.Int64("position", int64(e.Offset)))
			})
		},
	})
	return v
}

// mergeExpiries leaves out the entries of the messages that are known to be dead.
func mergeExpiries(w *view.Writer, files []*expiryFile, removed *commitlog.RemovedSet) error {
	deadUpTo := files[len(files)-1].deadUpTo
	err := merge(w, entriesOf(files), search{wanted: func(e Entry) bool {
		return deadUpTo.Time().Before(e.Due) && removed.Kept(commitlog.Position(e.Offset))
	}})
	if err != nil {
		return err
	}
	w.PutUint64(uint64(deadUpTo))
	return w.Err()
}

func (v *Expiries) recovered(files []*expiryFile) error {
	if len(files) == 0 {
		return nil
	}
	v.frozenAt = files[0].deadUpTo
	return v.EndMarking(v.frozenAt)
}

// Lifecycle returns the view's life cycle.
func (v *Expiries) Lifecycle() view.View { return expiriesLifecycle{v.stack.Lifecycle(), v} }

type expiriesLifecycle struct {
	view.View
	expiries *Expiries
}

// Freeze implements view.View.
func (l expiriesLifecycle) Freeze() {
	v := l.expiries
	v.mu.Lock()
	active := v.stack.Active()
	active.deadUpTo = v.deadUpTo
	active.moved = v.deadUpTo != v.frozenAt
	v.frozenAt = v.deadUpTo
	v.mu.Unlock()
	l.View.Freeze()
}

// Add takes the log's next records.
func (v *Expiries) Add(records []commitlog.Record) {
	for i := range records {
		if r := &records[i]; r.Expires != 0 && r.Kind == commitlog.KindMessage {
			v.add(r)
		}
	}
}

func (v *Expiries) add(r *commitlog.Record) {
	due := r.Expires
	e := Expiry{due, r.Position}.entry()
	e.topic, e.queue = hashes(v.hash, r.Queue)
	v.stack.Active().add(*e)

	v.mu.Lock()
	defer v.mu.Unlock()
	v.deadUpTo = min(v.deadUpTo, due-1)
	v.earliest = min(v.earliest, due)
	if due <= v.askedUpTo {
		v.version++
	}
	v.next.Store(min(v.next.Load(), int64(due)))
}

// Next returns a time before which no live message expires, or commitlog.Never.
func (v *Expiries) Next() commitlog.Stamp { return commitlog.Stamp(v.next.Load()) }

// Version returns the view's version, for one who is about to search for what is due by a time.
func (v *Expiries) Version(upTo commitlog.Stamp) Version {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.askedUpTo = max(v.askedUpTo, upTo)
	return v.version
}

// Each visits in order the expiries that come after one and whose messages may be alive, until visit returns false.
// Given a queue, it leaves out nearly all of other queues.
func (v *Expiries) Each(queue commitlog.QueueName, after Expiry, visit func(Expiry) (more bool)) error {
	v.mu.Lock()
	if after.Due <= v.deadUpTo {
		after = ExpiriesUpTo(v.deadUpTo)
	}
	v.mu.Unlock()
	s := searchFor(v.hash, Query{After: after.entry(), For: queue})
	return v.stack.Read(func(l *view.Layers[*expiryMemory, *expiryFile]) error {
		runs := runsOf(entriesOf(l.Files), s.order)
		for _, m := range l.Memory {
			more, _ := m.inRuns(s.order)
			runs = append(runs, more...)
		}
		return s.each(runs, func(e Entry) bool { return visit(expiryOf(e)) })
	})
}

// BeginMarking comes before the search for the messages that have expired. One caller at a time marks them.
func (v *Expiries) BeginMarking() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.earliest = commitlog.Never
}

// EndMarking says that marks have been applied for all the messages that are due by a time, as far as those came before
// BeginMarking.
func (v *Expiries) EndMarking(upTo commitlog.Stamp) error {
	next := commitlog.Never
	err := v.Each("", ExpiriesUpTo(upTo), func(e Expiry) bool {
		next = e.Due
		return false
	})
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.deadUpTo = min(max(v.deadUpTo, upTo), v.earliest-1)
	v.next.Store(int64(min(next, v.earliest)))
	v.version++
	return nil
}
