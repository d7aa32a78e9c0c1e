package importer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

var errCutShort = errs.Invalidf(`the export is cut short: it lacks its last line, {"kind":"end"}`)

var skipScheduledPresent = Reason{"scheduled_present", "message", "scheduled in the store before"}

// An exportReader takes the lines of one export that are not messages in queues. Package exporter gives their order.
// Each line changes only what the store lacks, so an import can be run again from its start.
type exportReader struct {
	to      *sink
	source  string                  // stands for the store that was exported
	held    []setting               // until the end
	serials map[string]braid.Offset // by topic, one past that of the last scheduled message so far
	topics  map[string]bool         // that its queues and scheduled messages are in
	began   commitlog.Position      // the end of the store's log before the import
	digests queueDigests
}

// take deals with a line that has a kind, and returns the reader of the next. That is nil outside an export.
func (x *exportReader) take(ctx context.Context, to *sink, e *msgjson.Entry) (*exportReader, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	switch begins := e.State.Kind == msgjson.KindExport; {
	case begins && x == nil:
		x = &exportReader{to: to, source: e.State.Store, serials: map[string]braid.Offset{}, topics: map[string]bool{}}
		if to.store != nil {
			x.began = engine.Of(to.store).Applied()
		}
		return x, nil
	case begins:
		return nil, errCutShort
	case x == nil:
		return nil, errs.Invalidf(`a line with a "kind" has to follow the first line of an export`)
	}
	switch e.State.Kind {
	case msgjson.KindSetting:
		return x, x.takeSetting(ctx, setting{e.Topic, e.State.Name, e.State.Value})
	case msgjson.KindRetired:
		return x, x.takeRetired(ctx, e.State.Retired)
	case msgjson.KindJoin, msgjson.KindCursor:
		return x, x.takeCursor(ctx, e)
	case msgjson.KindQueue:
		return x, x.takeQueue(ctx, e)
	case msgjson.KindReserved:
		return x, x.takeReservation(ctx, e)
	case msgjson.KindScheduled:
		return x, x.takeScheduled(ctx, e)
	case msgjson.KindWarning:
		to.warnf("%s", e.State.Text)
		return x, nil
	}
	return nil, x.finish(ctx)
}

// storeEngine returns the store with all earlier lines written. It makes the store if there is none.
func (x *exportReader) storeEngine(ctx context.Context) (*engine.Engine, error) {
	if err := x.to.open(); err != nil {
		return nil, err
	}
	return engine.Of(x.to.store), x.to.flush(ctx)
}

// submit writes a command. An interrupt lets it finish, so that the summary is exact.
func submit(ctx context.Context, store *engine.Engine, c *command.Command) error {
	_, err := store.Submit(context.WithoutCancel(ctx), c, nil)
	return err
}

// takeQueue gives a queue its next offset. It trims or deletes the queue only as far as that removes no message.
func (x *exportReader) takeQueue(ctx context.Context, e *msgjson.Entry) error {
	x.topics[e.Topic] = true
	var start braid.Offset
	if e.State.StartOffset != nil {
		start = *e.State.StartOffset
	}
	if start > *e.NextOffset {
		return errs.Invalidf(`field "start_offset" is above "next_offset"`)
	}
	if err := x.to.end(ctx, queueID{e.Topic, e.Queue}, *e.NextOffset); err != nil || x.to.dry {
		return err
	}
	store, name := engine.Of(x.to.store), commitlog.JoinName(e.Topic, e.Queue)
	info, err := store.Info(ctx, name)
	if err != nil {
		return err
	}
	drops := e.State.Deleted && info.Messages == 0 && info.Next == commitlog.Offset(*e.NextOffset)
	if drops {
		if drops, err = isDroppable(ctx, store, name); err != nil {
			return err
		}
	}
	mark := commitlog.Record{Kind: commitlog.KindTrim, Queue: name, Offset: commitlog.Offset(start)}
	switch {
	case drops:
		mark.Kind = commitlog.KindDrop // A bare mark leaves the cursors and the dead letters alone.
	case start == 0 || info.First < mark.Offset:
		return nil
	}
	return submit(ctx, store, &command.Command{Records: []commitlog.Record{mark}})
}

