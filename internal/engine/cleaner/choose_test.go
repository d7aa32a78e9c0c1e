package cleaner

import (
	"reflect"
	"testing"

	"github.com/braidlog/braid/commitlog"
)

func TestChoose(t *testing.T) {
	const limit = 1024
	type size struct{ bytes, dead int64 }
	for name, c := range map[string]struct {
		segments []size
		share    deadShare
		want     [][]commitlog.Position // by index
	}{
		"nothing dead":                  {[]size{{1000, 0}, {1000, 0}}, anyDead, nil},
		"half dead and just under":      {[]size{{1000, 499}, {1000, 500}}, mostlyDead, [][]commitlog.Position{{1}}},
		"any dead byte, when forced":    {[]size{{1000, 1}, {1000, 0}}, anyDead, [][]commitlog.Position{{0}}},
		"joined up to the limit":        {[]size{{1000, 600}, {1000, 600}, {1000, 600}}, mostlyDead, [][]commitlog.Position{{0, 1}, {2}}},
		"a live one splits":             {[]size{{1000, 1000}, {1000, 0}, {1000, 1000}}, mostlyDead, [][]commitlog.Position{{0}, {2}}},
		"a tiny one is taken along":     {[]size{{4, 0}, {1000, 1000}}, mostlyDead, [][]commitlog.Position{{0, 1}}},
		"no copying for a dead one":     {[]size{{100, 0}, {1000, 1000}}, mostlyDead, [][]commitlog.Position{{1}}},
		"three small ones wait":         {[]size{{50, 0}, {50, 0}, {50, 0}}, mostlyDead, nil},
		"four merge":                    {[]size{{50, 0}, {50, 0}, {50, 0}, {50, 0}}, mostlyDead, [][]commitlog.Position{{0, 1, 2, 3}}},
		"but not with one that is most": {[]size{{120, 0}, {5, 0}, {5, 0}, {5, 0}}, mostlyDead, nil},
	} {
		var sealed []segmentUsage
		for i, s := range c.segments {
			sealed = append(sealed, segmentUsage{SegmentInfo: commitlog.SegmentInfo{Segment: commitlog.Segment{Base: commitlog.Position(i)}, Bytes: s.bytes}, dead: s.dead})
		}
		var got [][]commitlog.Position
		for _, group := range choose(sealed, c.share, limit) {
			var bases []commitlog.Position
			for _, member := range group {
				bases = append(bases, member.Base)
			}
			got = append(got, bases)
		}
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestEmptySegmentsMergeUnderAnyLimit(t *testing.T) {
	const emptyPackedBytes = 96
	empties := make([]segmentUsage, minSmallGroup)
	for i := range empties {
		empties[i].Bytes = emptyPackedBytes
	}
	if groups := choose(empties, mostlyDead, minSmallGroup*emptyPackedBytes); len(groups) != 1 || len(groups[0]) != minSmallGroup {
		t.Errorf("got %v, want one group of them all", groups)
	}
	if groups := choose(empties, mostlyDead, 0); groups != nil {
		t.Errorf("got %v on a full disk, want nothing", groups)
	}
}
