package importer

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/internal/testkit/shareddata"
)

// A fixtureLine is a line of any of the fixtures' answers.
type fixtureLine struct {
	Topic      string
	Queue      json.Number
	Offset     *braid.Offset
	Key        []byte `json:"key_base64"`
	Value      []byte `json:"value_base64"`
	Body       []byte `json:"body_base64"`
	TimeMillis int64  `json:"time_ms"`
	BornMillis int64  `json:"born_ms"`
	Tag        string
	Keys       []string
	Properties map[string]string
	Headers    []struct {
		Key   string
		Value []byte `json:"value_base64"`
	}
}

func fixtureLines(t *testing.T, name string) (lines []fixtureLine) {
	content, err := os.ReadFile(shareddata.Path(t, name))
	check(t, err)
	for text := range bytes.Lines(content) {
		lines = append(lines, fixtureLine{})
		check(t, json.Unmarshal(text, &lines[len(lines)-1]))
	}
	return lines
}

func readTree(t *testing.T, dir string) files {
	all := files{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[path], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return all
}

func allRecords(t *testing.T, s *braid.Store) (records []braid.Record) {
	for info, err := range s.Queues(t.Context(), "") {
		check(t, err)
		for r, err := range s.Queue(info.Topic, info.Queue).Read(t.Context(), braid.Start) {
			check(t, err)
			r.StoredAt = time.Time{}
			records = append(records, r)
		}
	}
	return records
}

// importFixture imports a read-only copy twice. The second import must write nothing, the copy must
// not change, and the messages must survive a trip through JSON.
func importFixture(t *testing.T, open func(string) (Source, error), name string, messages int) *braid.Store {
	original := readTree(t, shareddata.Path(t, name))
	s, dir := newStore(t), original.write(t)
	var written braid.Position
	for run, want := range []int{messages, 0} {
		src, err := open(dir)
		check(t, err)
		summary, err := Run(t.Context(), s, src, Options{})
		check(t, err)
		stats, err := s.Stats(t.Context())
		check(t, err)
		if summary.Imported != int64(want) || run > 0 && (summary.Cursors > 0 || stats.Written != written) {
			t.Fatalf("run %d gives %+v, and %d bytes", run, summary, stats.Written-written)
		}
		written = stats.Written
	}
	if !reflect.DeepEqual(readTree(t, dir), original) {
		t.Error("the source has changed")
	}
	records, other := allRecords(t, s), newStore(t)
	var text bytes.Buffer
	for _, r := range records {
		r.StoredAt = r.Time
		check(t, json.NewEncoder(&text).Encode(msgjson.ObjectOf(&r)))
	}
	_, err := Run(t.Context(), other, JSONL{Open: func(context.Context, func() error) io.Reader { return &text }}, Options{})
	if err != nil || len(records) != messages || !reflect.DeepEqual(allRecords(t, other), records) {
		t.Errorf("the %d messages do not come back from JSON: %v", len(records), err)
	}
	return s
}

func (l *fixtureLine) record(t *testing.T, s *braid.Store) braid.Record {
	page, err := s.Queue(l.Topic, l.Queue.String()).Before(t.Context(), *l.Offset+1, 1)
	if err != nil || len(page) == 0 || page[0].Offset != *l.Offset {
		t.Fatalf("%s/%s has no offset %d: %v", l.Topic, l.Queue, *l.Offset, err)
	}
	return page[0]
}

func TestKafkaFixture(t *testing.T) {
	lines := fixtureLines(t, "kafka/expected.jsonl")
	s := importFixture(t, OpenKafka, "kafka", len(lines))
	for _, l := range lines {
		want := braid.Message{Key: l.Key, Body: l.Value, Time: time.UnixMilli(l.TimeMillis)}
		for _, h := range l.Headers {
			want.Headers = append(want.Headers, braid.Header{Key: h.Key, Value: h.Value})
		}
		if got := l.record(t, s); difference(&got.Message, &want, true) != "" {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	for _, l := range fixtureLines(t, "kafka/times.jsonl") {
		offset, found, err := s.Queue(l.Topic, l.Queue.String()).OffsetAt(t.Context(), time.UnixMilli(l.TimeMillis))
		if err != nil || found != (l.Offset != nil) || found && offset != *l.Offset {
			t.Errorf("%s/%s at %d gives %d, %v, %v", l.Topic, l.Queue, l.TimeMillis, offset, found, err)
		}
	}
	var manifest []struct {
		Dir    string
		Stable braid.Offset `json:"last_stable_offset"`
	}
	check(t, json.Unmarshal(readTree(t, shareddata.Path(t, "kafka"))["manifest.json"], &manifest))
	for _, p := range manifest {
		id, _ := partitionOf(p.Dir)
		if info, err := s.Queue(id.topic, id.queue).Info(t.Context()); err != nil || info.Next != p.Stable {
			t.Errorf("%s ends at %d, not %d: %v", p.Dir, info.Next, p.Stable, err)
		}
	}
}

func TestRocketMQFixture(t *testing.T) {
	lines := fixtureLines(t, "rocketmq/expected.jsonl")
	s := importFixture(t, openRocketMQ, "rocketmq/store", len(lines))
	for _, l := range lines {
		got := l.record(t, s)
		want := braid.Message{Body: l.Body, Tag: l.Tag, Time: time.UnixMilli(l.BornMillis), Headers: got.Headers}
		if unique := l.Properties["UNIQ_KEY"]; unique != "" {
			l.Keys = append(l.Keys, unique)
		}
		for _, key := range l.Keys {
			want.LookupKeys = append(want.LookupKeys, []byte(key))
		}
		headers := map[string]string{}
		for _, h := range got.Headers {
			headers[h.Key] = string(h.Value)
		}
		delete(l.Properties, "KEYS")
		delete(l.Properties, "TAGS")
		if difference(&got.Message, &want, true) != "" || len(headers)+len(l.Properties) > 0 && !reflect.DeepEqual(headers, l.Properties) {
			t.Errorf("got %+v, want %+v", got, l)
		}
	}
	if c, err := s.Queue("payments", "1").Cursor("audit-group").Info(t.Context()); err != nil || c.Offset != 51 {
		t.Errorf("the cursor is %+v: %v", c, err)
	}
}
