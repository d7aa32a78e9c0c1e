package settings_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewtest"
)

// FuzzParse follows lines of NAME=VALUE into records, the view, the view's file and back.
func FuzzParse(f *testing.F) {
	f.Add("log.retention.hours=168\nretention.ms=-1")
	f.Add("cleanup.policy=[delete, compact]\nmin.cleanable.dirty.ratio=0.123456789")
	f.Add("segment.bytes=1048576\nmessage.timestamp.type=logappendtime\nsegment.ms=")
	f.Fuzz(func(t *testing.T, text string) {
		values := map[string]string{}
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(line, "=")
			values[name] = value
		}
		change, err := settings.Parse("t", values)
		if errors.Is(err, errs.Invalid) {
			return
		}
		viewtest.Must(t, err)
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
	})
}
