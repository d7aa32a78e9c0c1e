package viewset_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/keyorder"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/internal/view/viewtest"
	"github.com/braidlog/braid/timeindex"
)

const goldenQueue commitlog.QueueName = "t\x00a"

var goldenCursor = cursors.ID{Group: "g", Queue: goldenQueue}

// goldenRecords has a little for each view. The nth is at position 256n, and has 32 bytes.
func goldenRecords() []commitlog.Record {
	records := []commitlog.Record{
		{Kind: commitlog.KindSettings, Queue: "t\x00", Headers: []commitlog.Header{{Key: "index.interval.bytes", Value: []byte("64")}, {Key: "retention.ms"},
			{Key: "cleanup.policy", Value: []byte("compact")}}},
		{Kind: commitlog.KindMessage, Queue: goldenQueue, Offset: 1, Time: commitlog.Time{Sec: 5}, Key: []byte("k"), Tag: "red"},
		{Kind: commitlog.KindMessage, Queue: goldenQueue, Offset: 2, Time: commitlog.Time{Sec: 9, Nsec: 1}, LookupKeys: [][]byte{[]byte("k")},
			Expires: 3e9 + 1},
		{Kind: commitlog.KindMessage, Queue: goldenQueue, Offset: 7, Time: commitlog.Time{Sec: 3}, Key: []byte("k"),
			KeyIsDedupeKey: true},
		{Kind: commitlog.KindDead, Queue: goldenQueue, StoredAt: 6, Body: []byte{2, 1}},
		{Kind: commitlog.KindTrim, Queue: goldenQueue, StoredAt: 7, Offset: 1},
		cursors.Record(goldenCursor, cursors.Value{Offset: 2, Retry: cursors.Retry{Attempts: 3}}, cursors.Join{At: 0x600, From: 1}),
		{Kind: commitlog.KindScheduled, Queue: pending.Scheduled, Offset: 4, Envelope: pending.Envelope{Due: commitlog.Time{Sec: 9, Nsec: 1}, Queue: goldenQueue}.Encode()},
		new(pending.Transaction{Name: "x", Deadline: commitlog.Time{Sec: -2}}).Record(),
	}
	for i := range records {
		records[i].Location = commitlog.Location{Position: commitlog.Position(256 * (i + 1)), Size: 32}
	}
	return records
}

// A golden is what a view writes for goldenRecords: the value of a table's one row or, with no key,
// a file's whole contents. Stores on disk hold these bytes, so a change needs a new format version.
type golden struct {
	name string
	key  commitlog.QueueName
	hex  string
}

var goldens = []golden{
	{settings.Name, "t\x00", hex.EncodeToString([]byte("index.interval.bytes 256 64\ncleanup.policy 256 compact\nretention.ms 256 -\n# 0 0 0\n"))},
	{compaction.Name, goldenQueue, `
		0200000000000000 0300000000000000                                       # dead from, to
		0005000000000000 20000000 06000000 0600000000000000 0000000000000000    # position, size, kind, stored at, offset
		0006000000000000 20000000 07000000 0700000000000000 0100000000000000
		0100000000000000 0000000000000000 0000000000000000 02000000 00000000    # start, dropped, compacted, refs, tallies`},
	{consumequeue.Name, goldenQueue, `
		0000210420200000180400        # three times 10 bits of position, the dedupe bit, 6 of size and 12 of tag hash
		16                            # 3 bits say that offset 1 + 6, and 2 bits that entry 2, follows a gap
		0a 66                         # the widths; tagged and irregular
		8004 03 01 08 01 03 09        # base, entries, first, next, jumps, their offsets' bits; the header's length`},
	{timeindex.Name, goldenQueue, `
		0100000000000000 01000000 400000c0                     # first, last - first, sorted, peak and bytes
		0900000000000000 01000000 0900000000000000 01000000    # latest, cover
		07 00 41 03 00000000                                   # the last span, in its short form`},
	{indexfile.Name, "", `
		cbed1f002eb73f01b0dcfe0c10    # three times 20 bits of queue, the dedupe bit, 3 of second and 10 of position
		0000 0200 0300                # a slot for the key and one for the lookup key; the count
		0000001002000000 0000020000001140 0000000000000200 0000004104100000    # filter
		1ca62eb73f000000 1da62eb73f000000 0002000000000000 0004000000000000    # groups, positions
		03000000 09000000 0300 0200 0000 0300                                  # seconds, entries, groups, crowded, flags
		01000000                                                               # parts`},
	{keyorder.Name, "", `
		8002 40 00 00 1032547698badcfe 04 09          # where the view began to take the topic; its hash; the lengths
		8008 41 07 8004 41 01 7400 6100 6b 08 05      # two versions: position, size and tombstone, offset; the key
		1e000000 1e5397db 0f5397db 1e5397db 00000000 00000000 0f5397db         # groups and slots, as for the cursors
		0000000000000000 0000000000000000 4000080000002202 0000000000008000    # filter
		02000000 06000000 00000000`},
	{pending.ExpiriesName, "", `
		0300000000000000 01000000 0003000000000000 10325476 10325476    # by time: due, position, topic, queue
		0300000000000000 01000000 0003000000000000 10325476 10325476    # by queue
		0100000000000000 0000000000000000                               # entries by time; all are dead up to`},
	{cursors.Name, "", `
		800e 20 0c 00 03 00 8002 02 # position, size, attempts and holder, serial, offset + 1, stored at, join
		67 6700 7400 61 0a 06       # by group: the key, and the lengths
		800e 20 0c 00 03 00 8002 02
		71 7400 6100 67 0a 06       # by queue
		24000000                    # the end of the one group of rows
		24a62eb7 12a62eb7 24a62eb7 00000000 00000000 12a62eb7  # slots: the rows from the last on, and their heads
		0000000000000000 0000000000000000 4000080000002202 0000000000008000    # filter
		02000000 06000000 00000000  # rows, slots, bytes of prefixes`},
	{pending.ScheduleName, "", `
		0900000000000000 01000000 0400000000000000 10325476 10325476    # by time: due, offset, topic, queue
		0900000000000000 01000000 0400000000000000 10325476 10325476    # by queue
		0100000000000000                                                # entries by time`},
	{pending.DeadlinesName, "", `
		feffffffffffffff 00000000 0000000000000000 10325476 10325476
		feffffffffffffff 00000000 0000000000000000 10325476 10325476
		0100000000000000`},
	{retired.Name, "", `
		a8a6293481601dfcbbef6b05 0009    # its topic, and the position of the drop mark
		c592659be7ec76e4a0ae0dbf 0500    # the queue, and its next offset
		e5e880dc6d49714d03323ad4 0009    # the topics that have no queue left
		02                               # width
		0102030405060708090a0b0c 07      # an imported set: its one entry,
		ff000000000000000000000000000000 # its key,
		0d00000000000000 81              # the bytes of its entries, and its width with the flag`},
	{timeline.Name, "", `0300000000000000 2800000000000000 000a000000000000 07000000    # number, parent's end, start, id`},
}

