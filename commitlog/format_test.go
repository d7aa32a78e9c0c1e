package commitlog

import (
	"encoding/hex"
	"errors"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/format"
)

// The golden bytes are what stores on disk hold. A change to them needs a new format.Version.
const (
	goldenHeader = `
		42524149444c4f47 02000000          # magic, version
		30313233343536373839616263646566   # store id
		0000000000000000 17f3a37a          # base, CRC`
	goldenLaden = `
		70fbb36c 44000000 dd98 03 3f       # at 40: CRC, size, check, message, all fields
		00000000 00002a36fe9c9717          # lag, stored at
		03 740071 ac02                     # queue, offset
		02 feffffffffffffff 05000000       # time, in full
		01 6b  02 0161 00  03 746167       # key, lookup keys, tag
		03 0168 0276 0168 00 0165 01       # headers: a value, a null and an empty one
		626f6479                           # body`
	goldenTombstone = `
		3c49de11 1d000000 76ac 83 00       # at 108: a message with no field, which ends the batch
		44000000 00002a36fe9c9717
		03 740071 00`
	goldenEnd = `
		28e6e68e 18000000 630a 82 00       # at 137: the seal
		00000000 00002a36fe9c9717
		3de2e0560612b908                   # the trailer`
	goldenDurable = `
		8900000000000000 8f75bd4397ee3b43  # position 137, and its check
		d100000000000000 75b3ebd31dca6c72  # position 209, which counts`
	goldenTable = `
		6c00000000000000 28000000 fdee49d2 # position 108 is at byte 40
		a900000000000000 45000000 28adc796 # the end, and the table's fileOffset
		2900000000000000 0100000000000000  # a lifetime: from length 41 at time 1
		6d00000000000000 0200000000000000  # to length 109 at time 2
		0100000000000000 0300000000000000  # and the earliest and the latest time within
		a900000000000000 d100000000000000  # end, as of
		00002a36fe9c9717                   # cleaned at
		02000000 3967eb0a 0100             # runs, the lifetimes' CRC and number
		5032 4675a029                      # magic, CRC`
)

func mustMatchGolden(t *testing.T, got []byte, golden ...string) {
	t.Helper()
	want := regexp.MustCompile(`#.*|\s`).ReplaceAllString(strings.Join(golden, "\n"), "")
	if hex.EncodeToString(got) != want {
		t.Errorf("the format has changed:\n got %x\nwant %s", got, want)
	}
}

func TestGoldenSegments(t *testing.T) {
	bothModes(t, 1024, func(t *testing.T, c WriterConfig) {
		r := newRig(t, c)
		tombstone := message("")
		tombstone.Body = nil
		records := r.batch(laden(), tombstone)
		r.sync()
		r.roll()
		mustMatchGolden(t, r.image()[testDir+"/00000000000000000000"], goldenHeader, goldenLaden, goldenTombstone, goldenEnd)
		got, _, err := replayAll(r.image().open(t))
		must(t, err)
		got.mustBe(t, "replay", records...)

		must(t, r.rewrite(records[1:]))
		const packedName = "/00000000000000000000-00000000000000000169-00000000000000000209"
		mustMatchGolden(t, r.image()[testDir+packedName], goldenHeader, goldenTombstone, goldenTable)
		mustMatchGolden(t, r.image()[testDir+"/durable"], goldenDurable)
	})
}

func TestGoldenTimes(t *testing.T) {
	for golden, at := range map[string]Time{
		"000000000000":                 {},
		"a80f00000000":                 {1, 2e6},
		"0528 6bee 00000000":           {1, 1},
		"9cf5ffffffff":                 {millisSecEnd - 1, 999e6},
		"fd4f1a9affffffff":             {nanosSecEnd - 1, 1e9 - 1},
		"02 82bee01201000000 01000000": {nanosSecEnd, 1},
		"02 f1d24d6210000000 00000000": {millisSecEnd, 0},
		"02 ffffffffffffffff 00000000": {-1, 0},
	} {
		b := at.appendTo(nil)
		mustMatchGolden(t, b, golden)
		if got, n := timeAt(b); got != at || n != len(b) || n != timeBytes[at.form()] {
			t.Errorf("%v reads back as %v, in %d of %d bytes", at, got, n, len(b))
		}
	}
}

func TestGoldenEnvelope(t *testing.T) {
	held := Record{Kind: KindScheduled, Queue: "\x01s\x00", Offset: 1, Tag: "t", Envelope: []byte("to"), Body: []byte("b")}
	mustMatchGolden(t, append([]byte{held.fields()}, held.appendFields(nil)...), "68  03 017300 01  01 74  02 746f  62")
	r := newRig(t, writerConfig(1024, false))
	records := r.batch(held)
	got, _, err := replayAll(r.image().open(t))
	must(t, err)
	got.mustBe(t, "replay", records...)
}

func TestKindNumbersAreFrozen(t *testing.T) {
	want := []string{
		"kind 0", "witness", "seal", "message", "settings", "stub", "dead", "trim", "drop", "compacted",
		"restamp", "erase", "erased", "cursor", "receipt", "scheduled", "begin", "prepared", "commit", "abort", "epoch", "timeline", "retire",
		"droplist", "deadkey", "kind 25",
	}
	for number, name := range want {
		if got := Kind(number).String(); got != name {
			t.Errorf("kind %d is %q, want %q", number, got, name)
		}
	}
}

