// Package braid is a message store that a Go program embeds.
//
// A [Store] is a directory. It holds topics, a topic holds queues, and a [Queue] is an ordered sequence
// of messages, numbered by [Offset] from 0. Topics and queues are made on first use and cost no
// file, so a queue for each conversation or each user is normal. A [Message] goes in; a [Record],
// which is the message and its place, comes out, by offset, time, key or [ID].
//
// To begin, [Open] a directory, name a queue with [Store.Queue], write with [Queue.Append], and read the newest
// page with [Queue.Before]. Each of the package's examples is a whole program.
//
// In the repository, docs/guide.md builds a chat backend step by step, and docs/messaging.md has further recipes.
//
// # Acknowledgements
//
// By default a write returns once it survives a power cut, and no reader in the process sees it
// sooner. Concurrent writers share syncs. With [Options.Async], a write returns once it survives the
// death of the process, and becomes durable with the next background sync or [Store.Sync]. In both
// modes every query sees a message as soon as its write has returned. A write that fails stored
// nothing, unless its error matches [ErrOutcomeUnknown].
//
// # Ownership
//
// The store keeps none of the bytes that it is given, and the bytes that it returns are the
// caller's. The exceptions are [Queue.Scan], which lends them, and a [Page], whose next read
// overwrites them.
//
// # Concurrency
//
// A Store and a Queue are safe for use by many goroutines. One process at a time may write to a
// store, and any number may read it with [Options.ReadOnly]. An iterator that fails yields the
// error once, with a zero value, and ends. Its loop may call the store.
//
// # Time
//
// The store reads the time and waits through package time alone, so a test that opens and closes it
// inside a [testing/synctest] bubble drives its clock.
package braid
