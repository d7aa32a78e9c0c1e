package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/table"
)

const (
	maxBarColumns = 40
	// chartFigureColumns is what a line of the chart takes besides its name and its bar.
	chartFigureColumns = len("  1023 KiB  100%  ")
)

// A page is what standard output can show.
type page struct {
	columns    int    // or zero if lines may have any length
	live, dead string // the cells of a bar
}

// page takes the width from COLUMNS or the terminal. Only a terminal in a UTF-8 locale gets more than ASCII.
func (con *console) page() page {
	p := page{columns: columnsOf(con.dst), live: "#", dead: "."}
	locale := strings.ToLower(cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_CTYPE"), os.Getenv("LANG")))
	if p.columns > 0 && (strings.Contains(locale, "utf-8") || strings.Contains(locale, "utf8")) {
		p.live, p.dead = "█", "░"
	}
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && columns > 0 {
		p.columns = columns
	}
	return p
}

// A portion is one bar's worth of the disk.
type portion struct {
	name               string
	bytes, reclaimable int64 // the second is part of the first
}

// chart returns a row for each portion. None is empty, and the first is the largest.
func (p page) chart(portions []portion) [][]string {
	room := cmp.Or(p.columns, usualColumns) - chartFigureColumns
	var total int64
	var rows [][]string
	nameColumns := 0
	for _, part := range portions {
		total += part.bytes
	}
	for _, part := range portions {
		name := shorten(part.name, max(room/2, minNameColumns))
		nameColumns = max(nameColumns, table.Columns(name))
		rows = append(rows, []string{name, fmt.Sprintf("%8s", sizeCell(part.bytes)), shareCell(part.bytes, total)})
	}
	barColumns := min(room-nameColumns, maxBarColumns)
	for i, part := range portions {
		rows[i] = append(rows[i], p.bar(part, portions[0].bytes, barColumns))
	}
	return rows
}

// bar draws a portion on the scale at which fullBytes take all the columns.
func (p page) bar(part portion, fullBytes int64, columns int) string {
	cells := func(bytes int64) int {
		return int(math.Round(float64(bytes) / float64(fullBytes) * float64(max(columns, 0))))
	}
	all, dead := cells(part.bytes), cells(part.reclaimable)
	return strings.Repeat(p.live, all-dead) + strings.Repeat(p.dead, dead)
}

func (p page) legend() string { return p.live + " in use  " + p.dead + " reclaimable" }

func shareCell(bytes, total int64) string {
	if percent := 100 * float64(bytes) / float64(total); percent >= 1 {
		return fmt.Sprintf("%3.0f%%", percent)
	}
	return " <1%"
}

// shorten escapes a name and cuts it to a width. It cuts the middle, since names that a program makes
// tend to differ at one end.
func shorten(name string, columns int) string {
	const cut = "~"
	if name = table.Escape(name); table.Columns(name) <= columns {
		return name
	}
	runes := []rune(name)
	head, tail := runes[:len(runes)/2], runes[len(runes)/2:]
	for table.Columns(string(head)+cut+string(tail)) > columns {
		if len(head) >= len(tail) {
			head = head[:len(head)-1]
		} else {
			tail = tail[1:]
		}
	}
	return string(head) + cut + string(tail)
}