func (g golden) value(t testing.TB) []byte {
	b, err := hex.DecodeString(regexp.MustCompile(`#.*|\s`).ReplaceAllString(g.hex, ""))
	must(t, err)
	return b
}

func (g golden) contents(value []byte) []byte {
	if g.key == "" {
		return value
	}
	return viewtest.OneRow(g.key, value)
}

// goldenStore returns a disk with the views of goldenRecords, and its checkpoint.
func goldenStore(t testing.TB) (*simfs.Disk, *checkpoint.Checkpoint) {
	disk := viewtest.NewDisk()
	set := maker(disk, viewtest.Constant).Empty()
	defer set.Close()
	for _, r := range goldenRecords() {
		if !r.Queue.Internal() {
			set.Apply(view.One(&r))
			continue
		}
		for _, v := range []view.View{set.Cursors.Lifecycle(), set.Schedule.Lifecycle(), set.Deadlines.Lifecycle()} { // the others treat it as a message
			v.Apply(view.One(&r))
		}
	}
	set.Retired.Lifecycle().Apply(set.Retired.Records([]retired.Queue{{Name: "t\x00gone", Next: 5, DroppedAt: 0x900, Vanishes: true}}))
	imported := map[retired.Digest]commitlog.Offset{{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}: 7}
	set.Retired.Lifecycle().Apply(retired.Part{Key: retired.Key{0xff}, Next: imported}.Records())
	begins := timeline.Timeline{Number: 3, ID: 7, ParentEnd: commitlog.Origin}.Record()
	begins.Position = 0xa00
	set.Apply(view.One(&begins))
	set.Freeze()
	must(t, set.Flush(nil))
	return disk, set.Describe(viewtest.ID)
}

func firstFile(name string) string { return "/" + name + "/000000000001" }

func saltOf(c *checkpoint.Checkpoint, name string) uint32 {
	files, _ := c.Files(name)
	return files[0].Salt
}

func TestGoldenFiles(t *testing.T) {
	disk, c := goldenStore(t)
	if len(c.Views) != len(goldens) {
		t.Fatalf("there are %d views and %d goldens", len(c.Views), len(goldens))
	}
	for _, g := range goldens {
		got, want := disk.Files()[firstFile(g.name)], viewtest.Seal(g.name, 2, saltOf(c, g.name), g.contents(g.value(t)))
		if !bytes.Equal(got, want) {
			t.Errorf("the format of %s has changed:\n got %x\nwant %x", g.name, got, want)
		}
	}
}

func TestOnlyTheCheckpointsOwnFileOpens(t *testing.T) {
	for _, g := range goldens {
		disk, c := goldenStore(t)
		path, salt, contents := firstFile(g.name), saltOf(c, g.name), g.contents(g.value(t))
		whole := disk.Files()[path]
		for what, file := range map[string]struct {
			bytes []byte
			want  error
			says  string
		}{
			"a newer version":     {viewtest.Seal(g.name, 3, salt, contents), errs.NewerFormat, "000000000001 is in format version 3"},
			"an older version":    {viewtest.Seal(g.name, 1, salt, contents), view.ErrOlderFormat, "000000000001"},
			"another salt":        {viewtest.Seal(g.name, 2, salt+1, contents), view.ErrDamaged, "000000000001 at byte"},
			"another view's file": {viewtest.Seal("other", 2, salt, contents), view.ErrDamaged, "000000000001 at byte"},
			"a lost start":        {whole[1:], view.ErrDamaged, "000000000001 at byte"},
			"a lost end":          {whole[:len(whole)-1], view.ErrDamaged, "000000000001 at byte"},
			"an empty file":       {nil, view.ErrDamaged, "000000000001 at byte"},
		} {
			must(t, vfs.WriteFile(disk, path, file.bytes))
			if _, err := maker(disk, viewtest.Constant).At(c); !errors.Is(err, file.want) || !strings.Contains(err.Error(), file.says) {
				t.Errorf("%s, %s: got %v, want %v", g.name, what, err, file.want)
			}
			if open := disk.InUse(); len(open) > 0 {
				t.Errorf("%s, %s: %v stay mapped", g.name, what, open)
			}
		}
	}
}
