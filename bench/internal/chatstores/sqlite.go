package chatstores

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/sqlite"
)

// sqliteStore is SQLite's own C code, through the driver and not database/sql. It has no compression, and no checksums
// outside its log. A message is one blob, since the driver calls into C several times for each column.
//
// It has a write-ahead log, synchronous=FULL, statements that are prepared once, a pool of connections for queries, and
// one for the writers, who share a groupCommit. A goroutine of its own copies the log into the file, so that the
// checkpoint after a commit finds little to do. The file is mapped if it fits in memory. Otherwise it is read, since a
// fault would read ahead, and a writer first reads the rows that it will change on one of the queries' connections.
type sqliteStore struct {
	feed
	writer     *sqlite.Conn
	writes     groupCommit[*sqlite.Conn]
	readers    chan *sqlite.Conn
	readsFirst bool
	loaded     loadedHeads

	stopCheckpoints func() error
}

const (
	sqliteReaders = 8
	// The log is copied every sqliteCheckpointInterval, and starts over once it has sqliteLogPages.
	sqliteCheckpointInterval = 100 * time.Millisecond
	sqliteLogPages           = 4000
	sqlitePageBytes          = 4096
	// A message's row id is its conversation's id, and then its offset in so many bits.
	sqliteOffsetBits = 32
)

const sqliteSchema = `
	CREATE TABLE conversations (name TEXT PRIMARY KEY, id INTEGER, next INTEGER, latest INTEGER) WITHOUT ROWID;
	CREATE TABLE messages (id INTEGER PRIMARY KEY, value BLOB);
	CREATE TABLE keys (conversation INTEGER, key BLOB, n INTEGER, PRIMARY KEY (conversation, key)) WITHOUT ROWID;
	CREATE TABLE cursors (user TEXT, name TEXT, next INTEGER, PRIMARY KEY (user, name)) WITHOUT ROWID;
	CREATE TABLE last (id INTEGER);
	INSERT INTO last VALUES (0);`

const (
	sqlNewID     sqlite.Statement = `UPDATE last SET id = id + 1 RETURNING id`
	sqlSetLastID sqlite.Statement = `UPDATE last SET id = ?`
	sqlHead      sqlite.Statement = `SELECT id, next, latest FROM conversations WHERE name = ?`
	sqlSetHead   sqlite.Statement = `INSERT INTO conversations VALUES (?1, ?2, ?3, ?4)
		ON CONFLICT DO UPDATE SET next = ?3, latest = ?4`
	// sqlHeadAndKey also gives the offset of a key, or -1.
	sqlHeadAndKey sqlite.Statement = `SELECT c.id, next, latest, coalesce(n, -1) FROM conversations c
		LEFT JOIN keys ON conversation = c.id AND key = ?2 WHERE name = ?1`
	sqlSetKey    sqlite.Statement = `INSERT OR REPLACE INTO keys VALUES (?, ?, ?)`
	sqlDeleteKey sqlite.Statement = `DELETE FROM keys WHERE conversation = ? AND key = ?`
	sqlInsert    sqlite.Statement = `INSERT INTO messages VALUES (?, ?)`
	sqlDelete    sqlite.Statement = `DELETE FROM messages WHERE id = ? RETURNING id, value`
	sqlSetCursor sqlite.Statement = `INSERT INTO cursors VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET next = ?3`
	sqlCursor    sqlite.Statement = `SELECT next FROM cursors WHERE user = ? AND name = ?`

	sqlPage sqlite.Statement = `SELECT m.id, value FROM conversations c
		JOIN messages m ON m.id >= c.id << 32 AND m.id < (c.id << 32) + ?2 WHERE name = ?1 ORDER BY m.id DESC LIMIT ?3`
	sqlInbox sqlite.Statement = `SELECT name, coalesce(c.next, 0) - cursors.next FROM cursors
		LEFT JOIN conversations c USING (name) WHERE user = ?`
	sqlLookup sqlite.Statement = `SELECT m.id, value FROM conversations c
		JOIN keys k ON conversation = c.id JOIN messages m ON m.id = (c.id << 32) + n WHERE name = ? AND k.key = ?`
	sqlFirstFrom  sqlite.Statement = `SELECT id, value FROM messages WHERE id >= ? AND id < ? ORDER BY id LIMIT 1`
	sqlCheckpoint sqlite.Statement = `PRAGMA wal_checkpoint(PASSIVE)`
	sqlLogPages   sqlite.Statement = `PRAGMA wal_checkpoint(NOOP)`
	sqlVacuum     sqlite.Statement = `VACUUM`
)

