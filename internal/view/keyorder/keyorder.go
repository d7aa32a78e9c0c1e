// Package keyorder is the view that lists the keys of each queue in a compacted topic, in the order of their bytes.
//
// It has a row for each queue and key, with the places of that key's versions. A version stays until its record has
// left the log, so the caller says which are alive. The view takes a message only if its topic is compacted then. For
// each topic it remembers where that began, so that a query can tell whether it lacks anything.
//
// Unlike the index file it holds the keys themselves, so an erasure has to rewrite the files that hold an erased one.
package keyorder

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
const Name = "keyorder"

type (
	memory = view.Keyed[[]Version] // oldest first
	layers = view.Layers[*memory, *view.Table]
)

// A View holds the keys of compacted topics in order.
type View struct {
	stack    *view.Stack[*memory, *view.Table]
	hash     view.Hash
	settings Settings
	foreseen foreseenSettings
	row      []byte // for Add to work in

	vacancies view.Vacancies
	// lastSkipped is the last tombstone for whose sake SkipDeleted has passed over a key.
	lastSkipped atomic.Int64
}

// Settings is what the view needs of the store's settings.
type Settings interface {
	// Compacts reports whether a queue's topic is compacted. The empty name stands for a topic without settings.
	Compacts(commitlog.QueueName) bool
	// Topics returns the topics that have settings of their own.
	Topics() []string
	// Changed returns the position of the last change.
	Changed() commitlog.Position
}

// foreseenSettings say which topics are compacted at a position that a replay has yet to reach.
type foreseenSettings struct {
	asOf   commitlog.Position
	topics map[string]bool
	others bool
}

// New returns an empty view in a directory. The settings are given each record before it.
func New(directory *view.Directory, s Settings) *View {
	hash := directory.Hash()
	v := &View{hash: hash, settings: s}
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New:   func() *memory { return view.NewKeyed(hash, encodeRow) },
		Apply: func(_ *memory, records []commitlog.Record) { v.Add(records) },
		Open:  view.OpenTable,
		Merge: func(w *view.Writer, tables []*view.Table, removed *commitlog.RemovedSet) error {
			return view.MergeTables(w, hash, tables, func(row []byte, values []view.Section) error {
				return mergeRow(w, view.Borrow(row), values, removed)
			})
		},
		Dump: dump,
	})
	return v
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

// Foresee makes an empty view, which is about to be rebuilt, take all messages of the topics that are compacted by now.
func (v *View) Foresee(current Settings) {
	for v.foreseen.asOf != current.Changed() {
		f := foreseenSettings{asOf: current.Changed(), topics: map[string]bool{}}
		f.others = current.Compacts("")
		for _, topic := range current.Topics() {
			f.topics[topic] = current.Compacts(commitlog.JoinName(topic, ""))
		}
		v.foreseen = f
	}
}

// Takes reports whether the view takes the keys of a record's topic, at that place in the log.
func (v *View) Takes(r *commitlog.Record) bool {
	if r.Position > v.foreseen.asOf {
		return v.settings.Compacts(r.Queue)
	}
	if compacted, listed := v.foreseen.topics[r.Queue.Topic()]; listed {
		return compacted
	}
	return v.foreseen.others
}

// Add takes the log's next records.
func (v *View) Add(records []commitlog.Record) {
	for i := range records {
		if r := &records[i]; r.Key != nil && r.Kind == commitlog.KindMessage && v.Takes(r) {
			v.row = appendRowName(v.row[:0], r.Queue, r.Key)
			v.add(view.Borrow(v.row), VersionOf(r))
			v.vacancies.Occupy(view.Borrow(v.row))
		}
	}
}

func (v *View) add(row string, version Version) {
	m := v.stack.Active()
	versions := m.Edit(row)
	*versions = append(*versions, version)
	m.Done()
}

