// Package engine joins the log and its views into a store: one write path, recovery and the background steps.
//
// A message goes one way. Submit decides its offset, appends it to the log and applies it to the views' memory, all
// under the append lock, and then waits for the sync if the mode asks for that. A checkpoint later moves that memory to
// files. After a crash, Open takes the files that the last checkpoint names, and applies the rest of the log with the
// same code.
//
// # Parts
//
// An Engine is made of parts that each own their state and their locks. All share one state, whose fields are constant
// or atomic.
//
//	commitPipeline   decides, appends and applies commands; wakes those who wait for them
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
//   - checkpointed <= durable <= written. The views cover the log up to applied, which trails written only by seals and
//     segment headers, while the append lock is held, or after a failed sync.
//   - Views change only by applying records, and are replaced only while the append lock is held.
//   - Nothing waits for a sync while it holds the append lock, except to start a new log writer.
//   - Once a sync has failed, no record and no checkpoint is written until the store is opened again.
//
// # Lock order
//
// A goroutine takes these from the top down:
//
//	the cleaner's job
//	rebuilder.healing
//	checkpointer.merging
//	checkpointer.running, savedClock.saving
//	maintenanceLock
//	Groups.mu
//	commitPipeline.mu (the append lock), or tailer.mu
//	spaceManager.measuring, spaceManager.reserveMu
//	the locks of the clock, the log's writer and the workers
//
// The hub's listeners, and the callback of Replica.Apply, run under the append lock. They must not call the engine.
package engine
