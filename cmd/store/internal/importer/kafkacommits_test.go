package importer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/braidlog/braid"
)

const (
	commitsFile    = "__consumer_offsets-7/00000000000000000000.log"
	watermarksFile = "replication-offset-checkpoint"
	startsFile     = "log-start-offset-checkpoint"
)

// commitOf encodes a commit on t-0 with franz-go.
func commitOf(group string, version int16, offset int64) kmsg.Record {
	key := kmsg.OffsetCommitKey{Version: min(version, 1), Group: group, Topic: "t"}
	value := kmsg.OffsetCommitValue{Version: version, Offset: offset, LeaderEpoch: 3, CommitTimestamp: 5, ExpireTimestamp: 6}
	return kmsg.Record{Key: key.AppendTo(nil), Value: value.AppendTo(nil)}
}

func commitsAt(offset int64, records ...kmsg.Record) []byte {
	return batchOf(kmsg.RecordBatch{FirstOffset: offset}, records...)
}

func commitInTxn(offset, producer int64, record kmsg.Record) []byte {
	return batchOf(kmsg.RecordBatch{FirstOffset: offset, ProducerID: producer, Attributes: kafkaTransactional}, record)
}

func TestKafkaCommits(t *testing.T) {
	source := func(batches ...[]byte) files {
		return files{segment(0): plain(0, "a", "b", "c", "d", "e"), commitsFile: join(batches...)}
	}
	with := func(r kmsg.Record, value []byte) kmsg.Record { return kmsg.Record{Key: r.Key, Value: value} }
	g := commitOf("g", 3, 1)
	elsewhere := kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "t", Partition: 1}
	annotated := kmsg.OffsetCommitValue{Version: 4, Offset: 2, Metadata: "note"}
	annotated.UnknownTags.Set(9, make([]byte, 16))
	short := source(commitsAt(0, g))
	short[watermarksFile] = []byte("0\n2\n__consumer_offsets 7 3\n__consumer_offsets 8 1\n")
	runCases(t, OpenKafka, map[string]sourceCase{
		"versions": {source(commitsAt(0,
			commitOf("v0", 0, 0), commitOf("v1", 1, 1), commitOf("v2", 2, 2), commitOf("v3", 3, 3), commitOf("v4", 4, 4),
			kmsg.Record{Key: []byte("\x00\x02\x00\x01g"), Value: []byte("members")},
		)), []string{"v0 on t/0 at 0", "v1 on t/0 at 1", "v2 on t/0 at 2", "v3 on t/0 at 3", "v4 on t/0 at 4"}},
		"a reset": {source(commitsAt(0, commitOf("g", 0, 4), g)), []string{"g on t/0 at 1"}},
		"tombstones": {source(commitsAt(0, commitOf("a", 0, 4), with(commitOf("a", 3, 0), nil), with(g, nil), g)),
			[]string{"next=5\ng on t/0 at 1"}},
		"transactions": {source(
			commitsAt(0, commitOf("aborted", 3, 1), commitOf("open", 3, 1)),
			commitInTxn(2, 1, commitOf("committed", 3, 2)), commitInTxn(3, 2, commitOf("aborted", 3, 3)),
			commitInTxn(4, 3, commitOf("overtaken", 3, 4)), commitsAt(5, commitOf("overtaken", 3, 3)),
			marker(6, 1, markerCommit), marker(7, 2, markerAbort), marker(8, 3, markerCommit),
			commitInTxn(9, 1, commitOf("open", 3, 4)), commitsAt(10, commitOf("later", 3, 5)),
		), []string{
			"warning:", "open_commit=1", "aborted on t/0 at 1", "committed on t/0 at 2", "overtaken on t/0 at 3",
			"open on t/0 at 1", "later on t/0 at 5",
		}},
		"metadata and tags": {source(commitsAt(0, with(g, annotated.AppendTo(nil)))), []string{"warning:", "commit_metadata=1", "g on t/0 at 2"}},
		"past the end":      {source(commitsAt(0, commitOf("g", 3, 9))), []string{"warning:", "g on t/0 at 5"}},
		"left out": {source(commitsAt(0,
			commitOf("", 3, 1), commitOf("negative", 3, -1), commitOf("future", 5, 1), with(g, g.Value[:9]),
			kmsg.Record{Key: elsewhere.AppendTo(nil), Value: g.Value},
		)), []string{"warning:", "left out 2 cursors: with a negative", "left out 2 cursors: whose last", "left out 1 cursor: on a partition"}},
		"damaged":      {source(flip(commitsAt(0, g), -2), commitsAt(1, g)), []string{"warning:", "get no cursors", "checksum", "imported=5"}},
		"lost commits": {short, []string{"warning:", "offsets 1 to 2 are missing", "offsets-8 is missing", "g on t/0 at 1"}},
		"share groups": {files{segment(0): nil, "__share_group_state-0/x": nil, "__share_group_state-1/x": nil},
			[]string{"warning:", "left out 2 directories: the progress of share groups"}},
	})
}

