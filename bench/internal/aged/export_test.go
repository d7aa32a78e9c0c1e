package aged

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/engine"
)

var exportedMessages = flag.Int("export.messages", 0, "in the history of the store that is exported, roughly")

// A twin is a store and the import of its export, both read at one instant.
type twin struct {
	t       *testing.T
	stores  [2]*braid.Store
	queries int
}

// same runs a query on both stores, and returns the original's answer.
func same[T any](w *twin, what string, query func(*braid.Store) (T, error)) T {
	want, wantErr := query(w.stores[0])
	got, err := query(w.stores[1])
	if wantErr != nil && !errors.Is(wantErr, braid.ErrTrimmed) {
		w.t.Fatalf("%s: %v", what, wantErr)
	}
	if !reflect.DeepEqual(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
		w.t.Fatalf("%s is\n%.2000s, %v; want\n%.2000s, %v",
			what, fmt.Sprintf("%+v", got), err, fmt.Sprintf("%+v", want), wantErr)
	}
	w.queries++
	return want
}

// sameList is same for a listing. keep returns what an import keeps of an item.
func sameList[T, K any](w *twin, what string, keep func(T) K, list func(*braid.Store) iter.Seq2[T, error]) []K {
	return same(w, what, func(s *braid.Store) (kept []K, _ error) {
		items, err := collect(list(s))
		for _, item := range items {
			kept = append(kept, keep(item))
		}
		return kept, err
	})
}

func whole[T any](item T) T { return item }

// keptRecord leaves out the stored time, which is what makes the ID new.
func keptRecord(r braid.Record) braid.Record {
	r.StoredAt = time.Time{}
	return r
}

func keptRecords(records []*braid.Record, err error) (kept []braid.Record, _ error) {
	kept = make([]braid.Record, len(records))
	for i, r := range records {
		if r != nil {
			kept[i] = keptRecord(*r)
		}
	}
	return kept, err
}

func keptCursor(c braid.CursorInfo) braid.CursorInfo {
	c.CommittedAt = time.Time{}
	return c
}

func keptScheduled(m braid.ScheduledMessage) braid.ScheduledMessage {
	m.ID = ""
	m.StoredAt = time.Time{}
	return m
}

func keptConversation(c braid.Conversation) []any {
	last, _ := keptRecords([]*braid.Record{c.Last}, nil)
	return []any{c.Queue, c.Cursor, c.Unread, last}
}

// TestExportAndImportGiveTheSameAnswers has the smallest store. For the smaller of the study's two:
//
//	go test ./internal/aged -run ExportAndImport -v -export.messages 100000
func TestExportAndImportGiveTheSameAnswers(t *testing.T) {
	dir := t.TempDir()
	s, err := agedStore(Orders{Seed: 1, Dir: dir}, max(*exportedMessages/messagesPerUnit, minUnits))
	if err != nil {
		t.Fatal(err)
	}
	imported, export := roundTrip(t, s.dir, dir)
	w, now := &twin{t: t}, time.Now()
	for i, dir := range []string{s.dir, imported} {
		config := engine.Options[braid.Transaction]{ReadOnly: true}.Config(dir)
		config.Now = func() time.Time { return now }
		e, err := engine.Open(config)
		if err != nil {
			t.Fatal(err)
		}
		w.stores[i] = new(braid.Store)
		engine.Bind(w.stores[i], e)
		defer func() { _ = e.Close() }() // It was only read.
	}

	topics := sameList(w, "the topics", whole, func(s *braid.Store) iter.Seq2[string, error] { return s.Topics(ctx) })
	for _, topic := range append(topics, "") {
		same(w, "the settings of "+topic,
			func(s *braid.Store) ([]braid.Setting, error) { return s.Settings(ctx, topic) })
	}
	queues := sameList(w, "the queues", whole,
		func(s *braid.Store) iter.Seq2[braid.QueueInfo, error] { return s.Queues(ctx, "") })
	for _, q := range queues {
		w.compareQueue(q.Topic, q.Queue)
	}
	deleted, erased := 0, 0
	for _, q := range slices.Concat(s.Rooms, s.Notices, s.Calls) {
		if !q.Deleted {
			continue
		}
		deleted++
		w.compareQueue(q.Topic, q.Name)
		if !strings.Contains(export, fmt.Sprintf(`"topic":%q,"queue":%q`, q.Topic, q.Name)) {
			erased++
		}
	}
	scheduled := sameList(w, "the schedule", keptScheduled,
		func(s *braid.Store) iter.Seq2[braid.ScheduledMessage, error] { return s.Scheduled(ctx, "") })
	messages, inboxes := w.compareKeys(), w.compareInboxes()
	if min(len(queues), erased, len(scheduled), messages, inboxes) == 0 {
		t.Error("the store lacks something to compare")
	}
	t.Logf("%d queries of %d messages in %d queues, %d deleted ones, %d inboxes and %d scheduled messages; %d by digest",
		w.queries, messages, len(queues), deleted, inboxes, len(scheduled), erased)
}

