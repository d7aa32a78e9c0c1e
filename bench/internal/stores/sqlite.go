package stores

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mattn/go-sqlite3"

	"github.com/braidlog/braid/bench/internal/harness"
)

// sqliteStore is a message store on SQLite's own C code, through the driver and not database/sql.
// One table is clustered by queue and offset, and has an index by key and one by time.
//
// Settings: WAL, an exclusive lock, no mutexes, 1 GiB of cache, the largest mapping, and statements
// prepared once. The table is WITHOUT ROWID, except for large bodies, which SQLite advises against
// keeping in one. Concurrent writers share a groupCommit. A loaded store is vacuumed.
//
// A durable append has synchronous=FULL, and promises what Braid's does. An async one has NORMAL,
// which survives kill -9 as Braid's does, but no timer bounds what a power cut loses. SQLite has no
// checksums outside its log. The driver copies every value, so lent reads are owned ones.
type sqliteStore struct {
	groupCommit
	sequencer
	conn        driver.Conn
	statements  [len(sqliteStatements)]driver.Stmt
	synchronous string // of synchronous
	args        []driver.NamedValue
	row         [4]driver.Value
}

// A row's id is its queue, and then its offset in so many bits.
const sqliteOffsetBits = 32

const sqliteSchema = `
	CREATE TABLE IF NOT EXISTS messages (
		id INTEGER PRIMARY KEY, sequence INTEGER, latest INTEGER, time INTEGER, key BLOB, body BLOB) %s;
	CREATE INDEX IF NOT EXISTS by_key ON messages (key, sequence);
	CREATE INDEX IF NOT EXISTS by_time ON messages (id >> 32, time) WHERE latest;`

const (
	sqlBegin = iota
	sqlCommit
	sqlInsert
	sqlRead
	sqlNewest
	sqlLookup
	sqlSeek
	sqlLogPages
)

var sqliteStatements = [...]string{
	sqlBegin:  `BEGIN`,
	sqlCommit: `COMMIT`,
	sqlInsert: `INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)`,
	sqlRead:   `SELECT id, time, key, body FROM messages WHERE id >= ? AND id < ? ORDER BY id`,
	sqlNewest: `SELECT id, time, key, body FROM messages WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT ?`,
	sqlLookup: `SELECT id, time, key, body FROM messages INDEXED BY by_key WHERE key = ? ORDER BY sequence DESC LIMIT 1`,
	sqlSeek:   `SELECT id FROM messages INDEXED BY by_time WHERE latest AND id >> 32 = ? AND time >= ? ORDER BY time LIMIT 1`,

	sqlLogPages: `PRAGMA wal_checkpoint(NOOP)`,
}

func openSQLite(c harness.StoreConfig) (harness.Store, error) {
	if err := os.MkdirAll(c.Dir, 0o777); err != nil {
		return nil, err
	}
	conn, err := new(sqlite3.SQLiteDriver).Open(filepath.Join(c.Dir, "sqlite") + "?_mutex=no&_locking_mode=EXCLUSIVE")
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	s := &sqliteStore{sequencer: newSequencer(c), conn: conn, synchronous: "NORMAL"}
	s.groupCommit = groupCommit{commit: s.AppendBatch, concurrent: c.Concurrent}
	// Checkpoints are an async store's only syncs, so it has fewer. A durable one gains more from a
	// short log, which it soon overwrites in place.
	checkpointPages, layout := 10_000, "WITHOUT ROWID"
	if c.Durability == harness.Durable {
		s.synchronous, checkpointPages = "FULL", 1000
	}
	if c.Shape.LargeBody > 0 {
		layout = ""
	}
	err = s.script(fmt.Sprintf(`PRAGMA journal_mode = WAL; PRAGMA synchronous = %s; PRAGMA wal_autocheckpoint = %d;
		PRAGMA cache_size = -1048576; PRAGMA mmap_size = 2147418112; PRAGMA temp_store = MEMORY;`+sqliteSchema,
		s.synchronous, checkpointPages, layout))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set up: %w", err), s.Close())
	}
	for i := range s.statements {
		s.statements[i], err = conn.Prepare(sqliteStatements[i])
		if err != nil {
			return nil, errors.Join(fmt.Errorf("prepare a statement: %w", err), s.Close())
		}
	}
	return s, nil
}

func (s *sqliteStore) script(text string) error {
	_, err := s.conn.(driver.ExecerContext).ExecContext(context.Background(), text, nil)
	return err
}

