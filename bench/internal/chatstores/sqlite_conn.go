package chatstores

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"github.com/mattn/go-sqlite3"
)

// A statement is the text of an SQL statement.
type statement string

// A row is one row of an answer. It is valid until the next, but its values are the caller's.
type row []driver.Value

func (r row) number(column int) int64 { return r[column].(int64) }

// An sqliteConn is a connection for one goroutine at a time. It prepares each statement once.
type sqliteConn struct {
	conn     *sqlite3.SQLiteConn
	prepared map[statement]*sqlite3.SQLiteStmt
	args     []driver.NamedValue
	row      [4]driver.Value
}

// connect opens a connection, and runs a script on it.
func connect(path, setup string) (*sqliteConn, error) {
	conn, err := new(sqlite3.SQLiteDriver).Open(path + "?_mutex=no")
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	c := &sqliteConn{conn: conn.(*sqlite3.SQLiteConn), prepared: map[statement]*sqlite3.SQLiteStmt{}}
	if _, err := c.conn.ExecContext(context.Background(), setup, nil); err != nil {
		return nil, errors.Join(fmt.Errorf("set up: %w", err), c.close())
	}
	return c, nil
}

// bind returns a prepared statement, and puts its values into c.args.
func (c *sqliteConn) bind(text statement, values []driver.Value) (*sqlite3.SQLiteStmt, error) {
	c.args = c.args[:0]
	for i, v := range values {
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: v})
	}
	if stmt := c.prepared[text]; stmt != nil {
		return stmt, nil
	}
	stmt, err := c.conn.Prepare(string(text))
	if err != nil {
		return nil, fmt.Errorf("prepare %q: %w", text, err)
	}
	c.prepared[text] = stmt.(*sqlite3.SQLiteStmt)
	return c.prepared[text], nil
}

func (c *sqliteConn) exec(text statement, values ...driver.Value) error {
	stmt, err := c.bind(text, values)
	if err != nil {
		return err
	}
	_, err = stmt.ExecContext(context.Background(), c.args)
	return err
}

// query visits each row of a statement's answer.
func (c *sqliteConn) query(text statement, visit func(row), values ...driver.Value) error {
	stmt, err := c.bind(text, values)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(context.Background(), c.args)
	if err != nil {
		return err
	}
	r := c.row[:len(rows.Columns())]
	for {
		err := rows.Next(r)
		if errors.Is(err, io.EOF) {
			return rows.Close()
		}
		if err != nil {
			return errors.Join(err, rows.Close())
		}
		visit(r)
	}
}

// transact calls fn in a transaction, and commits that unless fn fails.
func (c *sqliteConn) transact(fn func(*sqliteConn) error) error {
	if err := c.exec(sqlBegin); err != nil {
		return err
	}
	if err := fn(c); err != nil {
		return errors.Join(err, c.exec(sqlRollback))
	}
	return c.exec(sqlCommit)
}

func (c *sqliteConn) close() (err error) {
	for _, stmt := range c.prepared {
		err = errors.Join(err, stmt.Close())
	}
	return errors.Join(err, c.conn.Close())
}
