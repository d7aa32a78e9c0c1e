package output

import (
	"encoding/json"

	"github.com/braidlog/braid/cmd/store/internal/table"
)

// A Layout says how a T is printed.
type Layout[T any] struct {
	Header []string
	Cells  func(T) []string
	Object func(T) any // for encoding/json; nil prints the T itself
}

// PlainLayout is for a table whose rows are cells already.
func PlainLayout(header ...string) Layout[[]string] {
	return Layout[[]string]{Header: header, Cells: func(row []string) []string { return row }}
}

// A Printer prints a table or, with --json, JSON Lines.
type Printer[T any] struct {
	Layout[T]
	con   *Console
	table *table.Writer
	json  *json.Encoder // nil for a table
}

// Printing runs work with a printer, and writes out what it printed even if it then failed.
func Printing[T any](con *Console, l Layout[T], work func(*Printer[T]) error) error {
	p := &Printer[T]{Layout: l, con: con, table: table.NewWriter(con.Out, l.Header...)}
	if con.JSON {
		p.json = con.JSONLines()
	}
	err := work(p)
	flushErr := p.Flush()
	if err != nil {
		return err
	}
	return flushErr
}

// PrintAll prints rows that are all at hand.
func PrintAll[T any](con *Console, l Layout[T], rows ...T) error {
	return Printing(con, l, func(p *Printer[T]) error {
		for _, row := range rows {
			if err := p.Emit(row); err != nil {
				return err
			}
		}
		return nil
	})
}

// Emit prints one row, which may stay in a buffer until Flush.
func (p *Printer[T]) Emit(row T) error {
	switch {
	case p.json == nil:
		return p.table.Row(p.Cells(row)...)
	case p.Object != nil:
		return p.json.Encode(p.Object(row))
	}
	return p.json.Encode(row)
}

// Flush hands all that has been printed to the reader. Call it before waiting.
func (p *Printer[T]) Flush() error {
	if err := p.table.Flush(); err != nil {
		return err
	}
	return p.con.Out.Flush()
}

// JSONLines returns an encoder onto standard output.
func (con *Console) JSONLines() *json.Encoder {
	encoder := json.NewEncoder(con.Out)
	encoder.SetEscapeHTML(false)
	return encoder
}
