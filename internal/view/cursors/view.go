package cursors

import (
	"bytes"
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
//	value: | position | size | attempts, holder | serial | offset + 1 | stored at | since the join | from + 1 |
//
// The numbers are varints. The holder has the lowest holderBits of its number.
const (
	byGroup     = "g"
	byQueue     = "q"
	rowNumbers  = 8
	maxRowBytes = rowNumbers * binary.MaxVarintLen64
	attemptBits = 30
	holderBits  = 2
)

// A Row is a cursor's last record. It counts only while that record is alive: the tombstone that
// has deleted a cursor may be cleaned away before the records that it hid.
type Row struct {
	commitlog.Location
	Serial   commitlog.Offset // of the record, in Queue
	Offset   commitlog.Offset
	Attempts int
	Holder   Holder
	StoredAt commitlog.Stamp
	Joined   Join
}

// State returns the state that the row gives its cursor.
func (r Row) State() State { return State{r.Offset, r.Attempts, r.Holder} }

// RowOf returns the row of a cursor's record.
func RowOf(r *commitlog.Record) Row {
	v := ValueOf(r.Body)
	return Row{r.Location, r.Offset, v.Offset, v.Attempts, v.Holder, r.StoredAt, joinOf(r, v.Offset)}
}

func encodeRow(w *view.Writer, _ string, r *Row) error {
	b := make([]byte, 0, maxRowBytes)
	for _, number := range [rowNumbers]uint64{
		uint64(r.Position), uint64(r.Size), uint64(r.Attempts)<<holderBits | uint64(r.Holder),
		uint64(r.Serial), uint64(r.Offset + 1), uint64(r.StoredAt),
		uint64(r.Position - r.Joined.At), uint64(r.Joined.From + 1),
	} {
		b = binary.AppendUvarint(b, number)
	}
	w.Put(b)
	return w.Err()
}

func decodeRow(value view.Section) (Row, error) {
	b, err := value.Read(0, min(value.Len(), maxRowBytes))
	if err != nil {
		return Row{}, err
	}
	var numbers [rowNumbers]uint64
	for i := range numbers {
		var n int
		numbers[i], n = binary.Uvarint(b)
		if n <= 0 {
			return Row{}, value.Malformed()
		}
		b = b[n:]
	}
	r := Row{
		Location: commitlog.Location{Position: commitlog.Position(numbers[0]), Size: uint32(numbers[1])},
		Attempts: int(numbers[2] >> holderBits & MaxAttempts), Holder: Holder(numbers[2] % (1 << holderBits)),
		Serial: commitlog.Offset(numbers[3]), Offset: commitlog.Offset(numbers[4] - 1), StoredAt: commitlog.Stamp(numbers[5]),
		Joined: Join{commitlog.Position(numbers[0] - numbers[6]), commitlog.Offset(numbers[7] - 1)},
	}
	if r.Serial < 0 || r.Serial == commitlog.EndOffset || r.Offset < None || r.Joined.From < None {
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
	key   []byte // for apply to work in

	vacancies    view.Vacancies
	lastDeletion commitlog.AtomicPosition
}

// New returns an empty view in a directory.
func New(directory *view.Directory) *View {
	hash := directory.Hash()
	v := &View{hash: hash}
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New:   func() *memory { return view.NewKeyed(hash, encodeRow) },
		Apply: view.OneByOne(v.apply),
		Open:  view.OpenTable,
		Merge: func(w *view.Writer, tables []*view.Table, removed *commitlog.RemovedSet) error {
			return view.MergeTables(w, hash, tables, func(_ []byte, values []view.Section) error {
				row, err := decodeRow(values[len(values)-1])
				if err != nil {
					return err
				}
				if !removed.Kept(row.Position) {
					return nil
				}
				return encodeRow(w, "", &row)
			})
		},
		Dump: dump,
	})
	return v
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

func (v *View) apply(m *memory, r *commitlog.Record) {
	if r.Kind != commitlog.KindCursor {
		return
	}
	row := RowOf(r)
	if row.Offset == None {
		v.lastDeletion.Store(r.Position) // first, so that a query that sees the effect sees this
	}
	v.key = append(append(v.key[:0], byGroup...), r.Key...)
	v.set(m, view.Borrow(v.key), row)
	group, queue, _ := bytes.Cut(r.Key, []byte{0})
	v.key = append(append(append(append(v.key[:0], byQueue...), queue...), 0), group...)
	v.set(m, view.Borrow(v.key), row)
}

func (v *View) set(m *memory, key string, row Row) {
	*m.Edit(key) = row
	m.Done()
	if row.Offset != None {
		v.vacancies.Occupy(key)
	}
}

// LastDeletion returns the position of the last deletion of a cursor since the view was opened, or zero.
func (v *View) LastDeletion() commitlog.Position { return v.lastDeletion.Load() }

// Get returns a cursor's row.
func (v *View) Get(id ID) (row Row, found bool, err error) {
	key := byGroup + id.Group + "\x00" + string(id.Queue)
	err = v.stack.Read(func(l *layers) (err error) {
		if row, found = inMemory(l, key); found {
			return nil
		}
		k := v.hash.Key(key)
		for i := range l.Files {
			var value view.Section
			if value, found, err = k.In(l.Files[i:]); err != nil {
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

func inMemory(l *layers, key string) (row Row, found bool) {
	for _, m := range l.Memory {
		if row, found = m.Get(key); found {
			break
		}
	}
	return row, found
}

// CountInLargestFile returns how many cursors the view's largest file has, deleted ones included.
func (v *View) CountInLargestFile() (n int64, err error) {
	const rowsPerCursor = 2
	err = v.stack.Read(func(l *layers) error {
		for _, t := range l.Files {
			n = max(n, t.Rows()/rowsPerCursor)
		}
		return nil
	})
	return n, err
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
