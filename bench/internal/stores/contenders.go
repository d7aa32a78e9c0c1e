// Package stores puts Braid, its peers and two bare loops behind [harness.Store]. Each peer keeps the same three
// indexes as Braid, by offset, key and time, unless the comment on its type says otherwise.
//
// To add a peer, implement the interface in a file of its own and list it in [All].
package stores

import (
	"github.com/braidlog/braid/bench/internal/harness"
)

// The names of the contenders that targets refer to.
const (
	BraidName    = "Braid"
	PebbleName   = "Pebble"
	BoltName     = "bbolt"
	BareSyncName = "bare-sync"
)

// All lists every contender. It starts with Braid, which the others are compared with.
var All = []harness.Contender{
	{Name: BraidName, Open: OpenBraid},
	{Name: PebbleName, Open: openPebble},
	{Name: BoltName, Open: openBolt, LoadBatch: 20_000},
	{Name: "Badger", Open: openBadger, LoadBatch: 2000},
	{Name: "SQLite", Open: openSQLite, LoadBatch: 100_000},
	{Name: "NATS", Open: openNATS, Cannot: natsCannot},
	{Name: "bare-copy", Open: openBareCopy, Bound: true, Cannot: onlyAppends(harness.Async)},
	{Name: BareSyncName, Open: openBareSync, Bound: true, Cannot: onlyAppends(harness.Durable)},
}
