//go:build linux

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The kinds of work that are counted, besides the actions, the queries and what is followed.
const (
	messages           = "messages"
	duplicates         = "resends that were duplicates"
	failedAttempts     = "failed attempts of the handler"
	expired            = "messages taken by retention"
	expiredByOwnTime   = "messages taken by their expiry times"
	compacted          = "messages taken by compaction"
	compactions        = "calls of Compact"
	erasures           = "calls of Erase"
	backgroundReclaims = "seconds in which the cleaner freed space"
	adminCommands      = "commands through the socket"
	backups            = "backups verified and audited"
	restores           = "backups verified, restored and audited"
	asyncKills         = "kills in async mode"
	durableKills       = "kills in durable mode"

	// These depend on chance, so no run has to have them.
	killsInOpen    = "kills before the store was open"
	foundInDoubt   = "steps found whole without an acknowledgement"
	overtakenReads = "reads that a trim overtook"
)

func followedIn(t topic) string { return "followed in " + t.String() }

// undone lists the kinds of work that have not happened yet. A short round may be over before the
// background cleaner has had a segment to free.
func (m *model) undone(long bool) []string {
	kinds := []string{
		duplicates, failedAttempts, expired, expiredByOwnTime, compacted, compactions, erasures, adminCommands, backups,
		restores, asyncKills, durableKills,
	}
	if long {
		kinds = append(kinds, backgroundReclaims)
	}
	for _, a := range actions {
		kinds = append(kinds, string(a))
	}
	for _, name := range queryNames {
		kinds = append(kinds, "store "+name)
	}
	for t := orders; t < topics; t++ {
		kinds = append(kinds, followedIn(t))
	}
	return slices.Compact(slices.DeleteFunc(kinds, m.has))
}

func (m *model) has(work string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.totals[work] > 0
}

func (m *model) describeTotals() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(m.totals)) {
		fmt.Fprintf(&text, "\n%9d %s", m.totals[kind], kind)
	}
	return text.String()
}