func TestNewerSegmentIsRefusedByName(t *testing.T) {
	r := newRig(t, writerConfig(1024, false))
	first := r.put("old")
	r.roll()
	second := r.put("new")
	for i, s := range r.log.names() {
		im := r.image()
		header := im[pathOf(s)]
		le.PutUint32(header[8:], format.Version+1)
		le.PutUint32(header[36:], crc32.Checksum(header[:36], castagnoli))

		l, ignore := im.open(t), Visitor{new(history).add, func(Flaw) error { return nil }}
		refusals := map[string]error{"WalkFile": WalkFile(l.fs, pathOf(s), ignore)}
		_, _, refusals["Replay"] = replayAll(l)
		_, refusals["Survey"] = l.Survey(Origin, ignore)
		_, refusals["Read"] = read(l, []Record{first, second}[i].Location)
		if i == 0 {
			_, refusals["Identify"] = Identify(l.fs, testDir)
		}
		for call, err := range refusals {
			if !errors.Is(err, errs.NewerFormat) || !strings.Contains(err.Error(), s.String()+" is in format version 3") {
				t.Errorf("%s of %v: got %v, want a refusal that names the file and the version", call, s, err)
			}
		}
	}
}

func TestResolve(t *testing.T) {
	plain := func(base Position) string { return Segment{Base: base}.String() }
	packed := func(base, end, asOf Position) string { return Segment{Base: base, End: end, AsOf: asOf}.String() }
	part := func(end, asOf Position, part int, keepsAll bool) string {
		return Segment{End: end, AsOf: asOf, Part: part, Parts: 2, KeepsAll: keepsAll}.String()
	}
	for name, c := range map[string]struct{ current, obsolete, ignored []string }{
		"plain segments are all current": {current: []string{plain(0), plain(100), plain(200)}},
		"a packed segment replaces its range": {
			current:  []string{plain(0), packed(100, 300, 350), plain(300)},
			obsolete: []string{plain(100), plain(200)},
		},
		"the later cleaning wins": {current: []string{packed(0, 100, 900)}, obsolete: []string{packed(0, 100, 500)}},
		"the wider cleaning wins": {
			current:  []string{packed(0, 300, 400), packed(300, 400, 400)},
			obsolete: []string{packed(0, 100, 400), packed(100, 200, 300), plain(200)},
		},
		"a sorted segment replaces a packed one of its range": {
			current: []string{part(100, 200, 0, true), part(100, 200, 1, true)}, obsolete: []string{packed(0, 100, 200)},
		},
		"each part has its own successor": {
			current:  []string{part(100, 200, 0, false) + ".r1", part(100, 300, 1, true)},
			obsolete: []string{part(100, 200, 0, true), part(100, 200, 1, true)},
		},
		"the later revision wins": {
			current: []string{packed(0, 100, 200) + ".r10"}, obsolete: []string{packed(0, 100, 200) + ".r9", packed(0, 100, 200)},
		},
		"some parts replace nothing":          {current: []string{plain(0)}, obsolete: []string{part(100, 200, 1, true)}},
		"a lost part leaves the others":       {current: []string{part(100, 200, 1, true), plain(100)}},
		"an unfinished file replaces nothing": {current: []string{plain(0)}, obsolete: []string{plain(0) + ".tmp"}},
		"other files are left alone": {ignored: []string{
			pendingName, "notes.tmp", "100", plain(0) + ".log", "99999999999999999999", plain(0) + "-" + plain(100),
			packed(100, 100, 200), packed(0, 200, 100), part(100, 200, 2, true), packed(0, 100, 200) + ".sorted-01-of-2",
			plain(0) + ".r1", packed(0, 100, 200) + ".r0", packed(0, 100, 200) + ".r-1",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			found := resolve(slices.Concat(c.obsolete, c.ignored, c.current))
			var current []string
			for _, s := range found.current {
				current = append(current, s.String())
			}
			if !slices.Equal(current, c.current) || !slices.Equal(found.obsolete, c.obsolete) {
				t.Errorf("got current %v and obsolete %v, want %v and %v", current, found.obsolete, c.current, c.obsolete)
			}
		})
	}
}

func TestIdentifySurvivesAnyOneBadByteOfTheOnlyHeader(t *testing.T) {
	im := newRig(t, writerConfig(1024, false)).image()
	for fileOffset := range segmentHeaderBytes {
		if id, err := Identify(im.flipped(Segment{}, fileOffset).disk(t), testDir); id != testID || err != nil {
			t.Errorf("byte %d: got %q, %v", fileOffset, id, err)
		}
	}
	foreign := image{pathOf(Segment{}): []byte(strings.Repeat("another program's log ", 4))}
	if _, err := Identify(foreign.disk(t), testDir); !errors.Is(err, errs.NotStore) {
		t.Errorf("a foreign file: got %v, want %v", err, errs.NotStore)
	}
}
