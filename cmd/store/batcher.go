package main

import (
	"context"
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/settings"
)

// A batch never spans segments, so it stays well below the smallest segment's 1 MiB. A message that
// is larger than this goes alone.
const (
	batchMessages = 1000
	batchBytes    = 256 << 10
)

// A batcher lets the messages that are at hand share one write and one sync. It opens the store no
// sooner than it must, so that input that is bad from its first line makes none.
type batcher struct {
	*call
	store *braid.Store
	batch braid.Batch
	bytes int   // in batch, roughly
	tally tally // of the messages that were acknowledged
	err   error // the first failure to store or to acknowledge

	keyless map[string]bool // topics that are known to take a message with no key
}

func (b *batcher) open() (err error) {
	if b.store == nil {
		b.store, err = b.call.open(braid.Options{Async: asyncFlag.on(b.call)})
	}
	return err
}

// checkKey refuses a message with no key for a compacted topic. The store would too, but only with
// its whole batch, and could not name the line.
func (b *batcher) checkKey(e *msgjson.Entry) error {
	if e.Key != nil || b.store == nil || b.keyless[e.Topic] { // a store yet to be made compacts nothing
		return nil
	}
	all, err := b.store.Settings(b.ctx, e.Topic)
	if err != nil {
		return err
	}
	for _, s := range all {
		if s.Name == settings.CleanupPolicy.String() && s.Value != settings.CleanupPolicy.Format(settings.Delete) {
			return errs.Invalidf("the message has no key, and needs one since topic %q is compacted", e.Topic)
		}
	}
	b.keyless[e.Topic] = true
	return nil
}

// add takes a message that the store would accept.
func (b *batcher) add(e *msgjson.Entry) error {
	size := sizeOf(e)
	if b.batch.Len() == batchMessages || b.bytes+size > batchBytes {
		if err := b.flush(); err != nil {
			return err
		}
	}
	b.bytes += size
	return e.AddTo(&b.batch)
}

// sizeOf estimates the room that a message takes in the log.
func sizeOf(e *msgjson.Entry) int {
	const perMessage, perItem = 32, 4
	size := perMessage + len(e.Topic) + len(e.Queue) + len(e.Key) + len(e.Tag) + len(e.Body)
	if e.DedupeKey != "" {
		size += 2 * (perMessage + len(e.Topic) + len(e.Queue)) // its receipt is a record too
	}
	for _, key := range e.LookupKeys {
		size += perItem + len(key)
	}
	for _, h := range e.Headers {
		size += perItem + len(h.Key) + len(h.Value)
	}
	return size
}

// flush stores and acknowledges the messages that have been added.
func (b *batcher) flush() error {
	if b.err == nil && b.batch.Len() > 0 {
		b.err = b.write()
	}
	return b.err
}

func (b *batcher) write() error {
	if err := b.open(); err != nil {
		return err
	}
	// An interrupt lets the write finish, so that the count of what was stored is exact.
	receipts, err := b.store.Write(context.WithoutCancel(b.ctx), &b.batch)
	if err != nil {
		return err
	}
	b.batch.Reset()
	b.bytes = 0
	b.tally.add(receipts)
	if !ackFlag.on(b.call) {
		return nil
	}
	if err := b.acknowledge(receipts); err != nil {
		return fmt.Errorf("print acknowledgements: %w", err)
	}
	return nil
}

func (b *batcher) acknowledge(receipts []braid.Receipt) error {
	lines := b.jsonLines()
	for _, r := range receipts {
		if err := lines.Encode(ackOf(r)); err != nil {
			return err
		}
	}
	return b.out.Flush()
}

// finish stores what is left once the input has ended with inputErr, and closes the store.
func (b *batcher) finish(inputErr error) error {
	err := b.flush() // its failure came first in the input's order, or is what stopped the reading
	if err == nil {
		err = inputErr
	}
	if err == nil {
		err = b.open() // empty input makes a store too
	}
	if b.store == nil {
		return err
	}
	return closeStore(b.store, err)
}
