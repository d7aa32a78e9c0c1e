package properties

import (
	"errors"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
)

// FuzzRead checks that a file is either refused as invalid input, or gives named properties in the order of its lines.
func FuzzRead(f *testing.F) {
	f.Add("log.retention.hours = 168 # a week\nretention.ms: -1\n")
	f.Add("cleanup.policy=\"[delete, \\\n compact]\"\r\nmin.cleanable.dirty.ratio 0.123456789")
	f.Add("segment.bytes=1048576\nmessage.timestamp.type=logappendtime\nsegment.ms=")
	f.Add("\xff\xfea\x00=\x001\x00")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Read(strings.NewReader(text))
		if err != nil && !errors.Is(err, errs.Invalid) {
			t.Fatalf("untyped error: %v", err)
		}
		line := 0
		for _, p := range list {
			if p.Name == "" || p.Line <= line {
				t.Fatalf("%+v follows line %d", p, line)
			}
			line = p.Line
		}
	})
}
