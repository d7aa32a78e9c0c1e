package importer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/braidlog/braid"
)

func index(base int64, kind string) string { return fmt.Sprintf("t-0/%020d.%s", base, kind) }

func TestKafka(t *testing.T) {
	a, b, zeros := plain(0, "a"), plain(1, "b"), make([]byte, 500)
	var codecs []byte
	for i, c := range kafkaCodecs {
		codecs = join(codecs, batchOf(kmsg.RecordBatch{FirstOffset: int64(i), Attributes: int16(i)}, values(string(c))...))
	}
	record := plain(5, "xerial")[kafkaHeaderBytes:]
	one, two := pack(codecSnappy, record[:3]), pack(codecSnappy, record[3:])
	codecs = join(codecs, batchOf(kmsg.RecordBatch{FirstOffset: 5, Attributes: 2, NumRecords: 1,
		Records: bigEndian([]byte(xerialMark), int32(1), int32(1), int32(len(one)), one, int32(len(two)), two)}))
	legacy := bigEndian(int64(0), int32(23), int32(5), int8(1), int8(0), int64(9), int32(-1), int32(1), int8('x'))
	bomb := batchOf(kmsg.RecordBatch{Attributes: 2, NumRecords: 1, Records: []byte("\xff\xff\xff\xff\x07")})
	damagedAt0 := []string{"error:", "0.log: byte 0: the source is damaged", "imported=0"}
	torn := []string{"warning:", "byte 69: the log ends in a torn write", "t/0[0:a] next=1"}
	runCases(t, OpenKafka, map[string]sourceCase{
		"codecs": {files{segment(0): codecs}, []string{"t/0[0:none 1:gzip 2:snappy 3:LZ4 4:zstd 5:xerial]"}},
		"transactions across segments": {files{
			segment(0): join(inTxn(0, 1, "a"), inTxn(1, 2, "b")),
			segment(2): join(inTxn(2, 1, "c"), marker(3, 1, markerAbort), inTxn(4, 1, "d"), marker(5, 2, markerCommit), marker(6, 1, markerCommit)),
		}, []string{"t/0[1:b 4:d] next=7", "aborted=2", "control=3"}},
		"empty batch": {files{segment(0): join(a, batchOf(kmsg.RecordBatch{FirstOffset: 4, LastOffsetDelta: 2, Attributes: kafkaTransactional | 1}))},
			[]string{"t/0[0:a] next=7"}},
		"empty partition": {files{segment(1 << 33): nil}, []string{"t/0[] next=8589934592"}},
		"preallocated":    {files{segment(0): join(a, zeros), segment(1): join(b, zeros)}, []string{"t/0[0:a 1:b] next=2"}},
		"high watermark":  {files{segment(0): join(a, b), "replication-offset-checkpoint": []byte("0\n1\nt 0 1\n")}, []string{"warning:", "offsets 1 to 1", "imported=2"}},
		"other directories": {files{
			segment(0): a, "meta.properties": nil, "t-1.0f-delete/x": nil, "t-0.0f-future/x": nil, "t-2.0f-stray/x": nil,
			"__consumer_offsets-3/x": nil, "__transaction_state-0/x": nil, "__cluster_metadata-0/x": nil, "lost+found/x": nil,
		}, []string{"warning:", "imported=1", "leftover_partition=3", "internal_partition=2", "not_partition=1"}},
		"cleaner's files": {files{
			segment(0): a, segment(1): b, segment(0) + ".swap": plain(1, "B"), segment(0) + ".deleted": a,
			segment(2): plain(2, "c"), segment(2) + ".cleaned": zeros, segment(2) + ".swap": plain(2, "C"),
		}, []string{"t/0[1:B 2:c]", "replaced_segment=5"}},
		"times and names": {files{segment(0): join(
			batchOf(kmsg.RecordBatch{FirstTimestamp: -1}, kmsg.Record{Headers: []kmsg.Header{{Key: "a\xff", Value: []byte("v")}}}),
			batchOf(kmsg.RecordBatch{FirstOffset: 1, FirstTimestamp: 1 << 60}, values("b")...),
			batchOf(kmsg.RecordBatch{FirstOffset: 2, FirstTimestamp: 5, MaxTimestamp: 77, Attributes: kafkaLogAppendTime}, values("c")...),
		)}, []string{"warning:", "time=-1 ", "{a\uFFFD v}", "time=253402300799999", "time=77 "}},
		"zeroed end of a rolled segment": {files{segment(0): join(inTxn(0, 1, "a"), zeros), segment(2): join(inTxn(2, 1, "b"), marker(3, 1, markerCommit))},
			[]string{"error:", "byte 69: the source is damaged: zeros stand where offsets 1 to 1", "imported=0"}},
		"zeroed segment":         {files{segment(0): zeros, segment(1): nil}, damagedAt0},
		"compacted gap":          {files{segment(0): a, segment(5): plain(7, "b")}, []string{"t/0[0:a 7:b]"}},
		"missing segment":        {files{segment(0): a, index(1, "index"): nil, segment(5): plain(5, "b")}, []string{"error:", "1.log, is missing, and with it offsets 1 to 4", "imported=0"}},
		"time index alone":       {files{segment(0): a, index(1, "timeindex"): nil, segment(5): nil}, []string{"error:", "1.log, is missing"}},
		"missing outer segments": {files{index(0, "index"): nil, segment(1): b, index(2, "index"): nil}, []string{"warning:", "0.log, is missing", "2.log, is missing", "t/0[1:b] next=2"}},
		"indexes left by the broker": {files{
			index(0, "index"): nil, segment(1): plain(1, "b", "c"), index(2, "index"): nil, index(3, "index"): nil, segment(3) + ".deleted": nil, segment(5): nil,
			"log-start-offset-checkpoint": []byte("0\n1\nt 0 1\n"),
		}, []string{"t/0[1:b 2:c] next=5"}},
		"base offset against the next batch":   {files{segment(0): join(a, flip(b, 5), plain(2, "c"))}, []string{"error:", "byte 138: the source is damaged", "imported=0"}},
		"base offset against the next segment": {files{segment(0): join(a, flip(b, 5)), segment(2): nil}, []string{"error:", "2.log: byte 0: the source is damaged", "imported=0"}},
		"base offset falls":                    {files{segment(0): join(a, plain(0, "b"))}, []string{"error:", "byte 69: the source is damaged"}},
		"torn first batch":                     {files{segment(9): plain(9, "a")[:30]}, []string{"warning:", "t/0[] next=9"}},
		"another program's log":                {files{segment(0): []byte("started at noon\n")}, []string{"error:", "not a Kafka log"}},
		"cut short":                            {files{segment(0): join(a, b[:40])}, torn},
		"half written":                         {files{segment(0): join(a, b[:14], zeros)}, torn},
		"last checksum":                        {files{segment(0): join(a, flip(b, -2))}, torn},
		"checksum":                             {files{segment(0): join(flip(a, -2), b)}, damagedAt0},
		"length":                               {files{segment(0): join(flip(a, 9), b)}, damagedAt0},
		"hole":                                 {files{segment(0): join(zeros, b)}, damagedAt0},
		"cut in the middle":                    {files{segment(0): a[:40], segment(1): b}, damagedAt0},
		"tiered segments":                      {files{segment(5): plain(5, "f"), "log-start-offset-checkpoint": []byte("0\n1\nt 0 2\n")}, []string{"warning:", "offsets 2 to 4 are left out", "t/0[5:f]"}},
		"damaged checkpoint":                   {files{segment(0): a, "log-start-offset-checkpoint": []byte("0\n1\nt 0 x\n")}, []string{"error:", "line 3"}},
		"magic 1":                              {files{segment(0): legacy}, []string{"error:", "byte 0: unsupported format", "(magic) 1"}},
		"bomb":                                 {files{segment(0): bomb}, []string{"error:", "byte 0", "more than the limit"}},
		"not Kafka":                            {files{"notes.txt": nil}, []string{"error:", "holds no Kafka log"}},
	})
}

