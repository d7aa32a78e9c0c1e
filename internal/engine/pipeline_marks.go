package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

const (
	// keysPerBatch bounds the messages that one batch reads under the append lock, to write their receipts.
	keysPerBatch = 1024
	// fewKeysBytes is what the receipts of a batch of marks may take however little of the disk is left.
	fewKeysBytes = 16 << 10
)

// errNoRoomForKeys refuses marks on a full disk. Only the user can decide that dedupe keys are to be forgotten.
var errNoRoomForKeys = fmt.Errorf("%w: the dedupe keys of the messages to be deleted do not fit; "+
	"delete fewer and compact, shorten dedupe.window.ms, or delete the topic", errs.NoSpace)

// submitMarks is submit for the cleaner's batches, which are the only way that a message dies. The messages that stand
// for their own receipts get real ones first: in the same batch if they are few, and otherwise in earlier ones, which
// do no harm if the marks never follow.
func (p *commitPipeline) submitMarks(ctx context.Context, c *command.Command) ([]dedupe.Receipt, error) {
	if p.space.reserveInUse() {
		if err := p.checkRoomForKeys(ctx, c.Records); err != nil {
			return nil, err
		}
	}
	k := keyKeeper{commitPipeline: p, ctx: ctx}
	k.take = func(requests []commitlog.Record) error {
		_, err := p.submit(ctx, &command.Command{Records: requests}, nil)
		return err
	}
	if err := k.addAll(c.Records); err != nil {
		return nil, err
	}
	whole := command.Command{Records: slices.Concat(k.requests, k.late), Settings: c.Settings}
	whole.Append(c)
	return p.submit(ctx, &whole, nil)
}

// checkRoomForKeys refuses marks whose receipts would take over half of the room on the disk, since cleaning needs the
// rest. It writes nothing, so a refusal leaves the reserve whole.
func (p *commitPipeline) checkRoomForKeys(ctx context.Context, marks []commitlog.Record) error {
	free, err := p.parts.Dir.FS.Free(p.parts.Dir.Path)
	if err != nil { // Not every system says, and the reserve has just been released.
		free = p.config.ReserveBytes
	}
	room := max(free/2, fewKeysBytes)
	k := keyKeeper{commitPipeline: p, ctx: ctx}
	k.take = func(requests []commitlog.Record) error {
		room -= command.KeptBytes(p.current(), requests, p.clock.Read())
		if room < 0 {
			return errNoRoomForKeys
		}
		return nil
	}
	if err := k.addAll(marks); err != nil {
		return err
	}
	return k.flush()
}

// A keyKeeper gathers the requests for the receipts that some marks call for.
type keyKeeper struct {
	*commitPipeline
	ctx  context.Context
	take func(requests []commitlog.Record) error // is given each batch that is full

	below    commitlog.Position // it reads no message at or past this; zero until it has begun
	requests []commitlog.Record // that are yet to be taken
	keys     int                // that those ask for
	late     []commitlog.Record // for the messages past below, which have to go in the marks' own batch
}

// addAll asks for the receipts of the messages that some marks kill.
func (k *keyKeeper) addAll(marks []commitlog.Record) error {
	for i := range marks {
		for _, doomed := range command.KeysEndangered(&marks[i]) {
			if err := k.add(marks[i].Queue, doomed); err != nil {
				return err
			}
		}
	}
	return nil
}

// add asks for the receipts of a range of a queue's messages.
func (k *keyKeeper) add(queue commitlog.QueueName, doomed compaction.Range) (err error) {
	if k.below == 0 {
		if k.below, err = k.snapshot(query.AllowStale(k.ctx)); err != nil {
			return err
		}
	}
	var next commitlog.Offset
	err = k.queries.WithViews(k.ctx, func(views *viewset.Set) (err error) {
		next, err = views.Queues.Next(queue, k.below)
		return err
	})
	if err != nil {
		return err
	}
	for seen := (compaction.Range{From: doomed.From, To: min(doomed.To, next)}); seen.From < seen.To; {
		if seen.From, err = k.addFirst(queue, seen); err != nil {
			return err
		}
	}
	// Only the decision can know which messages have come since the snapshot.
	if doomed.To > next {
		late := compaction.Ranges{{From: max(doomed.From, next), To: doomed.To}}
		k.late = append(k.late, command.KeepKeys(queue, late)...)
	}
	return nil
}

// addFirst asks for the receipts of the first messages in a range, as many as fill a batch, and flushes a batch that
// is full. It returns where to go on.
func (k *keyKeeper) addFirst(queue commitlog.QueueName, r compaction.Range) (commitlog.Offset, error) {
	flagged, err := k.flagged(queue, r)
	if err != nil {
		return 0, err
	}
	if len(flagged) == 0 {
		return r.To, nil
	}
	young, err := k.withinWindow(queue, flagged)
	if err != nil {
		return 0, err
	}
	if k.keys+len(young) > keysPerBatch {
		if err := k.flush(); err != nil {
			return 0, err
		}
	}
	k.requests = append(k.requests, command.KeepKeys(queue, compaction.RangesOf(young))...)
	k.keys += len(young)
	if len(flagged) < keysPerBatch {
		return r.To, nil
	}
	return flagged[len(flagged)-1] + 1, nil
}

// flagged returns the offsets of the first live messages in a range that stand for their own receipts, as many as
// fill a batch.
func (k *keyKeeper) flagged(queue commitlog.QueueName, r compaction.Range) (offsets []commitlog.Offset, err error) {
	q := consumequeue.Query{Queue: queue, From: r.From, To: r.To, Below: k.below}
	err = k.queries.WithViews(k.ctx, func(views *viewset.Set) error {
		offsets = nil
		return views.EachLive(q, func(e consumequeue.Entry) bool {
			if e.KeyIsDedupeKey {
				offsets = append(offsets, e.Offset)
			}
			return len(offsets) < keysPerBatch
		})
	})
	return offsets, err
}

// withinWindow returns those of some offsets whose messages are within their window. It reads each, since stored times
// need not be in order. It passes over a damaged message, which must not prevent its own deletion.
func (k *keyKeeper) withinWindow(
	queue commitlog.QueueName, flagged []commitlog.Offset,
) (young []commitlog.Offset, _ error) {
	current := k.views.Load().Settings
	clock := k.clock.Read()
	for len(flagged) > 0 {
		r := query.Range{Queue: queue, From: flagged[0], To: flagged[len(flagged)-1] + 1, Below: k.below, Raw: true}
		err := k.queries.Read(k.ctx, &r, func(m *commitlog.Record) bool {
			if m.KeyIsDedupeKey && command.WithinWindow(current, clock, queue.Topic(), m.StoredAt) {
				young = append(young, m.Offset)
			}
			return true
		})
		if !errors.Is(err, errs.Damaged) && !errors.Is(err, errs.Trimmed) {
			return young, err
		}
		passed, _ := slices.BinarySearch(flagged, r.From)
		flagged = flagged[max(passed, 1):]
	}
	return young, nil
}

// flush passes on the requests so far.
func (k *keyKeeper) flush() error {
	err := k.take(k.requests)
	k.requests = nil
	k.keys = 0
	return err
}
