package chatstores

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/braidlog/braid/bench/internal/chat"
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
	writer     *sqliteConn
	writes     groupCommit[*sqliteConn]
	readers    chan *sqliteConn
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
	sqlBegin    statement = `BEGIN`
	sqlCommit   statement = `COMMIT`
	sqlRollback statement = `ROLLBACK`

	sqlNewID     statement = `UPDATE last SET id = id + 1 RETURNING id`
	sqlSetLastID statement = `UPDATE last SET id = ?`
	sqlHead      statement = `SELECT id, next, latest FROM conversations WHERE name = ?`
	sqlSetHead   statement = `INSERT INTO conversations VALUES (?1, ?2, ?3, ?4)
		ON CONFLICT DO UPDATE SET next = ?3, latest = ?4`
	// sqlHeadAndKey also gives the offset of a key, or -1.
	sqlHeadAndKey statement = `SELECT c.id, next, latest, coalesce(n, -1) FROM conversations c
		LEFT JOIN keys ON conversation = c.id AND key = ?2 WHERE name = ?1`
	sqlSetKey    statement = `INSERT OR REPLACE INTO keys VALUES (?, ?, ?)`
	sqlDeleteKey statement = `DELETE FROM keys WHERE conversation = ? AND key = ?`
	sqlInsert    statement = `INSERT INTO messages VALUES (?, ?)`
	sqlDelete    statement = `DELETE FROM messages WHERE id = ? RETURNING id, value`
	sqlSetCursor statement = `INSERT INTO cursors VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET next = ?3`
	sqlCursor    statement = `SELECT next FROM cursors WHERE user = ? AND name = ?`

	sqlPage statement = `SELECT m.id, value FROM conversations c
		JOIN messages m ON m.id >= c.id << 32 AND m.id < (c.id << 32) + ?2 WHERE name = ?1 ORDER BY m.id DESC LIMIT ?3`
	sqlInbox statement = `SELECT name, coalesce(c.next, 0) - cursors.next FROM cursors
		LEFT JOIN conversations c USING (name) WHERE user = ?`
	sqlLookup statement = `SELECT m.id, value FROM conversations c
		JOIN keys k ON conversation = c.id JOIN messages m ON m.id = (c.id << 32) + n WHERE name = ? AND k.key = ?`
	sqlFirstFrom  statement = `SELECT id, value FROM messages WHERE id >= ? AND id < ? ORDER BY id LIMIT 1`
	sqlCheckpoint statement = `PRAGMA wal_checkpoint(PASSIVE)`
	sqlLogPages   statement = `PRAGMA wal_checkpoint(NOOP)`
	sqlVacuum     statement = `VACUUM`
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
	writer, err := connect(path, setup)
	if err != nil {
		return nil, err
	}
	s := &sqliteStore{
		feed: newFeed(), writer: writer, readers: make(chan *sqliteConn, sqliteReaders), readsFirst: mapped == 0,
		loaded: loadedHeads{},
	}
	s.writes.transact = writer.transact
	s.stopCheckpoints = func() error { return nil }
	if c.Loading {
		s.readers <- writer
		return s, nil
	}
	for range sqliteReaders {
		reader, err := connect(path, common+`PRAGMA cache_size = -512;`)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.readers <- reader
	}
	checkpointer, err := connect(path, common+`PRAGMA synchronous = FULL;`)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.stopCheckpoints = startCheckpoints(checkpointer)
	return s, nil
}

// startCheckpoints takes checkpoints on a connection until stop is called, which closes it.
func startCheckpoints(conn *sqliteConn) (stop func() error) {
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
				err = conn.query(sqlCheckpoint, func(row) {})
			}
		}
		ended <- err
	}()
	return func() error {
		close(stopped)
		err := <-ended
		return errors.Join(err, conn.close())
	}
}

func (s *sqliteStore) read(query func(*sqliteConn) error) error {
	conn := <-s.readers
	defer func() { s.readers <- conn }()
	return query(conn)
}

// write commits a change. If the file does not fit in memory, it first reads with prepare.
func (s *sqliteStore) write(prepare, change func(*sqliteConn) error) error {
	if s.readsFirst {
		if err := s.read(prepare); err != nil {
			return err
		}
	}
	return s.writes.do(change)
}

func rowID(h head, offset chat.Offset) int64 { return int64(h.id)<<sqliteOffsetBits | int64(offset) }

func offsetOfRow(id int64) chat.Offset { return chat.Offset(id & (1<<sqliteOffsetBits - 1)) }

func (r row) head() head { return head{uint32(r.number(0)), chat.Offset(r.number(1)), r.number(2)} }

func (r row) record(name string) (_ chat.Record, behind int64) {
	return decodeMessage(name, offsetOfRow(r.number(0)), r[1].([]byte))
}

func (c *sqliteConn) head(name string) (h head, _ error) {
	err := c.query(sqlHead, func(r row) { h = r.head() }, name)
	return h, err
}

// appendMessage appends a message, unless it is to be deduplicated and its key is there.
func (c *sqliteConn) appendMessage(m *chat.Message, dedupe bool) (_ chat.Offset, duplicate bool, _ error) {
	var h head
	first := chat.Offset(-1)
	err := c.query(sqlHeadAndKey, func(r row) {
		h = r.head()
		first = chat.Offset(r.number(3))
	}, m.Conversation, m.Key)
	if err != nil {
		return 0, false, err
	}
	if dedupe && first >= 0 {
		return first, true, nil
	}
	if h.id == 0 {
		if err := c.query(sqlNewID, func(r row) { h.id = uint32(r.number(0)) }); err != nil {
			return 0, false, err
		}
	}
	offset, behind := h.add(m)
	return offset, false, errors.Join(c.insert(h, m, offset, behind), c.saveHead(m.Conversation, h))
}