// roundTrip exports a store and imports that. It returns the new store's directory, and the export.
func roundTrip(t *testing.T, source, scratch string) (dir, text string) {
	run := func(cmd *exec.Cmd) {
		stderr := new(strings.Builder)
		cmd.Stderr = stderr
		began := time.Now()
		if err := cmd.Run(); err != nil {
			t.Fatalf("%s: %v: %s", cmd, err, stderr)
		}
		t.Logf("%s took %v: %s", cmd.Args[1], time.Since(began), stderr)
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w",
		"-o", scratch+string(os.PathSeparator), "./cmd/store")
	build.Dir = "../../.."
	run(build)
	program, imported := filepath.Join(scratch, "store"), filepath.Join(scratch, "imported")
	var lines bytes.Buffer
	export := exec.Command(program, "export", "--dir", source)
	export.Stdout = &lines
	run(export)
	load := exec.Command(program, "import", "--dir", imported, "--format", "jsonl", "-")
	load.Stdin = bytes.NewReader(lines.Bytes())
	run(load)
	return imported, lines.String()
}

func (w *twin) compareQueue(topic, name string) {
	of := " of " + topic + "/" + name
	q := func(s *braid.Store) *braid.Queue { return s.Queue(topic, name) }
	read := func(from braid.Offset, filters ...braid.Filter) []braid.Record {
		return sameList(w, fmt.Sprint("a read from ", from, of), keptRecord,
			func(s *braid.Store) iter.Seq2[braid.Record, error] { return q(s).Read(ctx, from, filters...) })
	}
	info := same(w, "the description"+of, func(s *braid.Store) (braid.QueueInfo, error) { return q(s).Info(ctx) })
	records := read(braid.Start)
	read(0, braid.Limit(1))
	read(max(info.First-1, 0), braid.Limit(1))
	read(braid.Start, braid.LatestOnly())
	read(braid.Start, braid.WithTag(mentionTag))
	for i := 0; i < len(records); i += 1 + len(records)/4 {
		r := records[i]
		same(w, "a count"+of, func(s *braid.Store) (int64, error) { return q(s).Count(ctx, r.Offset) })
		same(w, "a seek"+of, func(s *braid.Store) (braid.Offset, error) {
			offset, _, err := q(s).OffsetAt(ctx, r.Time)
			return offset, err
		})
		same(w, "a page"+of, func(s *braid.Store) ([]braid.Record, error) {
			page, err := q(s).Before(ctx, r.Offset, listLength)
			for i := range page {
				page[i] = keptRecord(page[i])
			}
			return page, err
		})
	}
	if topic == presenceTopic {
		sameList(w, "the keys"+of, keptRecord,
			func(s *braid.Store) iter.Seq2[braid.Record, error] { return q(s).Keys(ctx) })
	}
}

// compareKeys compares the order of all messages, and looks up their keys. It returns their number.
func (w *twin) compareKeys() (messages int) {
	records := same(w, "the feed", func(s *braid.Store) (records []braid.Record, err error) {
		for page := (braid.Changes{}); !page.CaughtUp && err == nil; {
			page, err = s.TopicPrefix("").Changes(ctx, page.Next, 1000)
			for _, c := range page.List {
				records = append(records, keptRecord(c.Record))
			}
		}
		return records, err
	})
	stride := 5 // A run by hand asks for every key.
	if *exportedMessages > 0 {
		stride = 1
	}
	asked := map[[2]string]bool{}
	for i, r := range records {
		for _, key := range append([][]byte{r.Key}, r.LookupKeys...) {
			if i%stride != 0 || asked[[2]string{r.Topic, string(key)}] {
				continue
			}
			asked[[2]string{r.Topic, string(key)}] = true
			w.compareKey(key, func(s *braid.Store) *braid.Scope { return s.Topic(r.Topic) })
			if i%50 == 0 { // A lookup across topics takes many times as long.
				w.compareKey(key, func(s *braid.Store) *braid.Scope { return s.TopicPrefix("") })
			}
		}
	}
	return len(records)
}

func (w *twin) compareKey(key []byte, in func(*braid.Store) *braid.Scope) {
	sameList(w, fmt.Sprintf("the lookup of %q", key), keptRecord,
		func(s *braid.Store) iter.Seq2[braid.Record, error] { return in(s).Lookup(ctx, key) })
	same(w, fmt.Sprintf("the value of %q", key),
		func(s *braid.Store) ([]braid.Record, error) { return keptRecords(in(s).Latest(ctx, key)) })
}

// compareInboxes compares all cursors and the inboxes that they make, and returns the number of those.
func (w *twin) compareInboxes() int {
	inboxes := map[[2]string]bool{}
	cursors := sameList(w, "the cursors", keptCursor,
		func(s *braid.Store) iter.Seq2[braid.CursorInfo, error] { return s.Cursors(ctx, "", "") })
	for _, c := range cursors {
		if inboxes[[2]string{c.Topic, c.Group}] {
			continue
		}
		inboxes[[2]string{c.Topic, c.Group}] = true
		// With a tag that no message has, the order is that of the joins.
		for _, filters := range [][]braid.Filter{nil, {braid.WithTag(mentionTag)}, {braid.WithTag("unused")}} {
			sameList(w, "the inbox of "+c.Group, keptConversation,
				func(s *braid.Store) iter.Seq2[braid.Conversation, error] {
					return s.Topic(c.Topic).Inbox(c.Group).List(ctx, filters...)
				})
		}
	}
	return len(inboxes)
}
