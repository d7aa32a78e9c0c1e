package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/braidlog/braid/cmd/store/internal/table"
)

// usualColumns is the width of a terminal that does not report its own.
const usualColumns = 80

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// columnsOf returns a terminal's width, or zero for any other stream.
func columnsOf(stream io.Writer) int {
	if !isTerminal(stream) {
		return 0
	}
	if columns, _, err := term.GetSize(int(stream.(*os.File).Fd())); err == nil && columns > 0 {
		return columns
	}
	return usualColumns
}

// setStatus replaces the terminal's last line by an ASCII text. An empty one clears it.
func (con *console) setStatus(text string) {
	con.mu.Lock()
	defer con.mu.Unlock()
	con.drawStatus(text)
}

// drawStatus uses no escape sequence, which not every console has. The caller holds mu.
func (con *console) drawStatus(text string) {
	if text == con.status {
		return
	}
	text = text[:min(len(text), con.columns-1)]                       // a line that has wrapped cannot be redrawn
	_, _ = fmt.Fprintf(con.stderr, "\r%-*s\r", len(con.status), text) // there is nowhere else to report it
	con.status = text
}

// confirm asks a question at the terminal. Any answer but a yes is a no.
func (c *call) confirm(question string) (bool, error) {
	c.mu.Lock()
	_, err := fmt.Fprintf(c.stderr, "%s [y/N] ", table.Escape(question))
	c.mu.Unlock()
	if err != nil {
		return false, err
	}
	answer, err := bufio.NewReader(newFeed(c.ctx, c.in, nil)).ReadString('\n')
	if err != nil {
		c.notef("") // no Enter has ended the question's line
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return false, err
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", nil
}
