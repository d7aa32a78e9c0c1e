package properties_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/cmd/store/internal/properties"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewtest"
)

// FuzzText serves all the decoders of short texts, so that one run covers them: a file of settings,
// a message's ID, a time and the body of a mark. Whatever one accepts has to survive a round trip.
func FuzzText(f *testing.F) {
	decoders := []struct {
		check func(*testing.T, string)
		seeds []string
	}{
		{checkSettings, []string{
			"log.retention.hours = 168 # a week\nretention.ms: -1\n",
			"cleanup.policy=\"[delete, \\\n compact]\"\r\nmin.cleanable.dirty.ratio 0.123456789",
			"segment.bytes=1048576\nmessage.timestamp.type=logappendtime\nsegment.ms=",
			"\xff\xfea\x00=\x001\x00",
		}},
		{checkID, []string{query.ID{Queue: commitlog.JoinName("chat", "alice:bob"), Offset: 300, StoredAt: -1}.String(), "AQ"}},
		{checkTime, []string{"2026-08-01T12:00:00.5+02:00", "Sat, 1 Aug 2026 12:00 GMT", "0001/1/1", "-1.5e3", "1785585600000", "7d1h30m ago"}},
		{checkRanges, []string{"\x00\x01\x02\x03", "\x01\x01\x00\x01", "\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\x02"}},
	}
	for i, d := range decoders {
		for _, seed := range d.seeds {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) { decoders[int(which)%len(decoders)].check(t, text) })
}

// accepted fails the test on any refusal but that of invalid input.
func accepted(t *testing.T, err error) bool {
	if err != nil && !errors.Is(err, errs.Invalid) {
		t.Fatalf("untyped error: %v", err)
	}
	return err == nil
}

// checkSettings follows a file's settings into records, the view, the view's file and back.
func checkSettings(t *testing.T, text string) {
	list, err := properties.Read(strings.NewReader(text))
	if !accepted(t, err) {
		return
	}
	values := map[string]string{}
	for _, p := range list {
		values[p.Name] = p.Value
	}
	change, err := settings.Parse("t", values)
	if !accepted(t, err) {
		return
	}
	directory := viewtest.Directory(settings.Name, view.KeyedHash(viewtest.ID))
	applied, recovered := settings.New(directory, nil), settings.New(directory, nil)
	for _, r := range change.Records() {
		r.Position = commitlog.Origin
		applied.Lifecycle().Apply(view.One(&r))
		all, h := applied.All("t"), r.Headers[0]
		s := all[slices.IndexFunc(all, func(s settings.Setting) bool { return s.ID.String() == h.Key })]
		if h.Value != nil && (s.ID.Format(s.Value) != string(h.Value) || s.Source == settings.BuiltIn) {
			t.Fatalf("%s was set to %s, and is %+v", h.Key, h.Value, s)
		}
	}
	viewtest.Flush(t, applied.Lifecycle())
	viewtest.Must(t, recovered.Lifecycle().Recover(applied.Lifecycle().Files()))
	if got, want := recovered.All("t"), applied.All("t"); !slices.Equal(got, want) {
		t.Fatalf("recovered %v, want %v", got, want)
	}
}

func checkID(t *testing.T, text string) {
	if id, err := query.ParseID(text); accepted(t, err) && (id.String() != text || id.Offset < 0) {
		t.Fatalf("%q parses to %#v", text, id)
	}
}

func checkTime(t *testing.T, text string) {
	now := time.Date(2026, 8, 1, 12, 0, 0, 0, time.FixedZone("", -5*3600))
	want, err := timetext.ParseRelative(text, now)
	if err != nil {
		return
	}
	if got, err := timetext.Parse(timetext.Format(want), now.Location()); !got.Equal(want) || err != nil {
		t.Fatalf("%q parses to %v, and that to %v, %v", text, want, got, err)
	}
}

func checkRanges(t *testing.T, body string) {
	var want, got compaction.Ranges
	var end commitlog.Offset
	for r := range compaction.Listed([]byte(body)) {
		if r.From < end || r.To <= r.From {
			t.Fatalf("%v follows a range that ends at %d", r, end)
		}
		want, end = want.Add(r), r.To
	}
	for _, mark := range want.Marks(commitlog.KindDead, "") {
		got = slices.AppendSeq(got, compaction.Listed(mark.Body))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
