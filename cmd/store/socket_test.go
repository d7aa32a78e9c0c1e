//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/admin"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/internal/limits"
)

// application opens a store with an admin socket until the test ends.
func application(t *testing.T, dir string) *braid.Store {
	t.Helper()
	s, err := braid.Open(dir, braid.Options{Async: true})
	check(t, err)
	srv, err := admin.Listen(s)
	check(t, err)
	t.Cleanup(func() {
		check(t, srv.Close())
		check(t, s.Close())
	})
	return s
}

// TestKillingEitherSideOfTheSocketLosesNoAcknowledgedLine kills in the middle of a stream that has no end.
func TestKillingEitherSideOfTheSocketLosesNoAcknowledgedLine(t *testing.T) {
	for _, victim := range []string{"application", "command"} {
		t.Run(victim, func(t *testing.T) {
			dir := t.TempDir()
			app := startProgram(t, "application", dir)
			app.expect("listening")
			p := start(t, dir, "append", "--topic", "t", "--raw", "--ack")
			go func() {
				lines := bufio.NewWriter(p.stdin)
				for i, err := 0, error(nil); err == nil; i++ {
					_, err = fmt.Fprintln(lines, i)
				}
			}()
			acknowledged := 0
			for {
				line, err := p.lines.ReadString('\n')
				if err != nil {
					break
				}
				if !strings.Contains(line, fmt.Sprintf(`"offset":%d,`, acknowledged)) {
					t.Fatalf("line %d is acknowledged as %s", acknowledged, line)
				}
				acknowledged++
				if acknowledged == 2500 {
					check(t, map[string]*process{"application": app, "command": p}[victim].cmd.Process.Kill())
				}
			}
			if victim == "application" {
				p.ends(exit.Failed, " messages before that")
			} else {
				_ = p.cmd.Wait() // It has been killed.
				storeOutput(t, strings.NewReader("x"), "append", "--dir", dir, "--topic", "other", "--raw")
				check(t, app.cmd.Process.Kill())
			}
			_ = app.cmd.Wait() // It has been killed.

			stored := 0
			for r, err := range application(t, dir).Queue("t", "0").Read(t.Context(), braid.Start) {
				if err != nil || string(r.Body) != strconv.Itoa(stored) {
					t.Fatalf("offset %d holds %q, %v", stored, r.Body, err)
				}
				stored++
			}
			if acknowledged < 2500 || stored < acknowledged || stored > acknowledged+1000 {
				t.Errorf("%d lines are acknowledged, and %d stored", acknowledged, stored)
			}
		})
	}
}

func TestAppendIsDurableBesideAnAsyncApplication(t *testing.T) {
	dir := t.TempDir()
	s := application(t, dir)
	largest := strings.Repeat("x", limits.MessageBytes)
	for input, flags := range map[string][]string{largest: nil, "small": {"--async"}} {
		args := append([]string{"append", "--dir", dir, "--topic", "t", "--raw"}, flags...)
		storeOutput(t, strings.NewReader(input), args...)
		stats, err := s.Stats(t.Context())
		check(t, err)
		if stats.Durable != stats.Written {
			t.Errorf("with %q the log is durable to %d of %d", flags, stats.Durable, stats.Written)
		}
	}
}

func TestIdleAndStalledClientsHoldNobodyUp(t *testing.T) {
	dir := t.TempDir()
	s := application(t, dir)
	t.Chdir(dir) // for a short path
	send := func(request string) net.Conn {
		conn, err := net.Dial("unix", filepath.Join("admin", "socket"))
		check(t, err)
		t.Cleanup(func() { check(t, conn.Close()) })
		_, err = io.WriteString(conn, request)
		check(t, err)
		return conn
	}
	send(`{"Op":"append","Args":{},"PayloadBytes":100}` + "\nhalf")
	for request, want := range map[string]string{
		`{"Op":"append","Args":{},"PayloadBytes":1000000000000}` + "\n": "too large",
		`{"Op":"append","Args":{},"PayloadBytes":3}` + "\nbad":          "invalid",
	} {
		if reply, _ := bufio.NewReader(send(request)).ReadString('\n'); !strings.Contains(reply, want) {
			t.Errorf("the reply to %q is %q", request, reply)
		}
	}
	var waiting []*process
	for i := range 17 { // which is more than the server has connections
		p := start(t, dir, "append", "--topic", "t", "--raw", "--ack")
		p.send("x\n")
		p.expect(fmt.Sprintf(`"offset":%d,`, i))
		waiting = append(waiting, p)
	}
	_, err := s.Queue("t", "0").Append(t.Context(), braid.Message{Body: []byte("own")})
	check(t, err)
	for _, p := range waiting {
		check(t, p.stdin.Close())
		p.ends(exit.Done, "")
	}
}

func TestConsumeKeepsAnApplicationsMoveOfItsCursor(t *testing.T) {
	dir := t.TempDir()
	s := application(t, dir)
	storeOutput(t, strings.NewReader("a\nb\nc\n"), "append", "--dir", dir, "--topic", "t", "--raw")
	p := start(t, dir, "consume", "--group", "g", "--topic", "t", "--json")
	_, err := io.ReadFull(p.stdout, make([]byte, 1)) // It commits nothing until all has been read.
	check(t, err)
	cursor := s.Queue("t", "0").Cursor("g")
	check(t, cursor.Commit(t.Context(), 1))
	p.expect(`"a"`, `"b"`, `"c"`)
	p.ends(exit.Done, "has been changed or deleted meanwhile")
	if info, err := cursor.Info(t.Context()); err != nil || info.Offset != 1 {
		t.Errorf("the cursor is %+v, %v; want it at 1", info, err)
	}
}