func TestOpenTransactionIsImportedOnceCommitted(t *testing.T) {
	s, log := newStore(t), join(plain(0, "a"), inTxn(1, 7, "b"), plain(2, "c"))
	expect(t, transcript(t, s, OpenKafka, files{segment(0): log}.write(t)), "warning:", "t/0[0:a] next=1", "unstable=2")
	expect(t, transcript(t, s, OpenKafka, files{segment(0): join(log, marker(3, 7, markerCommit))}.write(t)), "t/0[0:a 1:b 2:c] next=4", "present=1")
}

func TestLogStartOffsetTrimsButNeverDeletes(t *testing.T) {
	source := files{segment(0): plain(0, "a", "b", "c")}
	earlier, fresh := newStore(t), newStore(t)
	expect(t, transcript(t, earlier, OpenKafka, source.write(t)), "imported=3")
	source["log-start-offset-checkpoint"] = []byte("0\n1\nt 0 2\n")
	partition := filepath.Join(source.write(t), "t-0")
	expect(t, transcript(t, earlier, OpenKafka, partition), "t/0[0:a 1:b 2:c]")
	expect(t, transcript(t, fresh, OpenKafka, partition), "t/0[2:c]", "below_start=2")
	if _, err := fresh.Queue("t", "0").After(t.Context(), 0, 1); !errors.Is(err, braid.ErrTrimmed) {
		t.Errorf("a read below the start gives %v", err)
	}
}

