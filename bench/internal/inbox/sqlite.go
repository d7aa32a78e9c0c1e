package inbox

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/sqlite"
)

// Every write has a sequence number, which is also the token. Like Braid, the schema copies nothing for each member of
// a conversation. Within that rule it keeps up all that makes the three calls cheap:
//
//   - Users and conversations are integers. A conversation's narrow row has the numbers of its last change and last
//     message, so a call goes into the changes only of those that it reports.
//   - A change's row id is its conversation and then its number, so a conversation's new changes lie side by side. It is
//     one blob, since the driver calls into C for each column.
//   - An unread count is a difference of offsets, less the deletions between them.
//   - A covering index has each user's cursors by when they last moved. The other statements go by the primary key, so
//     that they search the conversations in order.
const sqliteSchema = `
	CREATE TABLE conversations (id INTEGER PRIMARY KEY, changed INTEGER, last INTEGER, next INTEGER);
	CREATE TABLE changes (id INTEGER PRIMARY KEY, value BLOB);
	CREATE TABLE deletions (id INTEGER PRIMARY KEY);
	CREATE TABLE members (
		user INTEGER, conversation INTEGER, cursor INTEGER, moved INTEGER, PRIMARY KEY (user, conversation)
	) WITHOUT ROWID;
	CREATE INDEX moves ON members (user, moved, cursor);
	CREATE TABLE clock (now INTEGER);`

const (
	byPrimaryKey = `INDEXED BY sqlite_autoindex_members_1`

	sqlList sqlite.Statement = `SELECT value, next - cursor -
			(SELECT count(*) FROM deletions d WHERE d.id >= (c << 32) + cursor AND d.id < (c << 32) + next)
		FROM (
			SELECT conversation AS c, cursor, last, next FROM members ` + byPrimaryKey + `
			CROSS JOIN conversations ON id = conversation WHERE user = ?1 ORDER BY last DESC LIMIT ?2
		) CROSS JOIN changes ON changes.id = (c << 32) + last`
	// sqlChanges leaves the order to Go, whose sort is faster than ORDER BY. Its last row has the next token.
	sqlChanges sqlite.Statement = `SELECT value FROM members ` + byPrimaryKey + `
			CROSS JOIN conversations c ON c.id = conversation AND changed > ?2
			CROSS JOIN changes e ON e.id > (c.id << 32) + ?2 AND e.id <= (c.id << 32) + changed
			WHERE user = ?1
		UNION ALL SELECT now FROM clock`
	sqlMoves sqlite.Statement = `SELECT conversation, cursor, moved FROM members
		WHERE user = ?1 AND moved > ?2 AND moved <= ?3`

	sqlAddChange   sqlite.Statement = `INSERT INTO changes VALUES (?, ?)`
	sqlDropChange  sqlite.Statement = `DELETE FROM changes WHERE id = ?`
	sqlAddDeletion sqlite.Statement = `INSERT INTO deletions VALUES (?)`
	sqlSetCursor   sqlite.Statement = `INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?)`
	sqlAddHead     sqlite.Statement = `INSERT INTO conversations VALUES (?, ?, ?, ?)`
	sqlSetClock    sqlite.Statement = `INSERT INTO clock VALUES (?)`
)

// sqliteStore has a write-ahead log, a mapped file and statements that are prepared once.
type sqliteStore struct {
	*sqlite.Conn
	names map[int64]string // of the conversations in which a cursor has moved
	found []item
	order []numbered
}

// A numbered is the index of an item, with its sequence number.
type numbered struct {
	sequence int64
	index    int
}

func openSQLite(dir string) (store, error) {
	const setup = `PRAGMA journal_mode = WAL; PRAGMA mmap_size = 2147483648; PRAGMA cache_size = -262144;
		PRAGMA temp_store = MEMORY;`
	conn, err := sqlite.Connect(filepath.Join(dir, "sqlite"), setup)
	return &sqliteStore{Conn: conn, names: map[int64]string{}}, err
}

func (s *sqliteStore) list(into []item) ([]item, error) {
	err := s.Query(sqlList, func(r sqlite.Row) {
		into = append(into, item{unread: r.Number(1)})
		into[len(into)-1].decode(r[0].([]byte))
	}, int64(reader), int64(pageLength))
	return into, err
}

func (s *sqliteStore) sync(into []item, after string, _ int) ([]item, string, error) {
	since, err := strconv.ParseInt(after, 10, 64)
	if err != nil {
		return nil, "", err
	}
	s.found = s.found[:0]
	s.order = s.order[:0]
	var now int64
	err = s.Query(sqlChanges, func(r sqlite.Row) {
		value, isChange := r[0].([]byte)
		if !isChange {
			now = r.Number(0)
			return
		}
		i := len(s.found)
		s.found = append(s.found, item{})
		s.order = append(s.order, numbered{s.found[i].decode(value), i})
	}, int64(reader), since)
	if err != nil {
		return nil, "", err
	}
	err = s.Query(sqlMoves, func(r sqlite.Row) {
		s.order = append(s.order, numbered{r.Number(2), len(s.found)})
		move := item{kind: braid.ChangeCursor, conversation: s.nameOf(r.Number(0)), offset: r.Number(1)}
		s.found = append(s.found, move)
	}, int64(reader), since, now)
	slices.SortFunc(s.order, func(a, b numbered) int { return cmp.Compare(a.sequence, b.sequence) })
	for _, n := range s.order {
		into = append(into, s.found[n.index])
	}
	return into, strconv.FormatInt(now, 10), err
}

