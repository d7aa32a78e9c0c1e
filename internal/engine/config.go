package engine

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/binary"
	"log/slog"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/scheduler"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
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
	// idleCheckpointFraction of Config.CheckpointBytes is enough for a checkpoint once the store has fallen idle.
	idleCheckpointFraction = 16
	// pollInterval is how often a read-only store looks for another process's appends, while a follower waits.
	pollInterval = 50 * time.Millisecond
	// recheckInterval is how long a read-only store may miss a repair.
	recheckInterval = time.Second
	// clockCheckInterval bounds a wait for a time of day, since timers ignore steps of the clock.
	clockCheckInterval = time.Hour

	// maxMergeBytes bounds one merge, and so its time and memory, where segment.bytes is larger.
	maxMergeBytes = 512 << 20
	// closingMergeBytes bounds the merges that Close waits for. Without them, a store that only
	// ever sees short-lived writers would gain files without end.
	closingMergeBytes = 16 << 20
)

// Config is all that an Engine takes from outside. Start from Defaults.
type Config struct {
	Dir        string
	Async      bool
	ReadOnly   bool
	CacheBytes int64
	Logger     *slog.Logger
	Progress   Progress
	Resolver   scheduler.Resolver
	// Cluster, if set, makes the store one of several copies. Async is then set too, since what the
	// cluster has ordered is durable already.
	Cluster Cluster
	// Unlock, if set, says that the caller has locked the directory, which holds a store. Close calls it.
	Unlock func() error
	// Opened, if set, is the last step of Open. If it fails, Open does too, and calls neither Cluster.Stop nor Unlock.
	Opened func(*Engine) error

	FS     vfs.FS
	Now    func() time.Time
	Uptime func() time.Duration // monotonic, from any start
	Random func() uint64        // safe for concurrent use
	Hash   func(commitlog.StoreID) view.Hash

	// BuiltIn replaces the defaults of settings, and is not held to their ranges.
	BuiltIn map[settings.ID]settings.Value
	// CheckpointBytes is how much the log grows before a checkpoint starts. Appends wait once it
	// has grown by backlogCheckpoints times as much, which bounds replay and the views' memory.
	CheckpointBytes int64
	MaxOpenSegments int
	// ReserveBytes is held back from appends, so that cleaning can work on a full disk.
	ReserveBytes int64
	// TidyingBytes is how much of the log an erasure may copy without need, to merge small files and drop old marks. It
	// may rewrite half as much of the views. A store that is only used briefly has no background round to do that.
	TidyingBytes int64
}

// checkpointBytes returns CheckpointBytes, or less where segments are smaller. A checkpoint writes each view's memory
// as one file, and an erasure rewrites such a file whole.
func (c *Config) checkpointBytes(views *viewset.Set) int64 {
	return min(c.CheckpointBytes, views.MaxFileBytes())
}

// Options are what an application chooses. With T as braid.Transaction, braid.Options converts to this type, so the
// compiler keeps the fields of the two the same.
type Options[T Transaction] struct {
	Async, ReadOnly    bool
	CacheBytes         int64
	Logger             *slog.Logger
	Progress           func(done, total int64)
	ResolveTransaction func(context.Context, T) (commit bool, err error)
}

// Transaction stands for braid.Transaction, which this package cannot import.
type Transaction interface {
	~struct {
		Name                 string
		Messages             int64
		PreparedAt, Deadline time.Time
	}
}

// Describe returns what an application is told of a transaction.
func Describe[T Transaction](t *pending.Transaction) T {
	return T{t.Name, t.Messages, t.PreparedAt.Time().Std(), t.Deadline.Std()}
}

// Config returns the defaults for a store in dir, with the options applied.
func (o Options[T]) Config(dir string) Config {
	c := Defaults(dir)
	c.Async = o.Async
	c.ReadOnly = o.ReadOnly
	c.Progress = o.Progress
	if o.CacheBytes != 0 {
		c.CacheBytes = max(o.CacheBytes, 0)
	}
	if o.Logger != nil {
		c.Logger = o.Logger
	}
	if o.ResolveTransaction != nil {
		c.Resolver = func(ctx context.Context, t *pending.Transaction) (bool, error) {
			return o.ResolveTransaction(ctx, Describe[T](t))
		}
	}
	return c
}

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
		TidyingBytes:    2 << 20,
	}
}

func secureRandom() uint64 {
	var b [8]byte
	_, _ = cryptorand.Read(b[:]) // documented never to fail
	return binary.LittleEndian.Uint64(b[:])
}
