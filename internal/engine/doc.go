// Package engine joins the log and its views into a store: one write path, recovery and the background steps.
//
// A message goes one way. Submit decides its offset, appends it to the log and applies it to the views' memory, all
// under the append lock, and then waits for the sync unless Config.Async is set. Durable writers leave that to one
// leader, which writes once for all of them. A checkpoint later moves the views' memory to files. After a crash, Open
// takes the files that the last checkpoint names, and applies the rest of the log with the same code.
//
// # Parts
//
// An Engine is made of parts that each own their state and their locks. All share one state, whose fields are constant
// or safe for concurrent use.
//
//	commitPipeline   decides, appends and applies commands; wakes those who wait in its watch.Hub
//	maintenanceLock  keeps those who write files apart from those who replace the views
//	Coordinator      says which node may act; a single store always may
//	checkpointer     moves the views' memory to files, and merges those
//	rebuilder        replaces the views: after damage, and after a failed sync
//	spaceManager     knows the store's size, and keeps its cap and its reserve
//	savedClock       keeps the clock's state on disk
//	Background       runs each slow step when it is due
//	Groups           knows the consumer groups that run
//	Replica          is what a cluster's node does to its store
//	tailer           follows another process's log, in a read-only store, in place of the commitPipeline
//
// # Invariants
//
//   - checkpointed <= durable <= written: the views' files cover the log up to the first, a power cut keeps it up to
//     the second, and the death of the process up to the third. The views cover the log up to applied, which trails
//     written only by seals and segment headers, while the append lock is held, or after a failed sync.
//   - Views change only by applying records, and are replaced only while the append lock is held.
//   - Nothing waits for a sync while it holds the append lock, except to start a new log writer.
//   - A command reads under the append lock only what its rehearsal has just brought into memory.
//   - Once a sync has failed, no record and no checkpoint is written until the store is opened again.
//
// # Lock order
//
// A goroutine takes these from the top down:
//
//	HandlerLock, which a group's handlers hold while they call the store
//	the cleaner's right to run a job, and then its right to rewrite segments, and then its right to expire messages
//	rebuilder.running
//	checkpointer.merging
//	checkpointer.running, savedClock.saving
//	maintenanceLock
//	Groups.mu
//	groupCommit.leading
//	commitPipeline.mu (the append lock), or tailer.mu
//	groupCommit.mu, spaceManager.measuring, spaceManager.reserveMu
//	the locks of the clock, the log's writer, the cache, the observers, the workers and each running group
//
// The cleaner's agendas are locked after the append lock, and before the clock.
//
// The hub's listeners, and the callback of Replica.Apply, run under the append lock. They must not call the engine.
package engine