// Multiplying by idFactor spreads the reader's conversations among the others' ids, as their names are among the
// others' names. Multiplying by idInverse undoes it.
const idFactor, idInverse, idMask = 0x9e3779b1, 0x0e8b2f51, 1<<27 - 1

func conversationID(number int) int64 { return int64(number) * idFactor & idMask }

func (s *sqliteStore) nameOf(id int64) string {
	if s.names[id] == "" {
		s.names[id] = conversationName(int(id * idInverse & idMask))
	}
	return s.names[id]
}

// encode returns the blob of a message or a deletion: three numbers, three fields after their lengths, and the body.
func (it *item) encode(b []byte, sequence int64) []byte {
	b = binary.LittleEndian.AppendUint32(b, uint32(sequence))
	b = binary.LittleEndian.AppendUint32(b, uint32(it.offset))
	b = binary.LittleEndian.AppendUint64(b, uint64(it.unixNanos))
	for _, field := range []string{it.conversation, it.sender, string(it.key)} {
		b = append(append(b, byte(len(field))), field...)
	}
	return append(b, it.body...)
}

// decode fills an item from a blob, whose bytes it keeps. Only a message has a key.
func (it *item) decode(b []byte) (sequence int64) {
	sequence = int64(binary.LittleEndian.Uint32(b))
	it.offset = int64(binary.LittleEndian.Uint32(b[4:]))
	it.unixNanos = int64(binary.LittleEndian.Uint64(b[8:]))
	b = b[16:]
	var fields [3][]byte
	for i := range fields {
		fields[i], b = b[1:1+b[0]], b[1+b[0]:]
	}
	it.conversation = unsafe.String(unsafe.SliceData(fields[0]), len(fields[0]))
	it.sender = unsafe.String(unsafe.SliceData(fields[1]), len(fields[1]))
	it.key = fields[2]
	it.body = b
	it.kind = braid.ChangeMessage
	if len(it.key) == 0 {
		it.kind = braid.ChangeDeleted
	}
	return sequence
}

// An sqliteLoader writes events in one transaction, and the conversations' rows at its end.
type sqliteLoader struct {
	*history
	conn  *sqlite.Conn
	now   int64
	heads []head // by conversation
	blob  []byte
}

// A head is a conversation's row, and the number of its last message but one.
type head struct{ changed, last, next, beforeLast int64 }

// loadSQLite ends with VACUUM, which packs every table and lays it out in order.
func loadSQLite(dir string, h *history, _ time.Duration) (t tokens, _ error) {
	const setup = `PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -2097152;`
	conn, err := sqlite.Connect(filepath.Join(dir, "sqlite"), setup+sqliteSchema)
	if err != nil {
		return t, err
	}
	l := sqliteLoader{history: h, conn: conn, heads: make([]head, h.own.conversations+h.others.conversations)}
	err = conn.Transact(func(*sqlite.Conn) (err error) {
		if t, err = h.replay(&l); err != nil {
			return err
		}
		return l.finish()
	})
	return t, errors.Join(err, conn.Exec(`ANALYZE`), conn.Exec(`VACUUM`), conn.Close())
}

func (l *sqliteLoader) apply(e event) error {
	l.now++
	id := conversationID(e.conversation)
	if e.kind == braid.ChangeJoined || e.kind == braid.ChangeCursor {
		return l.conn.Exec(sqlSetCursor, int64(e.user), id, e.offset, l.now)
	}
	h, firstID := &l.heads[e.conversation], id<<32
	h.changed = l.now
	if e.kind == braid.ChangeMessage {
		h.beforeLast = h.last
		h.last = l.now
		h.next++
	} else {
		err := errors.Join(l.conn.Exec(sqlDropChange, firstID+h.beforeLast), l.conn.Exec(sqlAddDeletion, firstID+e.offset))
		if err != nil {
			return err
		}
	}
	it := l.itemOf(e)
	l.blob = it.encode(l.blob[:0], l.now)
	return l.conn.Exec(sqlAddChange, firstID+l.now, l.blob)
}

func (l *sqliteLoader) finish() error {
	for conversation, h := range l.heads {
		if err := l.conn.Exec(sqlAddHead, conversationID(conversation), h.changed, h.last, h.next); err != nil {
			return fmt.Errorf("add a conversation: %w", err)
		}
	}
	return l.conn.Exec(sqlSetClock, l.now)
}

func (l *sqliteLoader) token() (string, error) { return strconv.FormatInt(l.now, 10), nil }
