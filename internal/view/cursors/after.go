package cursors

import "strings"

// After narrows a listing to the cursors that sort after one, by queue and then by group. That one need not exist.
func (l Listing) After(last ID) Listing {
	from := byQueue + string(last.Queue) + "\x00" + last.Group + "\x01"
	if key, ofGroup := strings.CutPrefix(l.prefix, byGroup); ofGroup {
		group := IDOf(key).Group
		from = byGroup + ID{group, last.Queue}.Key()
		if group <= last.Group {
			from += "\x01"
		}
	}
	l.from = max(l.from, from)
	return l
}
