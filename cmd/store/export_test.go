package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/retired"
)

// newOnImport matches what an import does not keep.
var newOnImport = regexp.MustCompile(`"(id|stored_at|committed_at|store|exported_at)":"[^"]*"`)

func keptOnImport(text string) string { return newOnImport.ReplaceAllString(text, "") }

// same DIR ARGS... runs a command on the store "data" and on another. Both must print the same, and something.
func cmdSame(ts *testscript.TestScript, args []string) {
	var printed [2]string
	for i, dir := range []string{"data", args[0]} {
		ts.Check(ts.Exec("store", append(args[1:len(args):len(args)], "--json", "--dir", dir)...))
		printed[i] = keptOnImport(ts.ReadFile("stdout")) + ts.ReadFile("stderr")
	}
	if printed[0] != printed[1] || printed[0] == "" {
		ts.Fatalf("the outputs differ, or are empty")
	}
}

// An interleaver is an output that runs a function before its first write.
type interleaver struct {
	strings.Builder
	before func()
}

func (w *interleaver) Write(p []byte) (int, error) {
	if w.Len() == 0 {
		w.before()
	}
	return w.Builder.Write(p)
}

func TestExportIsOfOneMomentBesideAWriter(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	s, err := braid.Open(dir, braid.Options{Async: true})
	check(t, err)
	defer func() { check(t, s.Close()) }()
	check(t, s.Configure(ctx, "", map[string]string{"segment.bytes": "1048576"}))
	w := &liveWriter{store: s}
	for range 40 {
		check(t, w.round(ctx))
	}
	want := storeOutput(t, nil, "export", "--dir", dir)
	out := &interleaver{before: func() {
		err := errors.Join(w.round(ctx), s.DeleteTopic(ctx, "table"), s.DeleteTopic(ctx, "later"),
			s.Erase(ctx), w.round(ctx))
		if err != nil {
			t.Error(err)
		}
	}}
	var stderr strings.Builder
	if status := run(ctx, []string{"export", "--dir", dir}, nil, out, &stderr); status != exit.Done {
		t.Fatalf("the export ended with %d: %s", status, &stderr)
	}
	if w.rounds.Load() != 42 || keptOnImport(out.String()) != keptOnImport(want) {
		t.Errorf("the export shows what was written while it ran: %s", &stderr)
	}
}

// TestImportOfAnExportCanStopAtAnyLine also has a message that is overdue, which no run may release.
func TestImportOfAnExportCanStopAtAnyLine(t *testing.T) {
	const export = `{"kind":"export","version":1,"store":"s"}
{"kind":"setting","topic":"t","name":"message.timestamp.type","value":"LogAppendTime"}
{"kind":"setting","topic":"t","name":"cleanup.policy","value":"compact,delete"}
{"kind":"setting","topic":"t","name":"retention.ms","value":"0"}
{"kind":"retired","key":"000102030405060708090a0b0c0d0e0f","next_offsets":{"000102030405060708090a0b":7}}
{"kind":"join","group":"g","topic":"t","queue":"0","offset":2}
{"topic":"t","queue":"0","offset":3,"id":"","time":"2001-01-01T00:00:00Z","stored_at":"","body":"no key"}
{"topic":"t","queue":"1","offset":0,"id":"","key":"k","time":"2001-01-01T00:00:00Z","stored_at":"","body":"a"}
{"kind":"join","group":"g","topic":"t","queue":"unused","offset":0}
{"topic":"t","queue":"1","offset":1,"id":"","key":"k","time":"2001-01-01T00:00:00Z","stored_at":"","body":"b"}
{"kind":"queue","topic":"t","queue":"0","start_offset":1,"next_offset":9}
{"kind":"queue","topic":"t","queue":"1","next_offset":2}
{"kind":"queue","topic":"t","queue":"2","start_offset":4,"next_offset":4,"deleted":true}
{"kind":"reserved","name":"000102030405060708090a0b0c0d0e0f","next_offset":87}
{"kind":"cursor","group":"g","topic":"t","queue":"0","offset":3,"attempts":2,"retry_at":"2031-01-01T00:00:00Z","last_error_base64":"/w=="}
{"kind":"cursor","group":"g","topic":"t","queue":"unused","offset":0}
{"kind":"scheduled","topic":"t","queue":"1","id":"%s","stored_at":"","body":"overdue","deliver_at":"2001-01-01T00:00:00Z"}
{"kind":"end"}
`
	ack := storeOutput(t, strings.NewReader(`{"deliver_at":"2201-01-01","body":""}`),
		"append", "--dir", t.TempDir(), "--topic", "t", "--queue", "1", "--ack")
	whole := fmt.Sprintf(export, decodeLines[struct{ ID string }](t, ack)[0].ID)
	_, want, _ := strings.Cut(keptOnImport(whole), "\n")
	sent := ""
	for line := range strings.Lines(whole) {
		sent += line
		dir := t.TempDir()
		args := []string{"import", "--dir", dir, "--format", "jsonl", "-"}
		if _, stderr, status := runStore(t, strings.NewReader(sent), args...); (status == exit.Done) != (sent == whole) {
			t.Fatalf("the import up to %s ended with %d: %s", line, status, stderr)
		}
		storeOutput(t, strings.NewReader(whole), args...)
		if _, got, _ := strings.Cut(keptOnImport(storeOutput(t, nil, "export", "--dir", dir)), "\n"); got != want {
			t.Fatalf("after a stop at %sthe store has\n%s", line, got)
		}
	}
}

