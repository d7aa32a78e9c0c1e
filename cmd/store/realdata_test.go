package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/testkit/effort"
	"github.com/braidlog/braid/internal/testkit/shareddata"
)

// An event is a message of the file history. It is read with package json alone, so that the
// expected answers owe nothing to the code under test.
type event struct {
	Topic, Queue string
	Offset       braid.Offset
	ID           braid.ID
	Key          string
	LookupKeys   []string `json:"lookup_keys"`
	Tag          string
	Time         time.Time
	Body         *string
}

func eventOf(r *braid.Record) event {
	e := event{Topic: r.Topic, Queue: r.Queue, Offset: r.Offset, ID: r.ID(), Key: string(r.Key), Tag: r.Tag, Time: r.Time}
	for _, key := range r.LookupKeys {
		e.LookupKeys = append(e.LookupKeys, string(key))
	}
	if r.Body != nil {
		e.Body = new(string(r.Body))
	}
	return e
}

// A history is all events in the order of their appends, and the store that should hold them.
type history struct {
	*testing.T
	dir    string
	events []event
	store  *braid.Store
	// rebuilt is set once the views have been made again. The command line has passed its samples by then.
	rebuilt bool
}

// cliSample is one in how many queries also go through the command line.
const cliSample = 200

func TestFileHistory(t *testing.T) {
	effort.NeedFull(t, "it makes about 100,000 queries")
	packed, err := os.ReadFile(shareddata.Path(t, "file-history/events.jsonl.gz"))
	check(t, err)
	h := &history{T: t, dir: t.TempDir()}
	h.load(packed)
	h.checkAll()

	h.rebuildFromLogAlone()
	h.checkAll()
}

func (h *history) rebuildFromLogAlone() {
	entries, err := os.ReadDir(h.dir)
	check(h.T, err)
	for _, entry := range entries {
		if entry.Name() != commitlog.Dir {
			check(h.T, os.RemoveAll(filepath.Join(h.dir, entry.Name())))
		}
	}
	storeOutput(h.T, nil, "rebuild", "--dir", h.dir)
	h.rebuilt = true
}

func (h *history) load(packed []byte) {
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	check(h.T, err)
	text, err := io.ReadAll(unpacked)
	check(h.T, err)
	h.events = decodeLines[event](h.T, string(text))

	storeOutput(h.T, nil, "config", "--dir", h.dir, "segment.bytes=1048576")
	acks := decodeLines[ack](h.T, storeOutput(h.T, bytes.NewReader(packed), "append", "--dir", h.dir, "--ack"))
	if len(h.events) != 21_659 || len(acks) != len(h.events) {
		h.Fatalf("%d events and %d acknowledgements", len(h.events), len(acks))
	}
	next := map[string]braid.Offset{}
	for i := range h.events {
		e := &h.events[i]
		e.Offset, e.ID, e.Time = next[e.Queue], acks[i].ID, e.Time.UTC()
		next[e.Queue]++
		h.equal(acks[i], ack{e.Topic, e.Queue, &e.Offset, e.ID, false}, "acknowledgement %d", i)
	}
	stats := decodeLines[statsReport](h.T, storeOutput(h.T, nil, "stats", "--dir", h.dir, "--json"))[0]
	if stats.Segments < 4 || stats.LogBytes > int64(stats.Segments)<<20 {
		h.Fatalf("%d bytes in %d segments, which should have at most 1 MiB each", stats.LogBytes, stats.Segments)
	}
}

func (h *history) equal(got, want any, format string, args ...any) {
	h.Helper()
	if !reflect.DeepEqual(got, want) {
		h.Fatalf("%s:\ngot  %.2000s\nwant %.2000s", fmt.Sprintf(format, args...), fmt.Sprint(got), fmt.Sprint(want))
	}
}

// query returns the messages that a command prints, and checks its exit status against them.
func (h *history) query(args ...string) []event {
	stdout, stderr, status := runStore(h.T, nil, append(args, "--dir", h.dir, "--json")...)
	want := exit.Done
	if stdout == "" {
		want = exit.NotFound
	}
	h.equal(status, want, "the status of %q, with %q", args, stderr)
	return decodeLines[event](h.T, stdout)
}

func (h *history) checkAll() {
	byQueue := slices.Clone(h.events)
	slices.SortStableFunc(byQueue, func(a, b event) int { return strings.Compare(a.Queue, b.Queue) })
	h.equal(h.query("read"), byQueue, "read")

	var err error
	h.store, err = braid.Open(h.dir, braid.Options{ReadOnly: true})
	check(h.T, err)
	h.checkIDs()
	h.checkKeys()
	h.checkSeeks()
	check(h.T, h.store.Close())
}

func (h *history) checkIDs() {
	for i, e := range h.events {
		record, err := h.store.Get(h.Context(), e.ID)
		check(h.T, err)
		h.equal(eventOf(&record), e, "ID %s", e.ID)
		if i%cliSample == 0 && !h.rebuilt {
			h.equal(h.query("get", "--id", string(e.ID)), []event{e}, "get --id %s", e.ID)
		}
	}
}

