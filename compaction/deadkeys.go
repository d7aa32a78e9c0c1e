package compaction

import (
	"crypto/sha256"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/wire"
)

// The index file keeps the entries of dead messages until those have left the log, and a lookup has to read each. So
// whoever kills many versions of a key also writes a KindDeadKey mark, which gives the positions in which the key has
// no live message. The view holds those as the dead ranges of a row that is named by a digest of the key. The mark
// leaves the log once the index file has dropped those entries, and the row leaves the view with its last mark.
//
// A repair may lose marks, and so bring such a message back. It then writes a KindDeadKey mark without a key, whose
// position goes into all later digests, so that the earlier rows are no longer found.
const (
	// deadKeyRows starts the names of those rows. It is also the whole name of the row that has that position.
	deadKeyRows    = StoreQueue + "\x00"
	pastDeadKeys   = StoreQueue + "\x01"
	keyDigestBytes = 12
)

func isDeadKeyRow(name commitlog.QueueName) bool { return name >= deadKeyRows && name < pastDeadKeys }

// A Key is what a lookup looks for.
type Key struct {
	Scope      commitlog.QueueName // a queue, or a topic
	Key        []byte
	LookupKeys bool // the lookup matches those too
}

// ForgetDeadKeys returns the mark that takes back all earlier marks of dead keys.
func ForgetDeadKeys() commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindDeadKey, Queue: StoreQueue}
}

// DeadKeyMark returns the mark that says that a lookup of a key finds nothing alive at the positions from..below-1.
// The mark carries the fingerprint by which the index file knows that lookup.
func (v *View) DeadKeyMark(k Key, fingerprint uint64, from, below commitlog.Position) (commitlog.Record, error) {
	forgotten, err := v.State(deadKeyRows)
	if err != nil {
		return commitlog.Record{}, err
	}
	positions := Ranges{{commitlog.Offset(from), commitlog.Offset(below)}}
	mark := positions.Marks(commitlog.KindDeadKey, StoreQueue)[0]
	mark.Key = le.AppendUint64(v.digestOf(k, forgotten.Start), fingerprint)
	return mark, nil
}

// FingerprintIn returns the fingerprint in a KindDeadKey mark. The mark from ForgetDeadKeys has none.
func FingerprintIn(mark *commitlog.Record) (fingerprint uint64, ok bool) {
	if len(mark.Key) != keyDigestBytes+8 {
		return 0, false
	}
	return le.Uint64(mark.Key[keyDigestBytes:]), true
}

func (v *View) digestOf(k Key, forgottenAt commitlog.Offset) []byte {
	b := le.AppendUint64(le.AppendUint64(make([]byte, 0, 128), v.hash(1, nil)), v.hash(2, nil))
	sum := sha256.Sum256(append(wire.Buffer(b).Int(int64(forgottenAt)).Bool(k.LookupKeys).Text(string(k.Scope)), k.Key...))
	return sum[:keyDigestBytes]
}

func (v *View) applyDeadKey(m *memory, r *commitlog.Record) {
	v.hasDeadKeys.Store(true)
	t := m.Edit(string(deadKeyRows) + string(r.Key[:min(len(r.Key), keyDigestBytes)]))
	if r.Key == nil {
		t.state.raise(State{Start: commitlog.Offset(r.Position)})
	} else {
		t.add(r)
	}
	m.Done()
}

// DeadKeyRows is Queues for the rows of dead keys, whose names Refs takes.
func (v *View) DeadKeyRows(
	from commitlog.QueueName, limit int,
) (names []commitlog.QueueName, next commitlog.QueueName, err error) {
	err = v.stack.Read(func(l *layers) (err error) {
		names, next, err = view.FirstKeys(l, deadKeyRows, from, limit)
		return err
	})
	return names, next, err
}

// findDeadKeys notes whether any of the view's files has the row of a dead key.
func (v *View) findDeadKeys(files []*view.Table) error {
	return view.Join(files, string(deadKeyRows), func(name []byte, _ []view.Section) (bool, error) {
		v.hasDeadKeys.Store(isDeadKeyRow(commitlog.QueueName(name)))
		return false, nil
	})
}

// SkipDeadKey lowers the position below which a lookup goes on, past those at which it is known to find nothing alive.
func (v *View) SkipDeadKey(k Key, below commitlog.Position) (commitlog.Position, error) {
	if !v.hasDeadKeys.Load() {
		return below, nil
	}
	forgotten, err := v.State(deadKeyRows)
	if err != nil {
		return 0, err
	}
	end := commitlog.Offset(below)
	for _, wider := range k.withWider() {
		err := v.With(deadKeyRows+commitlog.QueueName(v.digestOf(wider, forgotten.Start)), func(it *Iterator) (err error) {
			end, err = it.LiveBefore(end)
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return max(commitlog.Position(end), commitlog.Origin), nil
}

// withWider returns the key, and those whose lookups find all that its own does.
func (k Key) withWider() []Key {
	keys := []Key{k}
	if topic := commitlog.JoinName(k.Scope.Topic(), ""); topic != k.Scope {
		keys = append(keys, Key{topic, k.Key, k.LookupKeys})
	}
	if !k.LookupKeys {
		for _, narrow := range keys {
			keys = append(keys, Key{narrow.Scope, k.Key, true})
		}
	}
	return keys
}
