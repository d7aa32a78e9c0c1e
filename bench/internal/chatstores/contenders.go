// Package chatstores puts Braid, Pebble, bbolt and SQLite behind [chat.Store], each as a chat server would best use it.
//
// The peers keep next offsets, keys and cursors in the store, and start a new transaction or iterator for each query.
// They are spared two things that Braid pays for. Their follower is fed from memory, and could not go on after a
// restart. They have no index by time, and bisect a conversation's offsets instead, which suits a mix with few seeks.
package chatstores

import (
	"math"

	"github.com/braidlog/braid/bench/internal/chat"
)

// All lists every contender, under the names that they have in the other rows.
//
// Braid gets the history in the order of its arrival. Pebble's runs are about one memtable, which sorts them anyway.
// SQLite's are a small part of the history, so its pages still fill and split as conversations grow. bbolt copies
// every page that a batch touches, so it gets one run, and is told to leave its pages as full as a B-tree's
// usually are.
var All = []chat.Contender{
	{Name: "Braid", Open: openBraid, LoadBatch: 100},
	{Name: "Pebble", Open: openPebble, LoadBatch: 1000, LoadRun: 250_000},
	{Name: "bbolt", Open: openBolt, LoadBatch: 50_000, LoadRun: math.MaxInt},
	{Name: "SQLite", Open: openSQLite, LoadBatch: 200_000, LoadRun: 200_000},
}

// bufferOf returns what a store keeps in a page from one call to the next.
func bufferOf[T any](page *chat.Page) *T {
	if page.Buffer == nil {
		page.Buffer = new(T)
	}
	return page.Buffer.(*T)
}
