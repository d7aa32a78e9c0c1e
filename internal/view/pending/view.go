package pending

import (
	"log/slog"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// The views' names, and their directories'.
const (
	ScheduleName  = "schedule"
	DeadlinesName = "deadlines"
)

type layers = view.Layers[*memory, *file]

// A View orders the pending records of one kind by when they are due, in the whole store and in each queue. It knows
// nothing of their ends: the caller says which are dead.
type View struct {
	stack *view.Stack[*memory, *file]
	// Queue is where the records lie.
	Queue commitlog.QueueName

	kind commitlog.Kind
	hash view.Hash
}

// New returns an empty view of scheduled messages or of begin records. Merges drop the entries that
// deadForGood says no power cut can bring back.
func New(directory *view.Directory, kind commitlog.Kind, deadForGood func(queue commitlog.QueueName, first, last commitlog.Offset) (bool, error)) *View {
	v := &View{Queue: Scheduled, kind: kind, hash: directory.Hash()}
	if kind == commitlog.KindBegin {
		v.Queue = Transactions
	}
	v.stack = view.NewStack(directory, view.Format[*memory, *file]{
		New:   func() *memory { return new(memory) },
		Apply: view.OneByOne(v.apply),
		Open:  openFile,
		Merge: func(w *view.Writer, files []*file, _ *commitlog.RemovedSet) error {
			dead := func(o commitlog.Offset) (bool, error) { return deadForGood(v.Queue, o, o) }
			return merge(w, files, search{dead: dead})
		},
		Dump: func(f *file, emit view.Emit) error {
			return new(search).each([]*run{f[byTime]}, func(e Entry) bool {
				return emit(slog.Time("due", e.Due.Std()), slog.Int64("offset", int64(e.Offset)))
			})
		},
	})
	return v
}

func hashes(hash view.Hash, queue commitlog.QueueName) (ofTopic, ofQueue uint32) {
	return uint32(hash.OfString(queue.Topic())), uint32(hash.OfString(string(queue)))
}

// EntryOf returns the entry of a record.
func (v *View) EntryOf(r *commitlog.Record) Entry {
	envelope := EnvelopeOf(r)
	topic, queue := hashes(v.hash, envelope.Queue)
	return Entry{envelope.Due, r.Offset, topic, queue}
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

func (v *View) apply(m *memory, r *commitlog.Record) {
	if r.Kind == v.kind {
		m.add(v.EntryOf(r))
	}
}

// A Query selects entries.
type Query struct {
	After *Entry // nil for all
	// For keeps the entries whose records may be for a queue or, if that is empty, for its topic.
	For commitlog.QueueName
	// ByQueue gives a topic's entries queue by queue. In the order of time, a search steps over other topics' entries.
	ByQueue bool
}

// Find appends the first live entries that match a query to dst, in order, until that is full.
func (v *View) Find(q Query, dead func(commitlog.Offset) (bool, error), dst []Entry) ([]Entry, error) {
	s := searchFor(v.hash, q)
	s.dead = dead
	err := v.stack.Read(func(l *layers) error {
		runs := runsOf(l.Files, s.order)
		for _, m := range l.Memory {
			more, _ := m.inRuns(s.order)
			runs = append(runs, more...)
		}
		return s.each(runs, func(e Entry) bool {
			dst = append(dst, e)
			return len(dst) < cap(dst)
		})
	})
	return dst, err
}

// searchFor returns the search for a query. One that goes by queue visits no entry that the query leaves out.
func searchFor(hash view.Hash, q Query) search {
	if q.For == "" {
		return search{after: q.After, remembers: true}
	}
	topic, queue := hashes(hash, q.For)
	after := Entry{Due: commitlog.Time{Sec: math.MinInt64}, Offset: -1}
	if q.After != nil {
		after = *q.After
	}
	after.topic = topic
	inTopic := func(e Entry) bool { return e.topic == topic }
	switch _, name := q.For.Split(); {
	case name != "":
		after.queue = queue
		return search{order: byQueue, after: &after, within: func(e Entry) bool { return inTopic(e) && e.queue == queue }}
	case q.ByQueue:
		return search{order: byQueue, after: &after, within: inTopic}
	}
	return search{after: q.After, remembers: true, wanted: inTopic}
}
