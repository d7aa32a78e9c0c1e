// Package importer brings messages into a store under the offsets that they have elsewhere: in a
// Kafka log directory, a RocketMQ store directory or JSON Lines. docs/import.md gives the mappings.
//
// An import keeps no record of its own. A queue's next offset says how far it has come, and what
// lies below that is compared with the source, so an import that is run again goes on where it
// stopped and adds nothing twice.
package importer

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid"
)

var (
	// ErrDamaged is a source whose bytes are wrong or missing anywhere but at its very end.
	ErrDamaged = errors.New("the source is damaged")
	// ErrUnsupported is a source in a version or layout that cannot be read.
	ErrUnsupported = errors.New("unsupported format")
)

// A Source is something to import. It is only ever read.
type Source interface {
	// feed gives the sink each queue's messages in the order of their offsets.
	feed(ctx context.Context, to *sink) error
}

// Options are the callbacks that report how an import goes. Either may be nil.
type Options struct {
	Progress func(done, total int64) // in bytes of the source
	Warn     func(text string)
}

// Run imports a source. Even if it fails or ctx ends, the messages that the summary counts are
// durable, unless the store itself has failed.
func Run(ctx context.Context, store *braid.Store, src Source, opts Options) (Summary, error) {
	return run(ctx, newSink(store, opts), src)
}

// RunNew is Run for a store that does not exist yet. It calls create before the first write, or at
// the end of a good source, so one that is refused from its start leaves no store behind.
func RunNew(ctx context.Context, create func() (*braid.Store, error), src Source, opts Options) (Summary, error) {
	to := newSink(nil, opts)
	to.create = create
	return run(ctx, to, src)
}

func run(ctx context.Context, to *sink, src Source) (Summary, error) {
	err := src.feed(ctx, to)
	if err == nil {
		err = to.open()
	}
	ctx = context.WithoutCancel(ctx)
	storeErr := to.flush(ctx)
	if storeErr == nil && to.store != nil {
		storeErr = to.store.Sync(ctx)
	}
	to.summary.Queues = int64(len(to.queues))
	return to.summary, errors.Join(err, storeErr)
}

// Check returns the error with which Run would refuse a source, and writes nothing. A nil store
// stands for a new one.
func Check(ctx context.Context, store *braid.Store, src Source, opts Options) error {
	to := newSink(store, opts)
	to.dry = true
	return src.feed(ctx, to)
}

// A location is where something stands in a source: at a line, or else at a byte.
type location struct {
	file string
	byte int64
	line int
}

func (p location) String() string {
	if p.line > 0 {
		return fmt.Sprintf("%s: line %d", p.file, p.line)
	}
	return fmt.Sprintf("%s: byte %d", p.file, p.byte)
}

func (p location) wrap(err error) error { return fmt.Errorf("%s: %w", p, err) }

func damagedf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}

func unsupportedf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUnsupported, fmt.Errorf(format, args...))
}
