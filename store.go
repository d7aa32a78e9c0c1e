package braid

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/limits"
)

// Options say how to open a store. They last until Close; what should last longer is a setting.
// The zero value opens it for durable writes.
//
// [Verify], [Repair], [Backup] and [Restore] use only Logger and Progress, except that Repair refuses ReadOnly.
type Options struct {
	// Async acknowledges a write once it survives the death of the process. A power cut may lose
	// what was written since the last sync, which starts every 200 ms.
	Async bool
	// ReadOnly opens an existing store without locking it or writing anything. Each query first
	// catches up with the process that is writing, if there is one.
	ReadOnly bool
	// CacheBytes bounds the cache of records that had to be read from the disk.
	// Zero means 32 MiB, and a negative number means no cache.
	CacheBytes int64
	// Logger is told of rebuilds and of failures in the background. Nil discards them.
	Logger *slog.Logger
	// Progress, if set, is told now and then how far a pass over the whole log has come, in bytes:
	// in [Verify], [Repair], [Backup], [Restore] and a rebuild, of which a call may make several. It
	// must not call the store.
	Progress func(done, total int64)
	// ResolveTransaction is asked whether a transaction that has passed its deadline commits, one at a
	// time on a goroutine of the store's, perhaps before Open has returned. After an error or a panic,
	// it is asked again in about ten seconds. Its context ends after a minute or at Close, which waits.
	//
	// A transaction that was prepared without this function is aborted at its deadline. One that was
	// prepared with it stays open while the store is opened without, as the store command does.
	// The function should answer false only once the transaction's other work can no longer succeed.
	ResolveTransaction func(context.Context, Transaction) (commit bool, err error)
}

func (o *Options) config(dir string) engine.Config {
	return engine.Options[Transaction](*o).Config(dir)
}

// A Store is an open message store.
type Store struct {
	handle //nolint:unused // engine.Of reaches it through a method that only package engine can name
}

// handle keeps the embedded field's name out of the API.
type handle = engine.Handle //nolint:unused // see the field

func (s *Store) engine() *engine.Engine { return engine.Of(s) }

// Open opens the store in a directory, and recovers it if its last writer crashed. Unless it is opened
// read-only, a directory that is missing or empty becomes a new store, and the scheduled messages that
// have fallen due are released.
//
// It fails with [ErrLocked] while another writer has the store open, with [ErrNotStore] for a directory that
// holds something else, with [ErrNewerFormat], and with [ErrDamaged] where the log needs [Repair].
func Open(dir string, opts Options) (*Store, error) {
	e, err := engine.Open(opts.config(dir))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	e.Start()
	s := new(Store)
	engine.Bind(s, e)
	return s, nil
}

// Close stops consumer groups and waits for their handlers, applies retention, makes every write durable and
// releases the store. Followers end with [ErrClosed], as do later calls. On a full disk it fails with
// [ErrNoSpace]; nothing is lost, and the next Open replays more of the log. Another Close waits for the
// first, and returns nil.
func (s *Store) Close() error { return s.engine().Close() }

// Sync returns once every write that has been acknowledged survives a power cut. Only a store
// opened with [Options.Async] needs it.
func (s *Store) Sync(ctx context.Context) error { return s.engine().Sync(ctx) }

// Rebuild makes every index again from the commit log, while the store stays in use. The store
// does this by itself for an index that it finds damaged or missing.
func (s *Store) Rebuild(ctx context.Context) error { return s.engine().Rebuild(ctx) }

// topicName checks a topic's name, and returns the name that stands for all of its queues.
func topicName(topic string) (commitlog.QueueName, error) {
	return commitlog.JoinName(topic, ""), limits.Name("topic", topic)
}

// topicOrAll is topicName for a call in which an empty topic stands for all.
func topicOrAll(topic string) (commitlog.QueueName, error) {
	if topic == "" {
		return "", nil
	}
	return topicName(topic)
}
