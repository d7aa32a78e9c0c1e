// Package commitlog is the store's source of truth: one sequence of checksummed records, shared by all topics and
// split into segment files. docs/formats/commitlog.md draws the bytes.
//
// A writer calls Open, Replay and StartWriting, in that order, and then Append, MakeRoom and Sync. A reader in
// another process calls Open, Replay, and then CatchUp as often as it likes. Both read single records through a
// Reader. The cleaner calls Rewrite. Verification and repair start from Survey.
//
// # Invariants
//
//   - A record keeps its position for life. Cleaning removes records, and sorting moves them, but neither
//     renumbers or changes one.
//   - A record's checksum is salted with the store's identity and the record's position, and is checked at every
//     read. In a sorted segment, the checksum of its block is.
//   - A batch counts whole or not at all, and never spans segments.
//   - The durable position never passes the written one, and both lie between batches.
//   - Bad bytes that were never synced are a torn tail, which the next writer cuts. Bad bytes that were synced are
//     corruption, which is reported as an *errs.Damage and never cut.
//   - After a failed sync, or a failed write that cannot be undone, the Writer accepts nothing more.
//
// # How the disk is used
//
// An async writer copies records into a prefaulted mapping, which takes no system call. A durable writer uses WriteAt
// into blocks that it has zeroed ahead, so that a sync writes one block. Through a mapping the sync would write a whole
// folio, and into unwritten blocks the file system's journal too.
//
// Readers have read-only mappings of their own. A page fault would hold a scheduler slot and read far ahead, so records
// whose pages are not known to be in memory are requested together, read with ReadAt, and offered to the Cache.
//
// A sorted segment is ordered by a hash of the queue's name. Its index of blocks then has entries of one size, and the
// first records of a file are a fair sample for its symbols. Each of its files has its own table of positions, so one
// file can be replaced without the others. Reading it in the order of the log is slower than reading a plain segment,
// since that visits the blocks of all its queues in turn.
//
// # Where things happen
//
//   - Appending is in writer.go, rolling and allocating in room.go, and group commit in sync.go.
//   - replay.go finds the end of the log and decides whether a torn tail follows. recover.go cuts that tail.
//   - Reading by position is in reader.go, and segmentset.go keeps segments open and mapped for it.
//   - pack.go writes cleaned ("packed") segments, whose layout is in table.go.
//   - sort.go writes sorted segments, from sources.go and through partwriter.go. Their layout is in part.go, block.go
//     and order.go, and sortedreader.go reads them.
//   - copy.go and batches.go serve backups: whole files, and the plain log as bytes.
//   - survey.go, walk.go and sortedwalk.go read past corruption, and repair.go removes it.
//
// The package serves Braid's engine and is not covered by the compatibility promise. Programs use package braid.
package commitlog
