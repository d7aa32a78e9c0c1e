package braid

import (
	"context"
	"time"

	"github.com/braidlog/braid/internal/engine/cleaner"
)

// A Position is a place in the commit log that all topics share, in bytes from its start.
type Position int64

// Stats describes a store at one moment.
type Stats struct {
	// FormatVersion is that of the store's files. An older release's store keeps its own until it is opened for writing.
	FormatVersion int
	Segments      int   // files of the commit log
	LogBytes      int64 // in them, not counting space allocated ahead
	// UnsortedBytes is the part of those that the background has yet to sort by queue or to merge. Sorting makes old
	// pages quick to read, and compresses small messages. It gives way to writers, and needs free space on the disk.
	UnsortedBytes int64

	// Checkpointed <= Durable <= Written. A read-only store knows the first two only as far as the
	// writer has recorded them.
	Written      Position // the log's end, which survives the death of the process
	Durable      Position // survives a power cut
	Checkpointed Position // where replay would start after a crash

	Views []ViewStats

	CacheHits   int64 // reads that the record cache served since Open
	CacheMisses int64 // reads that went to the disk since Open
	CacheBytes  int64 // what the cache holds

	ReclaimedBytes int64 // of log that cleaning has freed since Open
	CutBytes       int64 // of a torn tail, which no sync had covered, that Open cut off the log
	Erasing        bool  // an erasure has begun and not finished

	// ExpiryHold is how much longer the store has to run before time expires anything, since the clock has leapt
	// forward. It is zero otherwise, and in a read-only store. [Store.Compact] and [Store.Erase] end the hold.
	ExpiryHold time.Duration

	// Backup is nil unless a continuous backup, in this process or another, has followed the store.
	Backup *BackupStats

	// Health is nil, or else what is wrong: a failed disk, a background step, such as cleaning,
	// that is being retried, a segment that is missing or too short, a log that a cluster's node has set aside, or a
	// continuous backup that is failing or over a minute behind.
	Health error
}

// BackupStats describes the continuous backup of package s3backup, or of "store backup --follow".
type BackupStats struct {
	// Lag is the age of the oldest write that a restore would lack, or zero. It grows if the backup has stopped.
	Lag     time.Duration
	Failing bool // the backup is retrying a step
	// LastError is the text of its last failure, which stays once it works again. Both are zero if there has been none.
	LastError   string
	LastErrorAt time.Time
}

// ViewStats is the size on disk of one of the indexes that are derived from the log.
type ViewStats struct {
	Name  string // also its directory's
	Files int
	Bytes int64
}

// Stats describes the store.
func (s *Store) Stats(ctx context.Context) (Stats, error) {
	from, err := s.engine().Stats(ctx)
	if err != nil {
		return Stats{}, err
	}
	stats := Stats{
		FormatVersion: from.FormatVersion, Segments: from.Segments, LogBytes: from.LogBytes,
		UnsortedBytes: from.UnsortedBytes,
		Written:       Position(from.Written), Durable: Position(from.Durable), Checkpointed: Position(from.Checkpointed),
		CacheHits: from.CacheHits, CacheMisses: from.CacheMisses, CacheBytes: from.CacheBytes,
		ReclaimedBytes: from.ReclaimedBytes, CutBytes: from.CutBytes, Erasing: from.Erasing,
		ExpiryHold: from.ExpiryHold, Backup: (*BackupStats)(from.Backup), Health: from.Health,
	}
	for _, v := range from.Views {
		stats.Views = append(stats.Views, ViewStats(v))
	}
	return stats, nil
}

// Usage is one topic's share of the commit log. That of the empty topic is the store's own records:
// cursors, dedupe receipts, scheduled messages and open transactions.
type Usage struct {
	Topic            string
	Queues, Messages int64
	Bytes            int64 // of the records of its messages, as they were written; sorting makes them smaller
	ReclaimableBytes int64 // of its dead records that are still on the disk, likewise
	Compacted        bool  // by its cleanup.policy
	// DirtyRatio is, in a compacted topic, the share of Bytes that a later message with the same
	// key has superseded.
	DirtyRatio float64
}

// Usage measures each topic, in the order of their names. Unlike Stats, it takes time in proportion
// to the store: it goes through every queue's index, and reads what compaction has not yet seen. If
// such a record is damaged, it returns the usages with [ErrDamaged], and a dirty ratio is too low.
func (s *Store) Usage(ctx context.Context) ([]Usage, error) {
	measured, err := cleaner.Measure(ctx, &s.engine().Runner)
	if measured == nil {
		return nil, err
	}
	usages := make([]Usage, len(measured))
	for i, u := range measured {
		usages[i] = Usage(u)
	}
	return usages, err
}