// checkKeys looks up every key and lookup key in the topic, and in each queue that has it.
func (h *history) checkKeys() {
	type scopedKey struct{ queue, key string }
	matches := map[scopedKey][]event{}
	var order []scopedKey
	for _, e := range slices.Backward(h.events) {
		for _, key := range append([]string{e.Key}, e.LookupKeys...) {
			for _, k := range []scopedKey{{"", key}, {e.Queue, key}} {
				if matches[k] = append(matches[k], e); len(matches[k]) == 1 {
					order = append(order, k)
				}
			}
		}
	}
	for i, k := range order {
		h.checkKey(k.queue, k.key, matches[k], i%(cliSample+1) == 0) // odd, to meet both scopes
	}
	h.checkKey("", "no such key", nil, true)
}

func (h *history) checkKey(queue, key string, want []event, throughCLI bool) {
	var wantLatest, got, gotLatest []event
	if i := slices.IndexFunc(want, func(e event) bool { return e.Key == key }); i >= 0 && want[i].Body != nil {
		wantLatest = want[i : i+1]
	}
	scope := ops.Subject{Topic: "files", Queue: queue}.Keys(h.store)
	for record, err := range scope.Lookup(h.Context(), []byte(key)) {
		check(h.T, err)
		got = append(got, eventOf(&record))
	}
	latest, err := scope.Latest(h.Context(), []byte(key))
	check(h.T, err)
	if latest[0] != nil {
		gotLatest = []event{eventOf(latest[0])}
	}
	h.equal(got, want, "key %q in queue %q", key, queue)
	h.equal(gotLatest, wantLatest, "the latest of key %q in queue %q", key, queue)
	if !throughCLI || h.rebuilt {
		return
	}
	args := []string{"get", "--topic", "files", "--key", key}
	if queue != "" {
		args = append(args, "--queue", queue)
	}
	h.equal(h.query(args...), want, "%q", args)
	h.equal(h.query(append(args, "--latest")...), wantLatest, "%q --latest", args)
}

// checkSeeks asks at and around the times of events, of the same queue or of another.
func (h *history) checkSeeks() {
	byQueue := map[string][]event{}
	for _, e := range h.events {
		byQueue[e.Queue] = append(byQueue[e.Queue], e)
	}
	queues := slices.Sorted(maps.Keys(byQueue))
	shifts := []time.Duration{0, -1, 1, time.Second, -time.Hour, 400 * 24 * time.Hour}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 1000 {
		queue := queues[random.IntN(len(queues))]
		near := [][]event{byQueue[queue], h.events}[random.IntN(2)]
		at := near[random.IntN(len(near))].Time.Add(shifts[random.IntN(len(shifts))])
		var want, got *braid.Offset
		if first := slices.IndexFunc(byQueue[queue], func(e event) bool { return !e.Time.Before(at) }); first >= 0 {
			want = &byQueue[queue][first].Offset
		}
		offset, found, err := h.store.Queue("files", queue).OffsetAt(h.Context(), at)
		check(h.T, err)
		if found {
			got = &offset
		}
		h.equal(got, want, "the offset of %s at %s", queue, at)
		if i%(cliSample/10) == 0 && !h.rebuilt {
			h.equal(seekOffset(h.T, h.dir, "files", queue, at), want, "seek in %s to %s", queue, at)
		}
	}
}

func seekOffset(t *testing.T, dir, topic, queue string, at time.Time) *braid.Offset {
	out := storeOutput(t, nil, "seek", "--dir", dir, "--topic", topic, "--queue", queue, "--time", timetext.Format(at), "--json")
	return decodeLines[seekRow](t, out)[0].Offset
}

func TestKafkaTimeCases(t *testing.T) {
	type moment struct {
		Millis int64 `json:"time_ms"`
		Offset *braid.Offset
	}
	var cases []struct {
		Name, Kind       string
		Records, Queries []moment
	}
	text, err := os.ReadFile(shareddata.Path(t, "cases.json"))
	check(t, err)
	check(t, json.Unmarshal(text, &cases))
	dir, asked := t.TempDir(), 0
	for _, c := range cases {
		if c.Kind != "time" {
			continue
		}
		var input strings.Builder
		for _, r := range c.Records {
			fmt.Fprintf(&input, `{"body":"v","time":%q}`+"\n", timetext.Format(time.UnixMilli(r.Millis)))
		}
		storeOutput(t, strings.NewReader(input.String()), "append", "--dir", dir, "--topic", "cases", "--queue", c.Name)
		for _, q := range c.Queries {
			if got := seekOffset(t, dir, "cases", c.Name, time.UnixMilli(q.Millis)); !reflect.DeepEqual(got, q.Offset) {
				t.Errorf("%s: the wrong offset at %d ms", c.Name, q.Millis)
			}
			asked++
		}
	}
	if asked == 0 {
		t.Error("there are no time cases")
	}
}
