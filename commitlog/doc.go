// Package commitlog is the store's only truth: one sequence of checksummed records, shared by all
// topics and split into segment files. docs/formats/commitlog.md draws the bytes.
//
// A writer calls Open, Replay and StartWriting, in that order, and then Append, MakeRoom and Sync.
// A reader in another process calls Open, and Replay as often as it wants to catch up. Both read
// single records through a Reader. Cleaning calls Rewrite; verifying and repairing start from Survey.
//
// The package serves Braid's engine. Programs use package braid.
package commitlog