func (s *sqliteStore) bind(values []driver.Value) []driver.NamedValue {
	s.args = s.args[:0]
	for i, v := range values {
		s.args = append(s.args, driver.NamedValue{Ordinal: i + 1, Value: v})
	}
	return s.args
}

func (s *sqliteStore) exec(statement int, values ...driver.Value) error {
	_, err := s.statements[statement].(driver.StmtExecContext).ExecContext(context.Background(), s.bind(values))
	return err
}

// query calls visit with each row of the answer in s.row.
func (s *sqliteStore) query(statement, columns int, visit func(), values ...driver.Value) error {
	rows, err := s.statements[statement].(driver.StmtQueryContext).QueryContext(context.Background(), s.bind(values))
	if err != nil {
		return err
	}
	for {
		err := rows.Next(s.row[:columns])
		if errors.Is(err, io.EOF) {
			return rows.Close()
		}
		if err != nil {
			return errors.Join(err, rows.Close())
		}
		visit()
	}
}

func sqliteID(queue int, offset int64) int64 { return int64(queue)<<sqliteOffsetBits | offset }

func (s *sqliteStore) rowOffset() int64 { return s.row[0].(int64) & (1<<sqliteOffsetBits - 1) }

func (s *sqliteStore) rowRecord() harness.Record {
	return harness.Record{
		Offset: s.rowOffset(), UnixNanos: s.row[1].(int64), Key: s.row[2].([]byte), Body: s.row[3].([]byte),
	}
}

func (s *sqliteStore) insert(m harness.Message) (int64, error) {
	offset, latest := s.next(m)
	return offset, s.exec(sqlInsert, sqliteID(m.Queue, offset), int64(s.sequence), latest, m.UnixNanos, m.Key, m.Body)
}

func (s *sqliteStore) AppendBatch(batch []harness.Message, offsets []int64) (err error) {
	if len(batch) == 1 { // a statement is a transaction
		offsets[0], err = s.insert(batch[0])
		return err
	}
	if err := s.exec(sqlBegin); err != nil {
		return err
	}
	for i := range batch {
		if offsets[i], err = s.insert(batch[i]); err != nil {
			return errors.Join(err, s.script(`ROLLBACK`))
		}
	}
	return s.exec(sqlCommit)
}

// Sync makes one small durable commit, which syncs the log and spares SQLite a checkpoint.
func (s *sqliteStore) Sync() error {
	return s.script(`PRAGMA synchronous = FULL; PRAGMA user_version = 1; PRAGMA synchronous = ` + s.synchronous)
}

func (s *sqliteStore) Compact() error { return s.script(`VACUUM; PRAGMA wal_checkpoint(TRUNCATE)`) }

// Owed returns the pages of the log that no checkpoint has copied.
func (s *sqliteStore) Owed() (owed int64, _ error) {
	const pageBytes = 4096
	err := s.query(sqlLogPages, 3, func() { owed = (s.row[1].(int64) - s.row[2].(int64)) * pageBytes })
	return owed, err
}

func (s *sqliteStore) Read(queue int, visit func(harness.Record)) error {
	return s.query(sqlRead, len(s.row), func() { visit(s.rowRecord()) }, sqliteID(queue, 0), sqliteID(queue+1, 0))
}

func (s *sqliteStore) Scan(queue int, visit func(harness.Record)) error { return s.Read(queue, visit) }

func (s *sqliteStore) Newest(queue int, page []harness.Record) ([]harness.Record, error) {
	first := len(page)
	err := s.query(sqlNewest, len(s.row), func() {
		first--
		page[first] = s.rowRecord()
	}, sqliteID(queue, 0), sqliteID(queue+1, 0), int64(len(page)))
	return page[first:], err
}

func (s *sqliteStore) Lookup(key []byte) (r harness.Record, found bool, err error) {
	err = s.query(sqlLookup, len(s.row), func() { r, found = s.rowRecord(), true }, key)
	return r, found, err
}

func (s *sqliteStore) Seek(queue int, unixNanos int64) (offset int64, found bool, err error) {
	err = s.query(sqlSeek, 1, func() { offset, found = s.rowOffset(), true }, int64(queue), unixNanos)
	return offset, found, err
}

func (s *sqliteStore) Close() (err error) {
	for _, statement := range s.statements {
		if statement != nil {
			err = errors.Join(err, statement.Close())
		}
	}
	return errors.Join(err, s.conn.Close())
}
