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

	// Only a large run has to have these. A merge counts only if no call of Compact or Erase has made it.
	historyBatches = "batches of the history"
	viewMerges     = "merges of a view's files in the background"
	segmentMerges  = "merges of sorted segments in the background"
	erasedDeleted  = "deleted messages of the history that have left the files"
	erasedExpired  = "expired messages of the history that have left the files"
	chunksSent     = "chunks sent to the bucket"
	basesSent      = "bases sent to the bucket"
	bucketRestores = "stores restored from the bucket and audited"

	// These depend on chance, so no run has to have them.
	killsInOpen    = "kills before the store was open"
	foundInDoubt   = "steps found whole without an acknowledgement"
	overtakenReads = "reads that a trim overtook"
	objectsDeleted = "objects deleted from the bucket"
)

func followedIn(t topic) string { return "followed in " + t.String() }

// required lists the kinds of work that the run has to have done. A short round may be over before the
// background cleaner has had a segment to free.
func (r *run) required(long bool) []string {
	kinds := everyRun()
	if long || r.size > 0 {
		kinds = append(kinds, backgroundReclaims)
	}
	if r.size > 0 {
		kinds = append(kinds,
			historyBatches, viewMerges, segmentMerges, erasedDeleted, erasedExpired, chunksSent, basesSent, bucketRestores)
	}
	return kinds
}

// everyRun lists the kinds of work that even a short round has to have done.
func everyRun() []string {
	kinds := []string{
		duplicates, failedAttempts, expired, expiredByOwnTime, compacted, compactions, erasures, adminCommands, backups,
		restores, asyncKills, durableKills,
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
	return slices.Compact(kinds)
}

// undone returns those kinds of work that have not happened yet.
func (m *model) undone(kinds []string) []string { return slices.DeleteFunc(kinds, m.has) }

func (m *model) hasWholeHistory() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.totals[historyBatches] == m.history.Batches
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