func TestKafkaCommitsFromAnotherBroker(t *testing.T) {
	s, coordinator := newStore(t), files{commitsFile: commitsAt(0, commitOf("g", 3, 1))}.write(t)
	expect(t, importTwice(t, s, OpenKafka, coordinator), "warning:", "cursor_elsewhere=1")
	expect(t, importTwice(t, s, OpenKafka, files{segment(0): plain(0, "a", "b")}.write(t)), "imported=2")
	expect(t, importTwice(t, s, OpenKafka, coordinator), "g on t/0 at 1")
}

func TestKafkaSettingsAndUnknownStart(t *testing.T) {
	const unknown = "the log start offset is unknown"
	source := files{segment(0): plain(0, "a", "b")}
	expect(t, importTwice(t, newStore(t), OpenKafka, filepath.Join(source.write(t), "t-0")), unknown)
	source[startsFile] = []byte("0\n0\n")
	got := importTwice(t, newStore(t), OpenKafka, filepath.Join(source.write(t), "t-0"))
	expect(t, got, "topic_settings=1", "settings of topics are not imported, so nothing expires")
	if strings.Contains(got, unknown) {
		t.Errorf("with a checkpoint:\n%s", got)
	}
}

func TestKafkaMissingOffsets(t *testing.T) {
	saved := []byte("0\n1\nt 0 4\n")
	intact := files{segment(0): plain(0, "a", "b", "c", "d"), watermarksFile: saved}.write(t)
	for name, c := range map[string]sourceCase{
		"short log":      {files{segment(0): plain(0, "a"), watermarksFile: saved}, []string{"offsets 1 to 3", "missing=3"}},
		"recovery point": {files{segment(0): nil, "recovery-point-offset-checkpoint": saved}, []string{"offsets 0 to 3"}},
		"no directory":   {files{"meta.properties": nil, watermarksFile: saved}, []string{"t-0 is missing", "offsets 0 to 3"}},
	} {
		for _, filled := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", filled), func(t *testing.T) {
				t.Parallel()
				s := newStore(t)
				expect(t, importTwice(t, s, OpenKafka, c.source.write(t)), append([]string{"warning:"}, c.want...)...)
				if filled {
					expect(t, importTwice(t, s, OpenKafka, intact), "t/0[0:a 1:b 2:c 3:d] next=4")
				}
				expectAppendAt(t, s, "0", 4)
				expectAppendAt(t, s, "0", 5)
				expectAppendAt(t, s, "1", 0)
				if !filled {
					expect(t, importTwice(t, s, OpenKafka, intact), "warning:", "imported=0", "gone=")
				}
			})
		}
	}
	runCases(t, OpenKafka, map[string]sourceCase{
		"being deleted": {files{"meta.properties": nil, "t-0.0f-delete/x": nil, watermarksFile: saved},
			[]string{"warning:", "imported=0\nleftover_partition=1\n"}},
		"never written": {files{"meta.properties": nil, watermarksFile: []byte("0\n1\nt 0 0\n")}, nil},
	})
}

func expectAppendAt(t *testing.T, s *braid.Store, queue string, want braid.Offset) {
	t.Helper()
	got, err := s.Queue("t", queue).Append(t.Context(), braid.Message{Body: []byte("new")})
	if err != nil || got.Offset != want {
		t.Fatalf("an append to queue %s gets offset %d, not %d: %v", queue, got.Offset, want, err)
	}
}

