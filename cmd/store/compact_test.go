package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/testkit/shareddata"
)

func TestCompactedFileHistoryIsGitsTree(t *testing.T) {
	packed, err := os.ReadFile(shareddata.Path(t, "file-history/events.jsonl.gz"))
	check(t, err)
	tree, err := os.ReadFile(shareddata.Path(t, "file-history/final.tsv"))
	check(t, err)
	h := &history{T: t, dir: t.TempDir()}
	storeOutput(t, nil, "config", "--dir", h.dir, "--topic", "files", "cleanup.policy=compact", "delete.retention.ms=0")
	h.load(packed)
	next := h.nextOffsets()
	h.checkKeyedState(string(tree), next)

	first := decodeLines[ops.Compaction](t, storeOutput(t, nil, "compact", "--dir", h.dir, "--json"))[0]
	second := decodeLines[ops.Compaction](t, storeOutput(t, nil, "compact", "--dir", h.dir, "--json"))[0]
	if first.MessagesBefore != 21_659 || second.MessagesAfter != 2575 || second.BytesAfter > first.BytesBefore/4 {
		t.Errorf("the runs report %+v and %+v", first, second)
	}
	h.checkTree(string(tree), next)
	h.rebuildFromLogAlone()
	h.checkTree(string(tree), next)
}

func (h *history) nextOffsets() map[string]braid.Offset {
	next := map[string]braid.Offset{}
	for _, q := range decodeLines[queueRow](h.T, storeOutput(h.T, nil, "queues", "--dir", h.dir, "--json")) {
		next[q.Queue] = q.Next
	}
	return next
}

// checkKeyedState holds the keys of all queues against lines of a path and a blob.
func (h *history) checkKeyedState(tree string, queues map[string]braid.Offset) {
	var files []string
	for queue := range queues {
		out := storeOutput(h.T, nil, "keys", "--dir", h.dir, "--topic", "files", "--queue", queue, "--json")
		last := ""
		for _, e := range decodeLines[event](h.T, out) {
			if e.Key <= last || e.Body == nil {
				h.Fatalf("after the key %q comes %+v", last, e)
			}
			last = e.Key
			files = append(files, e.Key+"\t"+*e.Body+"\n")
		}
	}
	slices.Sort(files)
	h.equal(files, slices.Sorted(strings.Lines(tree)), "the keys")
}

// checkTree holds the store against lines of a path and a blob, and each survivor against the event
// that it was appended as.
func (h *history) checkTree(tree string, next map[string]braid.Offset) {
	h.Helper()
	appended := map[braid.ID]event{}
	for _, e := range h.events {
		appended[e.ID] = e
	}
	var files []string
	for _, e := range h.query("read") {
		h.equal(e, appended[e.ID], "the survivor %s", e.ID)
		if e.Body == nil {
			h.Fatalf("the tombstone of %s is left", e.Key)
		}
		files = append(files, e.Key+"\t"+*e.Body+"\n")
	}
	slices.Sort(files)
	h.equal(files, slices.Sorted(strings.Lines(tree)), "the files")
	h.equal(h.nextOffsets(), next, "the next offsets")
	storeOutput(h.T, nil, "verify", "--dir", h.dir)
}

type compactionCase struct {
	Name, Kind string
	Records    []struct {
		Key, Value *string
		Millis     int64 `json:"time_ms"`
	}
	Surviving    []braid.Offset `json:"surviving_offsets"`
	AfterHorizon []braid.Offset `json:"surviving_offsets_after_delete_horizon"`
}

func TestKafkaCompactionCases(t *testing.T) {
	text, err := os.ReadFile(shareddata.Path(t, "cases.json"))
	check(t, err)
	var cases []compactionCase
	check(t, json.Unmarshal(text, &cases))
	if cases = slices.DeleteFunc(cases, func(c compactionCase) bool { return c.Kind != "compaction" }); len(cases) == 0 {
		t.Fatal("there are no compaction cases")
	}
	for _, c := range cases {
		t.Run(c.Name, c.run)
	}
}

func (c compactionCase) run(t *testing.T) {
	var input strings.Builder
	for _, r := range c.Records {
		check(t, json.NewEncoder(&input).Encode(map[string]any{"key": r.Key, "body": r.Value, "time": r.Millis}))
	}
	dir := t.TempDir()
	storeOutput(t, nil, "config", "--dir", dir, "cleanup.policy=compact")
	storeOutput(t, strings.NewReader(input.String()), "append", "--dir", dir, "--topic", "t")
	compactTo := func(when string, want []braid.Offset) {
		storeOutput(t, nil, "compact", "--dir", dir)
		var got []braid.Offset
		for _, e := range decodeLines[event](t, storeOutput(t, nil, "read", "--dir", dir, "--json")) {
			got = append(got, e.Offset)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got the offsets %d, want %d", when, got, want)
		}
	}
	compactTo("at first", c.Surviving)
	compactTo("before the delete horizon", c.Surviving)
	if c.AfterHorizon != nil {
		storeOutput(t, nil, "config", "--dir", dir, "delete.retention.ms=0")
		compactTo("after the delete horizon", c.AfterHorizon)
	}
}
