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
	BraidName       = "Braid"
	PebbleName      = "Pebble"
	BoltName        = "bbolt"
	CheckedBoltName = "bbolt+CRC"
	SQLiteName      = "SQLite"
	NATSName        = "NATS"
)

const boltLoadBatch = 20_000

// All lists every contender. It starts with Braid, which the others are compared with.
var All = []harness.Contender{
	{Name: BraidName, Open: OpenBraid},
	{Name: PebbleName, Open: openPebble},
	{Name: BoltName, Open: openPlainBolt, LoadBatch: boltLoadBatch},
	{Name: CheckedBoltName, Open: openCheckedBolt, LoadBatch: boltLoadBatch, Variant: true, Cannot: onlyInOrder},
	{Name: "Badger", Open: openBadger, LoadBatch: 2000},
	{Name: SQLiteName, Open: openSQLite, LoadBatch: 100_000},
	{Name: NATSName, Open: openNATS, Cannot: natsCannot},
	{Name: "bare-copy", Open: openBareCopy, Bound: true, Cannot: onlyAppends(harness.Async)},
	{Name: "bare-sync", Open: openBareSync, Bound: true, Cannot: onlyAppends(harness.Durable)},
}
