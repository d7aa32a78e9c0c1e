// Package table prints rows in aligned columns, in bounded memory however many there are, and keeps
// what a cell holds from acting on the terminal.
package table

import (
	"bytes"
	"io"

	"github.com/rivo/uniseg"
)

const (
	// Rows are held back a page at a time, to learn the columns' widths.
	pageRows  = 1000
	pageBytes = 256 << 10

	// A wider cell pushes the rest of its own row aside, and leaves the other rows alone.
	maxWidth = 64
	gap      = 2
)

// A Writer prints one table. Columns only ever widen, so that one page lines up with the next
// unless it needs more room.
type Writer struct {
	dst    io.Writer
	header []string // until the first row
	page   [][]string
	bytes  int // in page
	widths []int
	line   []byte
}

// NewWriter returns a table with a header, which may be empty. A table with no rows prints nothing.
func NewWriter(dst io.Writer, header ...string) *Writer {
	return &Writer{dst: dst, header: header}
}

// Row adds a row. It may stay unwritten until Flush.
func (w *Writer) Row(cells ...string) error {
	if len(w.header) > 0 {
		w.add(w.header)
		w.header = nil
	}
	w.add(cells)
	if len(w.page) < pageRows && w.bytes < pageBytes {
		return nil
	}
	return w.Flush()
}

func (w *Writer) add(cells []string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Escape(cell)
		w.bytes += len(row[i])
		if i == len(w.widths) {
			w.widths = append(w.widths, 0)
		}
		if i == len(cells)-1 {
			break // nothing has to line up after it
		}
		if columns := uniseg.StringWidth(row[i]); columns <= maxWidth {
			w.widths[i] = max(w.widths[i], columns)
		}
	}
	w.page = append(w.page, row)
}

// Flush writes the rows that are held back. The table may go on afterwards.
func (w *Writer) Flush() error {
	page := w.page
	w.page = nil
	w.bytes = 0
	for _, row := range page {
		if _, err := w.dst.Write(w.format(row)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) format(row []string) []byte {
	w.line = w.line[:0]
	for i, cell := range row {
		if i > 0 && (cell != "" || i < len(row)-1) {
			padding := gap + max(w.widths[i-1]-uniseg.StringWidth(row[i-1]), 0)
			w.line = append(w.line, bytes.Repeat([]byte(" "), padding)...)
		}
		w.line = append(w.line, cell...)
	}
	w.line = append(w.line, '\n')
	return w.line
}
