//go:build linux

package soak

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
)

// A layout is the files of a store at one moment, as far as they show its background work.
type layout struct {
	stats  braid.Stats
	sorted []commitlog.Segment // the first part of each sorted segment
}

func readLayout(dir string, stats braid.Stats) (layout, error) {
	entries, err := os.ReadDir(filepath.Join(dir, commitlog.Dir))
	l := layout{stats: stats}
	for _, e := range entries {
		if s, ok := commitlog.ParseSegmentName(e.Name()); ok && s.Sorted() && s.Part == 0 {
			l.sorted = append(l.sorted, s)
		}
	}
	return l, err
}

// workSince lists the kinds of work that must have been done to come from an earlier layout to this one.
func (l *layout) workSince(earlier *layout) (work []string) {
	if l.stats.ReclaimedBytes > earlier.stats.ReclaimedBytes {
		work = append(work, backgroundReclaims)
	}
	for i, v := range earlier.stats.Views {
		if now := l.stats.Views[i].Files; now > 0 && now < v.Files {
			work = append(work, viewMerges)
		}
	}
	for _, s := range l.sorted {
		sameRange := func(old commitlog.Segment) bool { return old.Base == s.Base && old.End == s.End }
		if slices.ContainsFunc(earlier.sorted, sameRange) {
			continue
		}
		inputs := map[commitlog.Position]bool{}
		for _, old := range earlier.sorted {
			if old.Base >= s.Base && old.End <= s.End {
				inputs[old.Base] = true
			}
		}
		if len(inputs) > 1 {
			work = append(work, segmentMerges)
		}
	}
	return work
}