func TestAnExportKeepsReservedOffsets(t *testing.T) {
	source, dir := t.TempDir(), t.TempDir()
	s, err := braid.Open(source, braid.Options{})
	check(t, err)
	reserve := command.Command{Records: []commitlog.Record{command.Reserve(commitlog.JoinName("t", "0"), 87)}}
	_, err = engine.Of(s).Submit(t.Context(), &reserve, nil)
	check(t, errors.Join(err, s.Close()))
	export := storeOutput(t, nil, "export", "--dir", source)
	storeOutput(t, strings.NewReader(export), "import", "--dir", dir, "--format", "jsonl", "-")
	ack := storeOutput(t, strings.NewReader("x"), "append", "--dir", dir, "--topic", "t", "--raw", "--ack")
	if !strings.Contains(ack, `"offset":87,`) {
		t.Errorf("the next append is acknowledged as %s", ack)
	}
}

// The cursor has moved since its join, so only its queue's line shows an import that it lies within the queue.
func TestAnExportKeepsACursorOnAnErasedQueue(t *testing.T) {
	ctx, source, dir := t.Context(), t.TempDir(), t.TempDir()
	s, err := braid.Open(source, braid.Options{Async: true})
	check(t, err)
	q := s.Queue("t", "0")
	check(t, errors.Join(q.SkipTo(ctx, 5), q.Delete(ctx), s.Erase(ctx)))
	check(t, errors.Join(q.Cursor("g").Commit(ctx, 0), q.Cursor("g").Commit(ctx, 5), s.Close()))
	export := storeOutput(t, nil, "export", "--dir", source)
	storeOutput(t, strings.NewReader(export), "import", "--dir", dir, "--format", "jsonl", "-")
	if again := storeOutput(t, nil, "export", "--dir", dir); keptOnImport(again) != keptOnImport(export) {
		t.Errorf("the export\n%scame back as\n%s", export, again)
	}
}

// The import has listed the store's queues for the first line of retired queues, before it has met the message.
func TestRetiredQueuesAfterAMessageDoNotKillIt(t *testing.T) {
	var export strings.Builder
	key, out := retired.Key{1}, json.NewEncoder(&export)
	export.WriteString(`{"kind":"export","version":1,"store":"s"}`)
	for _, queue := range []string{"0", "1"} {
		next := map[retired.Digest]commitlog.Offset{key.DigestOf(commitlog.JoinName("t", queue)): 5}
		check(t, out.Encode(msgjson.RetiredObjectOf(retired.Part{Key: key, Next: next})))
		if queue == "0" {
			export.WriteString(`{"topic":"t","queue":"1","offset":0,"body":"kept"}`)
		}
	}
	export.WriteString(`{"kind":"end"}`)
	dir := t.TempDir()
	storeOutput(t, strings.NewReader(export.String()), "import", "--dir", dir, "--format", "jsonl", "-")
	if got := storeOutput(t, nil, "queues", "--dir", dir, "--json"); !strings.Contains(got, `"next_offset":5,"messages":1`) {
		t.Errorf("the queues are %s", got)
	}
}

