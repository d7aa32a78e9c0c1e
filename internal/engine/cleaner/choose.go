package cleaner

// A deadShare is how much of a segment has to be dead for a rewrite to be worth its copying.
type deadShare float64

const (
	mostlyDead deadShare = 0.5 // a byte is copied for each byte freed, at worst
	partlyDead deadShare = 0.1
	anyDead    deadShare = 0
)

const (
	// A segment is small if it is under this fraction of the size limit. It may then be merged with its neighbours.
	smallFraction = 8
	// A segment under this size holds no record, and is small whatever the limit. Otherwise such files would pile up.
	emptySegmentBytes = 128
	// Copying less than this fraction of the limit counts as free.
	tinyFraction = 256
	// So many small neighbours are merged even if nothing in them is dead.
	minSmallGroup = 4
)

// reached reports whether at least the share of a segment is dead.
func (s deadShare) reached(t segmentUsage) bool {
	return t.dead > 0 && float64(t.dead) >= float64(s)*float64(t.recordBytes())
}

// seals reports whether so much of the active segment is dead that it should be sealed early, and rewritten.
func (s deadShare) seals(active segmentUsage) bool {
	return s.reached(active) && (s < mostlyDead || active.dead+active.deadRecords*recordViewBytes >= sealingBytes)
}

// choose returns the groups of neighbouring sealed segments to rewrite, each into one file of about
// limit bytes at most. With a limit of zero, each is rewritten by itself, as a sorted segment's part always is.
func choose(sealed []segmentUsage, share deadShare, limit int64) (groups [][]segmentUsage) {
	small := min(max(limit/smallFraction, emptySegmentBytes), limit)
	for start := 0; start < len(sealed); {
		if t := sealed[start]; t.Sorted() {
			if share.reached(t) {
				groups = append(groups, sealed[start:start+1])
			}
			start++
			continue
		}
		end, kept := start, int64(0)
		for _, t := range sealed[start:] {
			wanted := share.reached(t) || t.Bytes < small
			fits := end == start || kept+t.kept() <= limit
			if !wanted || !fits || t.Sorted() {
				break
			}
			kept += t.kept()
			end++
		}
		if group := worthwhile(sealed[start:end], share, kept, limit/tinyFraction); group != nil {
			groups = append(groups, group)
		}
		start = max(end, start+1)
	}
	return groups
}

// narrowToErasable narrows groups to the files that an erasure has to rewrite. It leaves a group whole if the others in it
// keep no more than some spare bytes, and returns how many of those are left.
func narrowToErasable(groups [][]segmentUsage, spare int64) (narrowed [][]segmentUsage, _ int64) {
	for _, group := range groups {
		var needed [][]segmentUsage
		var others int64
		for i, t := range group {
			if t.erasable {
				needed = append(needed, group[i:i+1])
			} else {
				others += t.kept()
			}
		}
		if others <= spare {
			spare -= others
			needed = [][]segmentUsage{group}
		}
		narrowed = append(narrowed, needed...)
	}
	return narrowed, spare
}

// worthwhile returns the part of a group that is worth rewriting, or nil. It leaves out a segment at either end that
// needs no rewrite itself and would be most of the copying. Otherwise one large file would be copied again each time
// that a small neighbour appears.
func worthwhile(group []segmentUsage, share deadShare, kept, tiny int64) []segmentUsage {
	heavy := func(t segmentUsage) bool { return !share.reached(t) && t.kept() > kept-t.kept()+tiny }
	for len(group) > 0 && (heavy(group[0]) || heavy(group[len(group)-1])) {
		if heavy(group[0]) {
			kept -= group[0].kept()
			group = group[1:]
		} else {
			kept -= group[len(group)-1].kept()
			group = group[:len(group)-1]
		}
	}
	for _, t := range group {
		if share.reached(t) || len(group) >= minSmallGroup {
			return group
		}
	}
	return nil
}