// Begin notes that a settings record has made the view take a topic or, if that is empty, those without a policy of
// their own.
func (v *View) Begin(change *commitlog.Record) {
	v.add(v.beginningOf(change.Queue.Topic()), Version{Location: change.Location})
	v.vacancies.Forget() // Meanwhile a tombstone may have been deleted without the value that it hid.
}

// beginningOf returns the name of the row whose newest version is the last record that Begin was given for a topic.
func (v *View) beginningOf(topic string) string {
	return string(binary.LittleEndian.AppendUint64([]byte(beginnings), v.hash.OfString(topic)))
}

// CompleteFrom returns the position from which the view has all messages of a topic that is compacted now.
func (v *View) CompleteFrom(topic string) (from commitlog.Position, _ error) {
	for _, name := range []string{topic, ""} {
		err := v.eachVersion(v.beginningOf(name), func(change Version) (bool, error) {
			from = max(from, change.Position)
			return false, nil
		})
		if err != nil {
			return 0, err
		}
	}
	return from, nil
}

// EachVersion visits the versions of a key in a queue, newest first, until visit returns false.
func (v *View) EachVersion(queue commitlog.QueueName, key []byte, visit func(Version) (more bool, err error)) error {
	return v.eachVersion(view.Borrow(appendRowName(nil, queue, key)), visit)
}

func (v *View) eachVersion(row string, visit func(Version) (more bool, err error)) error {
	return v.stack.Read(func(l *layers) error {
		if more, err := eachInMemory(l.Memory, row, visit); !more || err != nil {
			return err
		}
		key := v.hash.Key(row)
		for i := range l.Files {
			value, found, err := key.In(l.Files[i:])
			if err != nil {
				return err
			}
			if !found {
				continue
			}
			if more, err := eachStored(value, visit); !more || err != nil {
				return err
			}
		}
		return nil
	})
}

// eachInMemory visits a row's versions in some layers, newest first, and reports whether visit wants more.
func eachInMemory(layers []*memory, row string, visit func(Version) (more bool, err error)) (more bool, _ error) {
	for _, m := range layers {
		versions, _ := m.Get(row)
		for _, version := range slices.Backward(versions) {
			if more, err := visit(version); !more || err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func (v *View) rows(prefix, from string, limit int) (rows []string, next string, err error) {
	err = v.stack.Read(func(l *layers) (err error) {
		rows, next, err = view.FirstKeys(l, prefix, from, limit)
		return err
	})
	return rows, next, err
}

// SkipDeleted searches a queue's keys with a prefix, from one on, for the first that has a value. It remembers how far
// that is, so that EachKey need not return the others. latest returns a key's last live version, or the zero Version.
func (v *View) SkipDeleted(
	queue commitlog.QueueName, prefix, from []byte, latest func(key []byte) (Version, error),
) error {
	rows := view.Listing{Prefix: string(appendRowName(nil, queue, prefix))}
	rows.Page = func(from string, limit int) ([]string, string, error) { return v.rows(rows.Prefix, from, limit) }
	rows.Alive = func(row string) (bool, error) {
		version, err := latest([]byte(row[len(queue)+1:]))
		if version.Tombstone {
			v.noteSkipped(version.Position)
		}
		return version.IsValue(), err
	}
	_, err := v.vacancies.Search(rows, string(appendRowName(nil, queue, from)))
	return err
}

func (v *View) noteSkipped(tombstone commitlog.Position) {
	for last := v.lastSkipped.Load(); last < int64(tombstone); last = v.lastSkipped.Load() {
		v.lastSkipped.CompareAndSwap(last, int64(tombstone))
	}
}

// LastSkipped returns the position of the last tombstone whose key EachKey may have left out, or zero.
func (v *View) LastSkipped() commitlog.Position { return commitlog.Position(v.lastSkipped.Load()) }

// ForgetVacancies forgets what SkipDeleted has found.
func (v *View) ForgetVacancies() { v.vacancies.Forget() }