func TestRerunTellsDeletionFromConflict(t *testing.T) {
	s, dir := newStore(t), files{segment(0): plain(0, "a", "b", "c", "d")}.write(t)
	expect(t, transcript(t, s, OpenKafka, dir), "imported=4")
	check(t, s.Queue("t", "0").DeleteBefore(t.Context(), 1))
	_, err := s.Queue("t", "0").DeleteAt(t.Context(), 2)
	check(t, err)
	expect(t, transcript(t, s, OpenKafka, dir), "warning:", "imported=0", "gone=2", "present=2")
	expect(t, transcript(t, s, OpenKafka, files{segment(0): join(plain(0, "a"), plain(1, "x"))}.write(t)),
		"error:", "warning:", "byte 69: ", `another message at offset 1 of queue "0" in topic "t"`)
}

func TestRerunWarnsOfWhatItCannotAdd(t *testing.T) {
	s, source := newStore(t), files{segment(0): plain(0, "a"), segment(2): plain(2, "c")}
	expect(t, transcript(t, s, OpenKafka, source.write(t)), "imported=2")
	source[segment(1)] = plain(1, "b")
	expect(t, transcript(t, s, OpenKafka, source.write(t)), "warning:", "1.log: byte 0: a message is not in the store", "never imported", "new store", "gone=1")
}

func TestInterruptedImportGoesOn(t *testing.T) {
	var log []byte
	for i := range int64(40) {
		log = append(log, plain(i, string(make([]byte, windowBytes/8)))...)
	}
	s, dir := newStore(t), files{segment(0): log}.write(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	src, err := OpenKafka(dir)
	check(t, err)
	first, err := Run(ctx, s, src, Options{Progress: func(done, total int64) {
		if done > total*2/3 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || first.Imported == 0 || first.Imported == 40 {
		t.Fatalf("the interrupted import gives %+v, %v", first, err)
	}
	second, err := Run(t.Context(), s, src, Options{})
	if err != nil || first.Imported+second.Imported != 40 || second.Skipped[0] != (Skip{skipPresent, first.Imported}) {
		t.Fatalf("after %+v, the second import gives %+v, %v", first, second, err)
	}
}

func TestUnpackingStopsAtTheLimit(t *testing.T) {
	const limit = 1 << 16
	for _, c := range []codec{codecGzip, codecSnappy, codecLZ4, codecZstd, codecZlib} {
		u := unpacker{limit: limit}
		if _, err := u.unpack(c, pack(c, make([]byte, 64*limit))); !errors.Is(err, braid.ErrTooLarge) || cap(u.out) > 2*limit {
			t.Errorf("%s: %v, in %d bytes", c, err, cap(u.out))
		}
		if out, err := u.unpack(c, pack(c, make([]byte, limit))); err != nil || len(out) != limit {
			t.Errorf("%s: %d bytes, %v", c, len(out), err)
		}
	}
}

// checkBytes fails unless a source is taken, or refused for its content.
func checkBytes(t *testing.T, open func(string) (Source, error), source files) {
	src, err := open(source.write(t))
	if err == nil {
		err = Check(t.Context(), nil, src, Options{})
	}
	if err != nil && (!isAboutContent(err) || isFlaw(err) && !errors.Is(err, ErrDamaged)) {
		t.Fatal(err)
	}
}

func FuzzKafka(f *testing.F) {
	f.Add(join(inTxn(0, 1, "a"), marker(1, 1, markerAbort), plain(2, "b")), false)
	for i := range kafkaCodecs {
		f.Add(batchOf(kmsg.RecordBatch{Attributes: int16(i)}, values("a", "b")...), true)
	}
	f.Fuzz(func(t *testing.T, log []byte, seal bool) {
		if seal && len(log) >= kafkaHeaderBytes { // or no change would get past the checksum
			log = sealed(join(log))
		}
		checkBytes(t, OpenKafka, files{segment(0): log})
	})
}
