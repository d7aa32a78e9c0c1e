package engine

import (
	cryptorand "crypto/rand"
	"encoding/binary"
	"log/slog"
	"time"

	"github.com/braidlog/braid/internal/vfs"
	"github.com/braidlog/braid/internal/view"
)

const (
	// backlogCheckpoints: see Config.CheckpointBytes.
	backlogCheckpoints = 3
	// syncInterval bounds what a power cut costs in async mode.
	syncInterval = 200 * time.Millisecond
	// syncsPerDurableMark of those intervals pass between syncs of the durable mark, so that a power cut
	// leaves it less than a second behind.
	syncsPerDurableMark = 4
	// checkpointInterval is the longest that an applied record waits for a checkpoint.
	checkpointInterval = 30 * time.Second
	// pollInterval is how often a follower in a read-only store looks for another process's appends.
	pollInterval = 50 * time.Millisecond
	// recheckInterval is how long a read-only store may miss a repair.
	recheckInterval = time.Second
	// clockCheckInterval bounds a wait for a time of day, since timers ignore steps of the clock.
	clockCheckInterval = time.Hour

	// maxMergeBytes bounds one merge, and so its time and memory.
	maxMergeBytes = 512 << 20
	// closingMergeBytes bounds the merges that Close waits for. Without them, a store that only
	// ever sees short-lived writers would gain files without end.
	closingMergeBytes = 16 << 20
)

// Defaults returns the configuration of a real store in dir.
func Defaults(dir string) Config {
	start := time.Now()
	return Config{
		Dir:             dir,
		CacheBytes:      32 << 20,
		Logger:          slog.New(slog.DiscardHandler),
		FS:              vfs.OS{},
		Now:             time.Now,
		Uptime:          func() time.Duration { return time.Since(start) },
		Random:          secureRandom,
		Hash:            view.KeyedHash,
		CheckpointBytes: 32 << 20,
		MaxOpenSegments: 64,
		ReserveBytes:    1 << 20,
	}
}

func secureRandom() uint64 {
	var b [8]byte
	_, _ = cryptorand.Read(b[:]) // documented never to fail
	return binary.LittleEndian.Uint64(b[:])
}