func TestAnExportTellsStoresApartWithoutTheirIdentities(t *testing.T) {
	nameOf := func(dir string) string {
		return decodeLines[struct{ Store string }](t, storeOutput(t, nil, "export", "--dir", dir))[0].Store
	}
	seen := map[string]bool{}
	for range 2 {
		dir := t.TempDir()
		s, err := braid.Open(dir, braid.Options{Async: true})
		check(t, err)
		id := engine.Of(s).ID()
		check(t, s.Close())
		name := nameOf(dir)
		if name == hex.EncodeToString(id[:]) || seen[name] || name != nameOf(dir) {
			t.Errorf("the store %x is named %q, and then %q", id, name, nameOf(dir))
		}
		seen[name] = true
	}
}

func TestAnExportCannotFollowOtherMessages(t *testing.T) {
	const (
		message = `{"topic":"t","offset":0,"body":"x"}`
		export  = `{"kind":"export","version":1,"store":"s"}{"kind":"end"}`
	)
	args := []string{"import", "--dir", t.TempDir(), "--format", "jsonl", "-"}
	_, stderr, status := runStore(t, strings.NewReader(message+export), args...)
	if status != exit.Usage || !strings.Contains(stderr, "import it by itself") {
		t.Errorf("the import ended with %d: %s", status, stderr)
	}
	storeOutput(t, strings.NewReader(export+message+export), args...) // The background steps stay paused.
}

func TestAnImportRefusesRetiredQueuesUnderTooManyKeys(t *testing.T) {
	// exportOf returns an export with a queue that some stores have deleted at offset 5, and with one message.
	exportOf := func(queue string, stores ...int) io.Reader {
		export := bytes.NewBufferString(`{"kind":"export","version":1,"store":"s"}`)
		for _, store := range stores {
			key := retired.Key{byte(store), byte(store >> 8)}
			next := map[retired.Digest]commitlog.Offset{key.DigestOf(commitlog.JoinName("t", queue)): 5}
			check(t, json.NewEncoder(export).Encode(msgjson.RetiredObjectOf(retired.Part{Key: key, Next: next})))
		}
		fmt.Fprintf(export, `{"topic":"messages","queue":%q,"offset":0,"body":"x"} {"kind":"end"}`, queue)
		return export
	}
	dir := t.TempDir()
	args := []string{"import", "--dir", dir, "--format", "jsonl", "-"}
	stores := make([]int, retired.MaxImportedKeys)
	for i := range stores {
		stores[i] = i
	}
	storeOutput(t, exportOf("every key", stores...), args...)

	_, stderr, status := runStore(t, exportOf("extra key", len(stores)), args...)
	if status != exit.Usage || !strings.Contains(stderr, "at most 256 other stores") {
		t.Errorf("the import ended with %d: %s", status, stderr)
	}
	storeOutput(t, exportOf("known key", 0), args...)

	messages := decodeLines[struct{ Queue string }](t, storeOutput(t, nil, "read", "--dir", dir, "--json"))
	if want := []struct{ Queue string }{{"every key"}, {"known key"}}; !slices.Equal(messages, want) {
		t.Errorf("the store has %v, want %v", messages, want)
	}
	for _, queue := range []string{"every key", "known key"} {
		ack := storeOutput(t, strings.NewReader("x"),
			"append", "--dir", dir, "--topic", "t", "--queue", queue, "--raw", "--ack")
		if got := decodeLines[struct{ Offset int }](t, ack)[0].Offset; got != 5 {
			t.Errorf("queue %q goes on at %d, want 5", queue, got)
		}
	}
}