func openSQLite(c chat.Config) (chat.Store, error) {
	if err := os.MkdirAll(c.Dir, 0o777); err != nil {
		return nil, err
	}
	// A reader's cache is emptied by every commit, so only the writer's is large.
	writerKiB, mapped := 2<<20, 1<<31
	if c.MemoryBytes > 0 && !c.Loading {
		writerKiB, mapped = int(c.MemoryBytes>>10/16), 0
	}
	path := filepath.Join(c.Dir, "sqlite")
	common := fmt.Sprintf(`PRAGMA busy_timeout = 60000; PRAGMA temp_store = MEMORY; PRAGMA mmap_size = %d;`, mapped)
	setup := common + fmt.Sprintf(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
		PRAGMA wal_autocheckpoint = %d; PRAGMA cache_size = -%d;`, sqliteLogPages, writerKiB)
	if c.Loading {
		setup += `PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;` + sqliteSchema
	}
	writer, err := sqlite.Connect(path, setup)
	if err != nil {
		return nil, err
	}
	s := &sqliteStore{
		feed: newFeed(), writer: writer, readers: make(chan *sqlite.Conn, sqliteReaders), readsFirst: mapped == 0,
		loaded: loadedHeads{},
	}
	s.writes.transact = writer.Transact
	s.stopCheckpoints = func() error { return nil }
	if c.Loading {
		s.readers <- writer
		return s, nil
	}
	for range sqliteReaders {
		reader, err := sqlite.Connect(path, common+`PRAGMA cache_size = -512;`)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.readers <- reader
	}
	checkpointer, err := sqlite.Connect(path, common+`PRAGMA synchronous = FULL;`)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.stopCheckpoints = startCheckpoints(checkpointer)
	return s, nil
}

// startCheckpoints takes checkpoints on a connection until stop is called, which closes it.
func startCheckpoints(conn *sqlite.Conn) (stop func() error) {
	stopped := make(chan struct{})
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil {
			select {
			case <-stopped:
				ended <- nil
				return
			case <-time.After(sqliteCheckpointInterval):
				err = conn.Query(sqlCheckpoint, func(sqlite.Row) {})
			}
		}
		ended <- err
	}()
	return func() error {
		close(stopped)
		err := <-ended
		return errors.Join(err, conn.Close())
	}
}

func (s *sqliteStore) read(query func(*sqlite.Conn) error) error {
	conn := <-s.readers
	defer func() { s.readers <- conn }()
	return query(conn)
}

// write commits a change. If the file does not fit in memory, it first reads with prepare.
func (s *sqliteStore) write(prepare, change func(*sqlite.Conn) error) error {
	if s.readsFirst {
		if err := s.read(prepare); err != nil {
			return err
		}
	}
	return s.writes.do(change)
}

func rowID(h head, offset chat.Offset) int64 { return int64(h.id)<<sqliteOffsetBits | int64(offset) }

func offsetOfRow(id int64) chat.Offset { return chat.Offset(id & (1<<sqliteOffsetBits - 1)) }

func headOfRow(r sqlite.Row) head {
	return head{uint32(r.Number(0)), chat.Offset(r.Number(1)), r.Number(2)}
}

func recordOfRow(r sqlite.Row, name string) (_ chat.Record, behind int64) {
	return decodeMessage(name, offsetOfRow(r.Number(0)), r[1].([]byte))
}

func selectHead(c *sqlite.Conn, name string) (h head, _ error) {
	err := c.Query(sqlHead, func(r sqlite.Row) { h = headOfRow(r) }, name)
	return h, err
}

// insertMessage appends a message, unless it is to be deduplicated and its key is there.
func insertMessage(c *sqlite.Conn, m *chat.Message, dedupe bool) (_ chat.Offset, duplicate bool, _ error) {
	var h head
	first := chat.Offset(-1)
	err := c.Query(sqlHeadAndKey, func(r sqlite.Row) {
		h = headOfRow(r)
		first = chat.Offset(r.Number(3))
	}, m.Conversation, m.Key)
	if err != nil {
		return 0, false, err
	}
	if dedupe && first >= 0 {
		return first, true, nil
	}
	if h.id == 0 {
		if err := c.Query(sqlNewID, func(r sqlite.Row) { h.id = uint32(r.Number(0)) }); err != nil {
			return 0, false, err
		}
	}
	offset, behind := h.add(m)
	return offset, false, errors.Join(insertRows(c, h, m, offset, behind), upsertHead(c, m.Conversation, h))
}

func insertRows(c *sqlite.Conn, h head, m *chat.Message, offset chat.Offset, behind int64) error {
	return errors.Join(
		c.Exec(sqlInsert, rowID(h, offset), encodeMessage(m, behind)),
		c.Exec(sqlSetKey, int64(h.id), m.Key, int64(offset)))
}

func upsertHead(c *sqlite.Conn, name string, h head) error {
	return c.Exec(sqlSetHead, name, int64(h.id), int64(h.next), h.latest)
}

func (s *sqliteStore) send(m chat.Message, dedupe bool) (offset chat.Offset, duplicate bool, _ error) {
	prepare := func(c *sqlite.Conn) error {
		return errors.Join(
			c.Query(sqlHeadAndKey, func(sqlite.Row) {}, m.Conversation, m.Key),
			c.Query(sqlPage, func(sqlite.Row) {}, m.Conversation, int64(math.MaxUint32), int64(1)))
	}
	err := s.write(prepare, func(c *sqlite.Conn) (err error) {
		offset, duplicate, err = insertMessage(c, &m, dedupe)
		return err
	})
	if err == nil && !duplicate {
		s.publish(m, offset)
	}
	return offset, duplicate, err
}

func (s *sqliteStore) Send(m chat.Message) (chat.Offset, bool, error) { return s.send(m, true) }

func (s *sqliteStore) Edit(m chat.Message) (chat.Offset, error) {
	offset, _, err := s.send(m, false)
	return offset, err
}

func (s *sqliteStore) Delete(name string, offset chat.Offset) error {
	prepare := func(c *sqlite.Conn) error {
		return c.Query(sqlPage, func(sqlite.Row) {}, name, int64(offset+1), int64(1))
	}
	return s.write(prepare, func(c *sqlite.Conn) error {
		h, err := selectHead(c, name)
		if err != nil {
			return err
		}
		var deleted chat.Record
		if err := c.Query(sqlDelete, func(r sqlite.Row) { deleted, _ = recordOfRow(r, name) }, rowID(h, offset)); err != nil {
			return err
		}
		return c.Exec(sqlDeleteKey, int64(h.id), deleted.Key)
	})
}

func upsertCursor(c *sqlite.Conn, cursor chat.Cursor) error {
	return c.Exec(sqlSetCursor, cursor.User, cursor.Conversation, int64(cursor.Next))
}

func (s *sqliteStore) MarkRead(cursor chat.Cursor) error {
	prepare := func(c *sqlite.Conn) error {
		return c.Query(sqlCursor, func(sqlite.Row) {}, cursor.User, cursor.Conversation)
	}
	return s.write(prepare, func(c *sqlite.Conn) error { return upsertCursor(c, cursor) })
}

func (s *sqliteStore) Load(messages []chat.Message, cursors []chat.Cursor) error {
	return s.writer.Transact(func(c *sqlite.Conn) error {
		insert := func(h head, m *chat.Message, offset chat.Offset, behind int64) error {
			return insertRows(c, h, m, offset, behind)
		}
		saveHead := func(name string, h head) error { return upsertHead(c, name, h) }
		if err := s.loaded.load(messages, insert, saveHead); err != nil {
			return err
		}
		for _, cursor := range cursors {
			if err := upsertCursor(c, cursor); err != nil {
				return err
			}
		}
		return c.Exec(sqlSetLastID, int64(len(s.loaded)))
	})
}

func (s *sqliteStore) Page(name string, before chat.Offset, page *chat.Page) ([]chat.Record, error) {
	first := len(page.Records)
	err := s.read(func(c *sqlite.Conn) error {
		return c.Query(sqlPage, func(r sqlite.Row) {
			first--
			page.Records[first], _ = recordOfRow(r, name)
		}, name, int64(min(before, math.MaxUint32)), int64(len(page.Records)))
	})
	return page.Records[first:], err
}

func (s *sqliteStore) Inbox(user string, visit func(string, int64)) error {
	return s.read(func(c *sqlite.Conn) error {
		return c.Query(sqlInbox, func(r sqlite.Row) { visit(r[0].(string), r.Number(1)) }, user)
	})
}

func (s *sqliteStore) Lookup(name string, key []byte) (record chat.Record, found bool, _ error) {
	err := s.read(func(c *sqlite.Conn) error {
		return c.Query(sqlLookup, func(r sqlite.Row) {
			record, _ = recordOfRow(r, name)
			found = true
		}, name, key)
	})
	return record, found, err
}

func (s *sqliteStore) Seek(name string, unixNanos int64) (answer chat.Offset, answered bool, _ error) {
	seek := func(c *sqlite.Conn) error {
		h, err := selectHead(c, name)
		if err != nil {
			return err
		}
		firstFrom := func(from chat.Offset) (offset chat.Offset, latest int64, found bool, _ error) {
			err := c.Query(sqlFirstFrom, func(r sqlite.Row) {
				record, behind := recordOfRow(r, name)
				offset = record.Offset
				latest = record.UnixNanos + behind
				found = true
			}, rowID(h, from), rowID(h, h.next))
			return offset, latest, found, err
		}
		answer, answered, err = bisect(h.next, unixNanos, firstFrom)
		return err
	}
	err := s.read(func(c *sqlite.Conn) error { return c.Transact(seek) })
	return answer, answered, err
}

// Owed returns the bytes of the log that no checkpoint has copied.
func (s *sqliteStore) Owed() (bytes int64, _ error) {
	err := s.read(func(c *sqlite.Conn) error {
		return c.Query(sqlLogPages, func(r sqlite.Row) { bytes = (r.Number(1) - r.Number(2)) * sqlitePageBytes })
	})
	return bytes, err
}

// Settle has nothing to wait for, since a load keeps no log.
func (*sqliteStore) Settle(time.Duration) error { return nil }

func (s *sqliteStore) Compact() error { return s.writer.Exec(sqlVacuum) }

// FreeBytes returns zero, since a load frees no page.
func (*sqliteStore) FreeBytes() (int64, error) { return 0, nil }

func (s *sqliteStore) Close() error {
	err := s.stopCheckpoints()
	close(s.readers)
	for reader := range s.readers {
		if reader != s.writer { // A load has only one connection.
			err = errors.Join(err, reader.Close())
		}
	}
	return errors.Join(err, s.writer.Close())
}
