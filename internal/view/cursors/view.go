package cursors

import (
	"encoding/binary"
	"log/slog"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
const Name = "cursors"

// The view's files are tables with two equal rows for each cursor, so that it can be listed by group
// and by queue. A newer row replaces an older.
//
//	key:   "g" group 0 topic 0 queue, or "q" topic 0 queue 0 group
//	value: | position u64 | size u32 | attempts u32 | serial u64 | offset i64 | stored at i64 |
//
// The bits of attempts above attemptBits are the Holder.
const (
	byGroup     = "g"
	byQueue     = "q"
	rowBytes    = 40
	attemptBits = 30
)

var le = binary.LittleEndian

// A Row is a cursor's last record. It counts only while that record is alive: the tombstone that
// has deleted a cursor may be cleaned away before the records that it hid.
type Row struct {
	commitlog.Location
	Serial   commitlog.Offset // of the record, in Queue
	Offset   commitlog.Offset
	Attempts int
	Holder   Holder
	StoredAt commitlog.Stamp
}

// State returns the state that the row gives its cursor.
func (r Row) State() State { return State{r.Offset, r.Attempts, r.Holder} }

// RowOf returns the row of a cursor's record.
func RowOf(r *commitlog.Record) Row {
	v := ValueOf(r.Body)
	return Row{r.Location, r.Offset, v.Offset, v.Attempts, v.Holder, r.StoredAt}
}

func encodeRow(w *view.Writer, r *Row) {
	w.PutUint64(uint64(r.Position))
	w.PutUint64((uint64(r.Holder)<<attemptBits|uint64(r.Attempts))<<32 | uint64(r.Size))
	w.PutUint64(uint64(r.Serial))
	w.PutUint64(uint64(r.Offset))
	w.PutUint64(uint64(r.StoredAt))
}

func decodeRow(value view.Section) (Row, error) {
	b, err := value.Read(0, rowBytes)
	if err != nil {
		return Row{}, err
	}
	r := Row{
		Location: commitlog.Location{Position: commitlog.Position(le.Uint64(b)), Size: le.Uint32(b[8:])},
		Attempts: int(le.Uint32(b[12:]) & MaxAttempts), Holder: Holder(le.Uint32(b[12:]) >> attemptBits),
		Serial: commitlog.Offset(le.Uint64(b[16:])),
		Offset: commitlog.Offset(le.Uint64(b[24:])), StoredAt: commitlog.Stamp(le.Uint64(b[32:])),
	}
	if r.Serial < 0 || r.Serial == commitlog.EndOffset || r.Offset < None {
		return Row{}, value.Malformed()
	}
	return r, nil
}

type (
	memory = view.Keyed[Row]
	layers = view.Layers[*memory, *view.Table]
)

// A View maps each cursor to its last record.
type View struct {
	stack *view.Stack[*memory, *view.Table]
	hash  view.Hash
}

// New returns an empty view in a directory.
func New(directory *view.Directory) *View {
	hash := directory.Hash()
	v := &View{hash: hash}
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New:   func() *memory { return view.NewKeyed(hash, encodeRow) },
		Apply: view.OneByOne(apply),
		Open:  view.OpenTable,
		Merge: func(w *view.Writer, tables []*view.Table, removed *commitlog.RemovedSet) error {
			return view.MergeTables(w, hash, tables, func(_ []byte, values []view.Section) error {
				row, err := decodeRow(values[len(values)-1])
				if err != nil {
					return err
				}
				if removed.Kept(row.Position) {
					encodeRow(w, &row)
				}
				return nil
			})
		},
		Dump: dump,
	})
	return v
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack }

func apply(m *memory, r *commitlog.Record) {
	if r.Kind != commitlog.KindCursor {
		return
	}
	row, key := RowOf(r), byGroup+string(r.Key)
	id := IDOf(key[len(byGroup):])
	for _, key := range [...]string{key, byQueue + string(id.Queue) + "\x00" + id.Group} {
		*m.Edit(key) = row
		m.Done()
	}
}

// Get returns a cursor's row.
func (v *View) Get(id ID) (row Row, found bool, err error) {
	key := byGroup + id.Key()
	err = v.stack.Read(func(l *layers) (err error) {
		for _, m := range l.Memory {
			if row, found = m.Get(key); found {
				return nil
			}
		}
		hash := v.hash.OfString(key)
		for _, table := range l.Files {
			var value view.Section
			if value, found, err = table.Get(key, hash); err != nil {
				return err
			}
			if found {
				row, err = decodeRow(value)
				return err
			}
		}
		return nil
	})
	return row, found, err
}

// A Listing is the cursors that have yet to be listed.
type Listing struct {
	prefix, from string
	done         bool
}

// OfGroup lists a group's cursors on the queues that have a prefix and are at least from.
func OfGroup(group string, prefix, from commitlog.QueueName) Listing {
	return Listing{prefix: byGroup + ID{group, prefix}.Key(), from: byGroup + ID{group, from}.Key()}
}

// OnQueues lists all groups' cursors on the queues that have a prefix and are at least from.
func OnQueues(prefix, from commitlog.QueueName) Listing {
	return Listing{prefix: byQueue + string(prefix), from: byQueue + string(from)}
}

// OnQueue lists the cursors on one queue whose groups have a prefix and are at least from.
func OnQueue(queue commitlog.QueueName, prefix, from string) Listing {
	return OnQueues(queue+"\x00"+commitlog.QueueName(prefix), queue+"\x00"+commitlog.QueueName(from))
}

// Done reports whether nothing is left.
func (l Listing) Done() bool { return l.done }

// List returns the first cursors of a listing, deleted ones among them, and the rest of it.
func (v *View) List(l Listing, limit int) (ids []ID, rest Listing, err error) {
	var keys []string
	err = v.stack.Read(func(layers *layers) (err error) {
		keys, l.from, err = view.FirstKeys(layers, l.prefix, l.from, limit)
		return err
	})
	for _, key := range keys {
		ids = append(ids, idOfRow(key))
	}
	l.done = l.from == ""
	return ids, l, err
}

func idOfRow(key string) ID {
	if rest, found := strings.CutPrefix(key, byGroup); found {
		return IDOf(rest)
	}
	i := max(strings.LastIndexByte(key, 0), 0)
	return ID{key[min(i+1, len(key)):], commitlog.QueueName(strings.TrimPrefix(key[:i], byQueue))}
}

func dump(t *view.Table, emit view.Emit) error {
	return view.Join([]*view.Table{t}, byQueue, func(key []byte, values []view.Section) (bool, error) {
		row, err := decodeRow(values[0])
		if err != nil {
			return false, err
		}
		id := idOfRow(string(key))
		topic, queue := id.Queue.Split()
		return emit(slog.String("topic", topic), slog.String("queue", queue), slog.String("group", id.Group),
			slog.Int64("offset", int64(row.Offset)), slog.Int("attempts", row.Attempts),
			slog.Int64("position", int64(row.Position))), nil
	})
}
