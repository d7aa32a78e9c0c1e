// Package indexfile is the view that finds messages by key.
//
// It maps a hash of topic and key to positions in the log, newest first. A hash only gives candidates:
// the caller compares each record's real key. The active file is hash slots with chained entries, in
// memory. It rolls at every checkpoint into a sealed file that is sorted by hash, so that files can
// merge and one key's million versions are a single run that other lookups step over.
// docs/formats/indexfile.md draws the bytes.
//
// A lookup may return positions that do not match, but never misses a live record that does.
//
// The package serves Braid's engine and is not covered by the compatibility promise. Programs use package braid.
package indexfile

import (
	"cmp"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/deadletter"
	"github.com/braidlog/braid/internal/view/queuetable"
)

// Name is the view's name, and its directory's.
const Name = "indexfile"

// Released is the topic under which the messages that were scheduled are listed, with their envelopes for keys.
const Released = commitlog.InternalPrefix + "released\x00"

// touchedFiles is how many of the newest files a search asks memory for at once.
const touchedFiles = 16

type layers = view.Layers[*memory, *file]

// A View maps keys to positions in the log.
type View struct {
	stack *view.Stack[*memory, *file]
	hash  view.Hash
}

// New returns an empty view in a directory.
func New(directory *view.Directory, queues *queuetable.Table) *View {
	v := &View{hash: directory.Hash()}
	v.stack = view.NewStack(directory, view.Format[*memory, *file]{
		New:   func() *memory { return &memory{mu: queues.Locker()} },
		Apply: func(_ *memory, records []commitlog.Record) { queues.Place(records, v.Add) },
		Open:  openFile,
		Merge: merge,
		Dump:  dump,
	})
	return v
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

// Add is Apply for records that the table of queues has just placed.
func (v *View) Add(records []commitlog.Record, places []queuetable.Place) {
	for i := range records {
		r := &records[i]
		if r.Kind.Queued() {
			v.add(r, places[i].TopicSeed, places[i].Hash)
		}
		if len(r.Headers) > 1 {
			v.addAliases(r)
		}
		if r.Kind == commitlog.KindMessage && len(r.Envelope) > 0 {
			v.addAlias(&commitlog.Record{Location: r.Location, Time: r.Time, Queue: Released, Key: r.Envelope})
		}
	}
}

func (v *View) add(r *commitlog.Record, topicSeed, queueHash uint64) {
	m, queue, second := v.stack.Active(), queueWord(queueHash), secondOf(r.Time)
	if r.Key != nil {
		m.add(entry{keyWord(v.hash(topicSeed, r.Key)) | queue, r.Position, second, r.KeyIsDedupeKey})
	}
	for _, key := range r.LookupKeys {
		m.add(entry{keyWord(v.hash(topicSeed, key)) | lookupBit | queue, r.Position, second, false})
	}
}

// addAliases lists a record under more keys, if it is a dead letter.
func (v *View) addAliases(r *commitlog.Record) {
	aliases := deadletter.Aliases(r)
	for i := range aliases {
		v.addAlias(&aliases[i])
	}
}

// addAlias lists the keys of a record that stands for another, under a topic that holds no records.
func (v *View) addAlias(alias *commitlog.Record) {
	v.add(alias, v.hash.OfString(alias.Queue.Topic()), v.hash.OfString(string(alias.Queue)))
}

// A Query selects the messages that may carry a key.
type Query struct {
	Queue          commitlog.QueueName // with an empty queue, all of the topic's
	Key            []byte
	LookupKeys     bool               // match lookup keys as well as the key
	DedupeKeysOnly bool               // match only the keys of records that have KeyIsDedupeKey set
	From           commitlog.Position // only records from here on; no file that ends before it is read
	Below          commitlog.Position // only records before this
	// Since <= time <= Until, which the index checks to the second. Nil is no bound.
	Since, Until *commitlog.Time
}

// FingerprintOf returns what the view knows of the key and the queue that a query names.
func (v *View) FingerprintOf(q *Query) Fingerprint {
	topic, queue := q.Queue.Split()
	w := keyWord(v.hash(v.hash.OfString(topic), q.Key))
	if queue != "" {
		w |= oneQueueBit | queueWord(v.hash.OfString(string(q.Queue)))
	}
	if q.LookupKeys {
		w |= lookupBit
	}
	return Fingerprint(w)
}

// A Hit is a record that may match a Query.
type Hit struct {
	Position commitlog.Position
	// QueueHash is the top 16 bits of the hash of the queue's name. A dead letter that is found under an alias has the
	// alias's.
	QueueHash uint16
}

// QueueHash returns what a Hit has for a message of a queue.
func (v *View) QueueHash(queue commitlog.QueueName) uint16 {
	return queueWord(v.hash.OfString(string(queue))).queueHash()
}

// Find appends candidates to dst, newest first and each once, until dst is full. It stops after the
// first layer that has any, so only an empty result means that there are no more; to go on, ask for
// those below the last.
func (v *View) Find(q *Query, dst []Hit) ([]Hit, error) {
	p := v.FingerprintOf(q).probe(q.From, q.Below, cap(dst))
	p.dedupeOnly = q.DedupeKeysOnly
	if q.Since != nil {
		p.first = secondOf(*q.Since)
	}
	if q.Until != nil {
		p.last = secondOf(*q.Until)
	}
	return v.find(&p, q.LookupKeys, dst)
}

// HasAny reports whether the view has an entry that a query with some fingerprint would find at the positions
// from..below-1, even if its record has left the log.
func (v *View) HasAny(f Fingerprint, from, below commitlog.Position) (bool, error) {
	var buf [1]Hit
	p := f.probe(from, below, len(buf))
	hits, err := v.find(&p, f.matchesLookupKeys(), buf[:0])
	return len(hits) > 0, err
}

func (v *View) find(p *probe, lookupKeys bool, dst []Hit) ([]Hit, error) {
	err := v.stack.Read(func(l *layers) (err error) {
		for _, f := range l.Files[:min(len(l.Files), touchedFiles)] {
			f.touch(p)
		}
		for i := 0; i < len(l.Memory)+len(l.Files) && len(dst) == 0; i++ {
			if dst, err = findIn(l, i, p, dst); err != nil {
				return err
			}
			if !lookupKeys {
				continue
			}
			if dst, err = addLookupKeys(l, i, *p, dst); err != nil {
				return err
			}
		}
		return nil
	})
	return dst, err
}

// findIn searches the ith newest layer.
func findIn(l *layers, i int, p *probe, dst []Hit) ([]Hit, error) {
	if i < len(l.Memory) {
		return l.Memory[i].find(p, dst), nil
	}
	return l.Files[i-len(l.Memory)].find(p, dst)
}

// addLookupKeys merges the layer's matches by lookup key into its matches by key.
func addLookupKeys(l *layers, i int, p probe, dst []Hit) ([]Hit, error) {
	p.word |= lookupBit
	if len(dst) == 0 {
		return findIn(l, i, &p, dst)
	}
	more, err := findIn(l, i, &p, nil)
	if err != nil {
		return dst, err
	}
	if len(more) == 0 {
		return dst, nil
	}
	more = append(more, dst...)
	slices.SortFunc(more, func(a, b Hit) int { return cmp.Compare(b.Position, a.Position) })
	more = slices.CompactFunc(more, func(a, b Hit) bool { return a.Position == b.Position })
	return append(dst[:0], more[:min(len(more), p.limit)]...), nil
}