func (c *sqliteConn) insert(h head, m *chat.Message, offset chat.Offset, behind int64) error {
	return errors.Join(
		c.exec(sqlInsert, rowID(h, offset), encodeMessage(m, behind)),
		c.exec(sqlSetKey, int64(h.id), m.Key, int64(offset)))
}

func (c *sqliteConn) saveHead(name string, h head) error {
	return c.exec(sqlSetHead, name, int64(h.id), int64(h.next), h.latest)
}

func (s *sqliteStore) send(m chat.Message, dedupe bool) (offset chat.Offset, duplicate bool, _ error) {
	prepare := func(c *sqliteConn) error {
		return errors.Join(
			c.query(sqlHeadAndKey, func(row) {}, m.Conversation, m.Key),
			c.query(sqlPage, func(row) {}, m.Conversation, int64(math.MaxUint32), int64(1)))
	}
	err := s.write(prepare, func(c *sqliteConn) (err error) {
		offset, duplicate, err = c.appendMessage(&m, dedupe)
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
	prepare := func(c *sqliteConn) error { return c.query(sqlPage, func(row) {}, name, int64(offset+1), int64(1)) }
	return s.write(prepare, func(c *sqliteConn) error {
		h, err := c.head(name)
		if err != nil {
			return err
		}
		var deleted chat.Record
		if err := c.query(sqlDelete, func(r row) { deleted, _ = r.record(name) }, rowID(h, offset)); err != nil {
			return err
		}
		return c.exec(sqlDeleteKey, int64(h.id), deleted.Key)
	})
}

func (c *sqliteConn) setCursor(cursor chat.Cursor) error {
	return c.exec(sqlSetCursor, cursor.User, cursor.Conversation, int64(cursor.Next))
}

func (s *sqliteStore) MarkRead(cursor chat.Cursor) error {
	prepare := func(c *sqliteConn) error { return c.query(sqlCursor, func(row) {}, cursor.User, cursor.Conversation) }
	return s.write(prepare, func(c *sqliteConn) error { return c.setCursor(cursor) })
}

func (s *sqliteStore) Load(messages []chat.Message, cursors []chat.Cursor) error {
	return s.writer.transact(func(c *sqliteConn) error {
		if err := s.loaded.load(messages, c.insert, c.saveHead); err != nil {
			return err
		}
		for _, cursor := range cursors {
			if err := c.setCursor(cursor); err != nil {
				return err
			}
		}
		return c.exec(sqlSetLastID, int64(len(s.loaded)))
	})
}

func (s *sqliteStore) Page(name string, before chat.Offset, page *chat.Page) ([]chat.Record, error) {
	first := len(page.Records)
	err := s.read(func(c *sqliteConn) error {
		return c.query(sqlPage, func(r row) {
			first--
			page.Records[first], _ = r.record(name)
		}, name, int64(min(before, math.MaxUint32)), int64(len(page.Records)))
	})
	return page.Records[first:], err
}

func (s *sqliteStore) Inbox(user string, visit func(string, int64)) error {
	return s.read(func(c *sqliteConn) error {
		return c.query(sqlInbox, func(r row) { visit(r[0].(string), r.number(1)) }, user)
	})
}

func (s *sqliteStore) Lookup(name string, key []byte) (record chat.Record, found bool, _ error) {
	err := s.read(func(c *sqliteConn) error {
		return c.query(sqlLookup, func(r row) {
			record, _ = r.record(name)
			found = true
		}, name, key)
	})
	return record, found, err
}

func (s *sqliteStore) Seek(name string, unixNanos int64) (answer chat.Offset, answered bool, _ error) {
	seek := func(c *sqliteConn) error {
		h, err := c.head(name)
		if err != nil {
			return err
		}
		firstFrom := func(from chat.Offset) (offset chat.Offset, latest int64, found bool, _ error) {
			err := c.query(sqlFirstFrom, func(r row) {
				record, behind := r.record(name)
				offset = record.Offset
				latest = record.UnixNanos + behind
				found = true
			}, rowID(h, from), rowID(h, h.next))
			return offset, latest, found, err
		}
		answer, answered, err = bisect(h.next, unixNanos, firstFrom)
		return err
	}
	err := s.read(func(c *sqliteConn) error { return c.transact(seek) })
	return answer, answered, err
}

// Owed returns the bytes of the log that no checkpoint has copied.
func (s *sqliteStore) Owed() (bytes int64, _ error) {
	err := s.read(func(c *sqliteConn) error {
		return c.query(sqlLogPages, func(r row) { bytes = (r.number(1) - r.number(2)) * sqlitePageBytes })
	})
	return bytes, err
}

// Settle has nothing to wait for, since a load keeps no log.
func (*sqliteStore) Settle(time.Duration) error { return nil }

func (s *sqliteStore) Compact() error { return s.writer.exec(sqlVacuum) }

// FreeBytes returns zero, since a load frees no page.
func (*sqliteStore) FreeBytes() (int64, error) { return 0, nil }

func (s *sqliteStore) Close() error {
	err := s.stopCheckpoints()
	close(s.readers)
	for reader := range s.readers {
		if reader != s.writer { // A load has only one connection.
			err = errors.Join(err, reader.close())
		}
	}
	return errors.Join(err, s.writer.close())
}
