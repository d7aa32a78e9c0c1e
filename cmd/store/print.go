package main

import (
	"encoding/json"

	"github.com/braidlog/braid/cmd/store/internal/table"
)

// A layout says how a T is printed.
type layout[T any] struct {
	header []string
	cells  func(T) []string
	object func(T) any // for encoding/json; nil prints the T itself
}

// plainLayout is for a table whose rows are cells already.
func plainLayout(header ...string) layout[[]string] {
	return layout[[]string]{header: header, cells: func(row []string) []string { return row }}
}

// A printer prints a table or, with --json, JSON Lines.
type printer[T any] struct {
	layout[T]
	con   *console
	table *table.Writer
	json  *json.Encoder // nil for a table
}

// printing runs work with a printer, and writes out what it printed even if it then failed.
func printing[T any](c *call, l layout[T], work func(*printer[T]) error) error {
	p := &printer[T]{layout: l, con: c.console, table: table.NewWriter(c.out, l.header...)}
	if jsonFlag.on(c) {
		p.json = c.jsonLines()
	}
	err := work(p)
	flushErr := p.flush()
	if err != nil {
		return err
	}
	return flushErr
}

// printAll prints rows that are all at hand.
func printAll[T any](c *call, l layout[T], rows ...T) error {
	return printing(c, l, func(p *printer[T]) error {
		for _, row := range rows {
			if err := p.emit(row); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *printer[T]) emit(row T) error {
	switch {
	case p.json == nil:
		return p.table.Row(p.cells(row)...)
	case p.object != nil:
		return p.json.Encode(p.object(row))
	}
	return p.json.Encode(row)
}

// flush hands all that has been printed to the reader. Call it before waiting.
func (p *printer[T]) flush() error {
	if err := p.table.Flush(); err != nil {
		return err
	}
	return p.con.out.Flush()
}

// jsonLines returns an encoder onto standard output.
func (con *console) jsonLines() *json.Encoder {
	encoder := json.NewEncoder(con.out)
	encoder.SetEscapeHTML(false)
	return encoder
}