// isDroppable reports whether an import may delete an empty queue. It may not if the queue has a cursor and has lost
// messages here, to a mark or only to their expiry. The cursor would stay, while cleaning would remove the marks from
// which its inbox learns of the loss.
func isDroppable(ctx context.Context, store *engine.Engine, queue commitlog.QueueName) (droppable bool, _ error) {
	err := store.WithViews(ctx, func(views *viewset.Set) error {
		lastDeath, err := views.LastDeath(queue)
		if err != nil {
			return err
		}
		unmarked, _, err := views.Info(queue, consumequeue.Unbounded)
		if err != nil {
			return err
		}
		hasLost := lastDeath != 0 || unmarked.Messages > 0
		hasCursor, err := views.HasCursorOn(queue)
		droppable = !hasLost || !hasCursor
		return err
	})
	return droppable, err
}

// takeReservation reserves offsets in the queue that a digest stands for.
func (x *exportReader) takeReservation(ctx context.Context, e *msgjson.Entry) error {
	digest, err := hex.DecodeString(e.State.Name)
	if err != nil || len(digest) != len(dedupe.Key{}) {
		return errs.Invalidf(`field "name": %.80q is not the digest of a queue`, e.State.Name)
	}
	if x.to.dry {
		return nil
	}
	store, err := x.storeEngine(ctx)
	if err != nil {
		return err
	}
	name := viewset.ReservationPrefix + commitlog.QueueName(hex.EncodeToString(digest))
	stub := commitlog.Record{Kind: commitlog.KindStub, Queue: name, Offset: commitlog.Offset(*e.NextOffset)}
	return submit(ctx, store, &command.Command{Records: []commitlog.Record{stub}})
}

// takeCursor makes a cursor at its join, or moves it forward to where it stood, with its failures there.
func (x *exportReader) takeCursor(ctx context.Context, e *msgjson.Entry) error {
	queue := queueID{e.Topic, e.Queue}
	if err := limits.Name("group", e.State.Group); err != nil {
		return err
	}
	state, err := x.to.state(ctx, queue)
	if err != nil {
		return err
	}
	if *e.Offset > state.next {
		if e.State.Kind == msgjson.KindCursor {
			return errs.Invalidf("the offset %d lies past the end of %s, whose next is %d", *e.Offset, queue, state.next)
		}
		// The messages just before the join have been deleted since.
		if err := x.to.end(ctx, queue, *e.Offset); err != nil {
			return err
		}
	}
	if x.to.dry {
		return nil
	}
	to := cursors.Value{Offset: commitlog.Offset(*e.Offset)}
	if e.State.Attempts > 0 {
		to.Attempts = e.State.Attempts
		to.At = commitlog.StampOf(e.State.RetryAt)
		to.Cause = e.State.LastError
	}
	id := cursors.ID{Group: e.State.Group, Queue: commitlog.JoinName(e.Topic, e.Queue)}
	return x.moveCursor(ctx, id, to, e.State.Kind)
}

func (x *exportReader) moveCursor(ctx context.Context, id cursors.ID, to cursors.Value, kind msgjson.Kind) error {
	store, err := x.storeEngine(ctx)
	if err != nil {
		return err
	}
	at, err := store.CursorRow(ctx, id)
	if err != nil {
		return err
	}
	moves := cmp.Or(cmp.Compare(to.Offset, at.Offset), cmp.Compare(to.Attempts, at.Attempts)) > 0
	// A cursor counts once, at its last line: as imported if this run has made or moved it.
	if kind == msgjson.KindCursor && (moves || at.Position >= x.began) {
		x.to.summary.Cursors++
	} else if kind == msgjson.KindCursor {
		x.to.skip(skipCursorPresent, 1)
	}
	if !moves {
		return nil
	}
	return submit(ctx, store, &command.Command{Records: []commitlog.Record{command.Move(id, to)}})
}

