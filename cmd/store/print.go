package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/msgjson"
	"github.com/braidlog/braid/internal/table"
	"github.com/braidlog/braid/internal/timetext"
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
	if flushErr := p.flush(); err == nil {
		err = flushErr
	}
	return err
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

var wideFlag = switchFlag{"wide", "add the ID, stored time, lookup keys and headers to the table"}

// What a table shows in place of a value.
const (
	absentCell    = "-"
	tombstoneCell = "(tombstone)"
)

// messageLayout is how every command prints messages.
func (c *call) messageLayout() layout[*braid.Record] {
	wide := wideFlag.on(c)
	header := []string{"TOPIC", "QUEUE", "OFFSET", "TIME", "KEY", "TAG"}
	if wide {
		header = append(header, "ID", "STORED AT", "LOOKUP KEYS", "HEADERS")
	}
	return layout[*braid.Record]{
		header: append(header, "BODY"),
		object: func(r *braid.Record) any { return msgjson.ObjectOf(r) },
		cells: func(r *braid.Record) []string {
			tag := absentCell
			if r.Tag != "" {
				tag = bytesCell([]byte(r.Tag), absentCell)
			}
			cells := []string{r.Topic, r.Queue, numberCell(r.Offset), timetext.Format(r.Time), bytesCell(r.Key, absentCell), tag}
			if wide {
				cells = append(cells, wideCells(r)...)
			}
			return append(cells, bytesCell(r.Body, tombstoneCell))
		},
	}
}

func wideCells(r *braid.Record) []string {
	var keys, headers []string
	for _, key := range r.LookupKeys {
		keys = append(keys, bytesCell(key, `""`))
	}
	for _, h := range r.Headers {
		headers = append(headers, h.Key+"="+bytesCell(h.Value, absentCell))
	}
	return []string{string(r.ID()), timetext.Format(r.StoredAt), listCell(keys), listCell(headers)}
}

// bytesCell shows nil as ifNil, and puts quotes around a value that could be taken for that or
// overlooked.
func bytesCell(b []byte, ifNil string) string {
	switch text := string(b); {
	case b == nil:
		return ifNil
	case text == ifNil || strings.Trim(text, " ") == "":
		return `"` + text + `"`
	default:
		return text
	}
}

func listCell(items []string) string {
	if len(items) == 0 {
		return absentCell
	}
	return strings.Join(items, ",")
}

func numberCell[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// optionalCell shows a number that may be absent.
func optionalCell[N ~int64](n *N) string {
	if n == nil {
		return absentCell
	}
	return numberCell(*n)
}

// optionalTime spells a time, or returns nil for the zero one, which the library gives for none.
func optionalTime(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(timetext.Format(t))
}

func textCell(text *string) string {
	if text == nil {
		return absentCell
	}
	return *text
}

// rangeCell returns "3" or "3-7". Both ends are included.
func rangeCell[N ~int64](first, last N) string {
	if first == last {
		return numberCell(first)
	}
	return numberCell(first) + "-" + numberCell(last)
}

func sizeCell(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// counted returns "1 message" or "1,024 messages".
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%s %s", humanize.Comma(int64(n)), noun)
}
