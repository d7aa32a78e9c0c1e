//go:build unix

package main

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/exit"
)

func TestChangesAreFollowedBesideAnApplication(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	s, err := braid.Open(dir, braid.Options{})
	check(t, err)
	defer func() { check(t, s.Close()) }()
	add := func(queue, body string) {
		_, err := s.Queue("t", queue).Append(ctx, braid.Message{Body: []byte(body)})
		check(t, err)
	}
	add("a", "old")
	check(t, s.Queue("t", "a").Cursor("bob").Advance(ctx, 0))
	inbox := start(t, dir, "changes", "--topic", "t", "--group", "bob", "--follow", "--json")
	topic := start(t, dir, "changes", "--topic", "t", "--follow", "--limit", "4")
	inbox.expect(`"kind":"joined"`, `"body":"old"`)
	topic.expect("TOKEN", "  old\n")

	add("b", "not bob's")
	add("a", "live")
	inbox.expect(`"body":"live"`)
	topic.expect("not bob's", "live")
	check(t, s.Topic("t").Inbox("bob").MarkRead(ctx, "a", 2))
	inbox.expect(`"kind":"cursor","topic":"t","queue":"a","offset":2}`)
	check(t, s.Queue("t", "a").DeleteBefore(ctx, 1))
	inbox.expect(`"kind":"deleted"`)
	topic.expect("  deleted  ")
	topic.ends(exit.Done, "")
	check(t, s.Queue("t", "a").Cursor("bob").Delete(ctx))
	inbox.expect(`"kind":"left"`)
	check(t, inbox.cmd.Process.Signal(os.Interrupt))
	inbox.ends(exit.Done, "")
}

func TestChangesGoOnPastAPage(t *testing.T) {
	const messages = 2500
	dir := storeWithLines(t, messages)
	for want, flags := range map[int][]string{messages + 1: nil, messages - 1: {"--limit", "2499"}} {
		args := append([]string{"changes", "--dir", dir, "--topic", "t", "--json"}, flags...)
		rows := decodeLines[liveRow](t, storeOutput(t, nil, args...))
		if len(rows) != want {
			t.Fatalf("store %q prints %d lines, want %d", args, len(rows), want)
		}
		for i, row := range rows[:min(want, messages)] {
			if row.Kind != "message" || row.Offset != i {
				t.Fatalf("store %q: line %d is %+v", args, i, row)
			}
		}
	}

	reader := start(t, dir, "changes", "--topic", "t", "--follow", "--json")
	reader.expect(`"offset":0,`)
	check(t, reader.stdout.Close())
	reader.ends(exit.Done, "")
}

func TestAMessageExpiresWhileNoWriterRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		storeOutput(t, strings.NewReader("soon"), "append", "--dir", dir, "--topic", "t", "--raw", "--expires-in", "1h")
		for _, want := range []struct {
			messages int
			state    string
		}{{1, "live"}, {0, "dead"}} {
			time.Sleep(59 * time.Minute)
			if got := strings.Count(storeOutput(t, nil, "read", "--dir", dir, "--json"), "\n"); got != want.messages {
				t.Errorf("read prints %d messages, want %d", got, want.messages)
			}
			if got := storeOutput(t, nil, "dump", "--dir", dir, "--json"); !strings.Contains(got, `"state":"`+want.state) {
				t.Errorf("the dump has no %s message: %s", want.state, got)
			}
		}
	})
}