// scheduleProgress returns the internal queue whose next offset is one past the serial of the last scheduled message
// that has been imported for a topic from a store. Such a message has no offset by which a second run could find it,
// and may have been released or cancelled by then. The name is a digest, since an erasure may remove the topic's.
func scheduleProgress(source, topic string) commitlog.QueueName {
	digest := sha256.Sum256([]byte(source + "\x00" + topic))
	return commitlog.InternalPrefix + "imported schedules\x00" + commitlog.QueueName(hex.EncodeToString(digest[:16]))
}

// takeScheduled schedules a message, unless an earlier import has.
func (x *exportReader) takeScheduled(ctx context.Context, e *msgjson.Entry) error {
	id, err := query.ParseScheduledID(string(e.State.ID))
	if err != nil {
		return err
	}
	if braid.Offset(id.Offset) < x.serials[e.Topic] {
		return errs.Invalidf("the scheduled messages of topic %q are not in the order of the export", e.Topic)
	}
	x.topics[e.Topic] = true
	x.serials[e.Topic] = braid.Offset(id.Offset) + 1
	if err := e.AddTo(new(braid.Batch)); err != nil || x.to.dry {
		return err
	}
	store, err := x.storeEngine(ctx)
	if err != nil {
		return err
	}
	progress := scheduleProgress(x.source, e.Topic)
	present, err := hasScheduled(ctx, store, progress, id)
	if err != nil {
		return err
	}
	if present {
		x.to.skip(skipScheduledPresent, 1)
		return nil
	}
	var c command.Command
	c.Add(recordOf(e), command.WriteOptions{Scheduled: true, Due: commitlog.TimeOf(e.DeliverAt)})
	c.Add(commitlog.Record{Kind: commitlog.KindStub, Queue: progress, Offset: id.Offset + 1}, command.WriteOptions{})
	if err := submit(ctx, store, &c); err != nil {
		return fmt.Errorf("schedule the message: %w", err)
	}
	x.to.summary.Scheduled++
	return nil
}

// hasScheduled reports whether the store has had a scheduled message: from an import, or as the source or its copy.
func hasScheduled(
	ctx context.Context, store *engine.Engine, progress commitlog.QueueName, id query.ID,
) (present bool, _ error) {
	if next, err := store.Next(ctx, progress); id.Offset < next || err != nil {
		return err == nil, err
	}
	if waits, err := store.IsScheduled(ctx, id); waits || err != nil {
		return waits, err
	}
	err := store.Get(ctx, id, func(*commitlog.Record) { present = true })
	if errors.Is(err, errs.NotFound) {
		return false, nil
	}
	return present, err
}

// recordOf returns a message that a batch has accepted as the record of a command.
func recordOf(e *msgjson.Entry) commitlog.Record {
	r := commitlog.Record{
		Kind: commitlog.KindMessage, Queue: commitlog.JoinName(e.Topic, e.Queue),
		Key: e.Key, Body: e.Body, LookupKeys: e.LookupKeys, Tag: e.Tag,
		Time: commitlog.TimeOf(e.Time), OwnTime: limits.TimeGiven(e.Time),
	}
	if !e.ExpiresAt.IsZero() {
		r.Expires = commitlog.StampOf(e.ExpiresAt)
	}
	for _, h := range e.Headers {
		r.Headers = append(r.Headers, commitlog.Header(h))
	}
	return r
}

// finish puts the settings in force, and does what the background would have done for the views.
func (x *exportReader) finish(ctx context.Context) error {
	if x.to.dry {
		return nil
	}
	store, err := x.storeEngine(ctx)
	if err != nil {
		return err
	}
	if err := x.configure(ctx, x.held); err != nil {
		return err
	}
	if err := x.completeKeyOrder(ctx, store); err != nil {
		return err
	}
	return store.Merge(ctx)
}
