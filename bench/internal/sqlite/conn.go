// Package sqlite calls SQLite's own C code through the driver, without the cost of database/sql.
package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"github.com/mattn/go-sqlite3"
)

// A Statement is the text of an SQL statement.
type Statement string

// A Row is one row of an answer. It is valid until the next, but its values are the caller's.
type Row []driver.Value

// Number returns the value of a column of integers.
func (r Row) Number(column int) int64 { return r[column].(int64) }

// A Conn is a connection for one goroutine at a time. It prepares each statement once.
type Conn struct {
	conn     *sqlite3.SQLiteConn
	prepared map[Statement]*sqlite3.SQLiteStmt
	args     []driver.NamedValue
	row      [4]driver.Value
}

// Connect opens a connection, and runs a script on it.
func Connect(path, setup string) (*Conn, error) {
	conn, err := new(sqlite3.SQLiteDriver).Open(path + "?_mutex=no")
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	c := &Conn{conn: conn.(*sqlite3.SQLiteConn), prepared: map[Statement]*sqlite3.SQLiteStmt{}}
	if _, err := c.conn.ExecContext(context.Background(), setup, nil); err != nil {
		return nil, errors.Join(fmt.Errorf("set up: %w", err), c.Close())
	}
	return c, nil
}

// bind returns a prepared statement, and puts its values into c.args.
func (c *Conn) bind(text Statement, values []driver.Value) (*sqlite3.SQLiteStmt, error) {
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

// Exec runs a statement that has no answer.
func (c *Conn) Exec(text Statement, values ...driver.Value) error {
	stmt, err := c.bind(text, values)
	if err != nil {
		return err
	}
	_, err = stmt.ExecContext(context.Background(), c.args)
	return err
}

// Query visits each row of a statement's answer.
func (c *Conn) Query(text Statement, visit func(Row), values ...driver.Value) error {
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

// Transact calls fn in a transaction, and commits that unless fn fails.
func (c *Conn) Transact(fn func(*Conn) error) error {
	if err := c.Exec(`BEGIN`); err != nil {
		return err
	}
	if err := fn(c); err != nil {
		return errors.Join(err, c.Exec(`ROLLBACK`))
	}
	return c.Exec(`COMMIT`)
}

// Close closes the connection and its statements.
func (c *Conn) Close() (err error) {
	for _, stmt := range c.prepared {
		err = errors.Join(err, stmt.Close())
	}
	return errors.Join(err, c.conn.Close())
}
