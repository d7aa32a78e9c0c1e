package compaction_test

import (
	"slices"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
)

// FuzzListed checks that any body of a mark gives ascending ranges, which survive being written as marks again.
func FuzzListed(f *testing.F) {
	f.Add([]byte("\x00\x01\x02\x03"))
	f.Add([]byte("\x01\x01\x00\x01"))
	f.Add([]byte("\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\x02"))
	f.Fuzz(func(t *testing.T, body []byte) {
		var want, got compaction.Ranges
		var end commitlog.Offset
		for r := range compaction.Listed(body) {
			if r.From < end || r.To <= r.From {
				t.Fatalf("%v follows a range that ends at %d", r, end)
			}
			want = want.Add(r)
			end = r.To
		}
		for _, mark := range want.Marks(commitlog.KindDead, "") {
			got = slices.AppendSeq(got, compaction.Listed(mark.Body))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