func TestReservedOffsetsLast(t *testing.T) {
	dir := t.TempDir()
	session := func(use func(*braid.Store)) {
		s, err := braid.Open(dir, braid.Options{Async: true})
		check(t, err)
		use(s)
		check(t, s.Close())
	}
	source := files{"meta.properties": nil, watermarksFile: []byte("0\n2\nt 0 87\nt 1 5\n")}.write(t)
	session(func(s *braid.Store) {
		expect(t, transcript(t, s, OpenKafka, source), "warning:")
		check(t, s.Compact(t.Context(), ""))
	})
	session(func(s *braid.Store) {
		expectAppendAt(t, s, "0", 87)
		check(t, s.Rebuild(t.Context()))
		expectAppendAt(t, s, "1", 5)
	})
}

func TestNextLiesAfterReservedOffsets(t *testing.T) {
	ctx, s := t.Context(), newStore(t)
	source := files{segment(0): plain(0, "a"), watermarksFile: []byte("0\n2\nt 0 87\nt 1 5\n")}.write(t)
	expect(t, importTwice(t, s, OpenKafka, source), "warning:", "t/0[0:a] next=87")
	for _, want := range []braid.QueueInfo{
		{Topic: "t", Queue: "0", First: 0, Next: 87, Messages: 1, Reserved: 86},
		{Topic: "t", Queue: "1", First: 5, Next: 5, Reserved: 5},
	} {
		q, end := s.Queue("t", want.Queue), braid.Offset(want.Messages)
		info, err := q.Info(ctx)
		want.LastTime = info.LastTime
		if err != nil || info != want {
			t.Fatalf("the queue is %+v, not %+v: %v", info, want, err)
		}
		check(t, q.Cursor("g").Commit(ctx, info.Next))
		if at, err := q.Cursor("g").Info(ctx); err != nil || at.Offset != end {
			t.Errorf("a commit of Next moves the cursor to %d, not %d: %v", at.Offset, end, err)
		}
		if err := q.Cursor("g").Commit(ctx, info.Next+1); !errors.Is(err, braid.ErrInvalid) {
			t.Errorf("a commit past Next: %v", err)
		}
		if _, err := q.Append(ctx, braid.Message{}, braid.ExpectNext(end)); !errors.Is(err, braid.ErrConflict) {
			t.Errorf("an append that expects a reserved offset: %v", err)
		}
		if got, err := q.Append(ctx, braid.Message{}, braid.ExpectNext(info.Next)); err != nil || got.Offset != info.Next {
			t.Errorf("an append that expects %d gets %d: %v", info.Next, got.Offset, err)
		}
		if info, err := q.Info(ctx); err != nil || info.Next != want.Next+1 || info.Reserved != 0 {
			t.Errorf("after the append the queue is %+v: %v", info, err)
		}
	}
}

// A countdown is a context that ends once it has been asked so many times whether it has.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	c.left--
	if c.left < 0 {
		return context.Canceled
	}
	return nil
}

// checkInterruptions stops an import at each point in turn, and expects a second run to finish it.
func checkInterruptions(t *testing.T, open func(string) (Source, error), source files, wants ...string) {
	t.Parallel()
	dir := source.write(t)
	for left, stopped := 0, true; stopped; left++ {
		t.Run(fmt.Sprint(left), func(t *testing.T) {
			stopped = false
			s := newStore(t)
			src, err := open(dir)
			check(t, err)
			_, err = Run(&countdown{t.Context(), left}, s, src, Options{})
			stopped = err != nil
			expect(t, transcript(t, s, open, dir), wants...)
		})
	}
}

func TestInterruptedKafkaImportGetsItsCursors(t *testing.T) {
	source := files{segment(3): plain(3, "a", "b"), commitsFile: commitsAt(0, commitOf("f", 3, 3), commitOf("g", 3, 4))}
	checkInterruptions(t, OpenKafka, source, "t/0[3:a 4:b] next=5\nf on t/0 at 3\ng on t/0 at 4\n")
}

func FuzzKafkaCommits(f *testing.F) {
	for version := range int16(latestCommitVersion + 1) {
		r := commitOf("g", version, 1)
		f.Add(r.Key, r.Value, []byte("0\n1\nt 0 4\n"))
	}
	f.Fuzz(func(t *testing.T, key, value, checkpoint []byte) {
		checkBytes(t, OpenKafka, files{
			segment(0): plain(0, "a"), commitsFile: commitsAt(0, kmsg.Record{Key: key, Value: value}), watermarksFile: checkpoint,
		})
	})
}
