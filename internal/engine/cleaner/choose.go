package cleaner

// A deadShare is how much of a segment has to be dead for a rewrite to be worth its copying.
type deadShare float64

const (
	mostlyDead deadShare = 0.5 // a byte is copied for each byte freed, at worst
	partlyDead deadShare = 0.1
	anyDead    deadShare = 0
)

const (
	// A segment is small, and may be merged with its neighbours, below this fraction of the limit.
	smallFraction = 8
	// Whatever the limit, so is one that holds no record, or such husks would pile up.
	huskBytes = 128
	// It is tiny, and not worth a thought, below this fraction.
	tinyFraction = 256
	// So many small neighbours are merged even if none has anything dead.
	smallCrowd = 4
)

func (s deadShare) reached(t tally) bool {
	return t.dead > 0 && float64(t.dead) >= float64(s)*float64(t.Bytes)
}

// choose returns the groups of neighbouring sealed segments to rewrite, each into one file of about
// limit bytes at most. With a limit of zero, each is rewritten by itself.
func choose(sealed []tally, share deadShare, limit int64) (groups [][]tally) {
	small := min(max(limit/smallFraction, huskBytes), limit)
	for start := 0; start < len(sealed); {
		end, kept := start, int64(0)
		for end < len(sealed) && (share.reached(sealed[end]) || sealed[end].Bytes < small) &&
			(end == start || kept+sealed[end].kept() <= limit) {
			kept += sealed[end].kept()
			end++
		}
		if group := worthwhile(sealed[start:end], share, kept, limit/tinyFraction); group != nil {
			groups = append(groups, group)
		}
		start = max(end, start+1)
	}
	return groups
}

// worthwhile leaves out a neighbour at either end that has no need of a rewrite and would be most of
// the copying. Otherwise one file would be copied again for every little that it gains.
func worthwhile(group []tally, share deadShare, kept, tiny int64) []tally {
	heavy := func(t tally) bool { return !share.reached(t) && t.kept() > kept-t.kept()+tiny }
	for len(group) > 0 && (heavy(group[0]) || heavy(group[len(group)-1])) {
		if first := group[0]; heavy(first) {
			group, kept = group[1:], kept-first.kept()
		} else {
			group, kept = group[:len(group)-1], kept-group[len(group)-1].kept()
		}
	}
	for _, t := range group {
		if share.reached(t) || len(group) >= smallCrowd {
			return group
		}
	}
	return nil
}
