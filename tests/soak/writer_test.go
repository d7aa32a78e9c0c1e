//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid"
)

const (
	dedupeWindow = time.Minute
	// resendWithin leaves the rest of the window for a process that is starved.
	resendWithin = 10 * time.Second
	lastSteps    = 20 // of each writer in the last life

	// cancelledTopic never gets a message, since all that is scheduled for it is cancelled.
	cancelledTopic = "cancelled"
)

// A bookmark is where a writer stands.
type bookmark struct {
	Plan     plan      // after the steps that the store holds
	Previous plan      // before the last of them
	Began    time.Time // the last of them began no earlier
}

// write takes a writer's steps, starting with one that a kill may have cut short.
func (a *app) write(ctx context.Context, from bookmark) error {
	if err := a.resend(ctx, from.Previous.advance(), from.Began); err != nil {
		return err
	}
	p := from.Plan
	for n := 0; !a.Last || n < lastSteps; n++ {
		s, done := p.advance(), ack{Writer: p.Writer, Began: time.Now()}
		receipts, err := a.take(ctx, s, n == 0)
		if err != nil {
			return fmt.Errorf("step %s, of the %s: %w", s.name, s.action, err)
		}
		for _, r := range receipts {
			if r.Duplicate {
				return fmt.Errorf("step %s is new, but has the receipt %+v", s.name, r)
			}
			done.Offsets = append(done.Offsets, r.Offset)
		}
		done.Ended = time.Now()
		a.report(event{Ack: &done})
		if err := a.resend(ctx, s, done.Began); err != nil {
			return err
		}
		time.Sleep(a.Pause)
	}
	for _, at := range placesOf(p.Writer) {
		if err := a.awaitReaders(ctx, at, p.next(at)); err != nil {
			return err
		}
	}
	return nil
}

// resend repeats a step that has a dedupe key, as a client does that has heard no answer.
func (a *app) resend(ctx context.Context, s step, began time.Time) error {
	if s.action != appendDeduped && s.action != writeDeduped || time.Since(began) > resendWithin {
		return nil
	}
	receipts, err := a.take(ctx, s, false)
	if err != nil {
		return fmt.Errorf("resend step %s: %w", s.name, err)
	}
	if !slices.EqualFunc(receipts, s.sent, func(r braid.Receipt, p posting) bool {
		return r.Duplicate && r.Offset == p.offset
	}) {
		return fmt.Errorf("step %s was resent, and has the receipts %+v", s.name, receipts)
	}
	a.report(event{Did: duplicates})
	return nil
}

// take carries out a step. If it is resumed, an earlier life may have done a part that no query shows.
func (a *app) take(ctx context.Context, s step, resumed bool) (_ []braid.Receipt, err error) {
	q := s.at.queue(a.store)
	switch s.action {
	case appendOne, appendDeduped, schedule:
		return a.appendOne(ctx, s)
	case writeBatch, writeDeduped, commitBatch, abortBatch:
		return a.writeBatch(ctx, s, resumed)
	case deleteInBatch:
		return a.appendAndDelete(ctx, s)
	case cancelScheduled:
		err = a.scheduleAndCancel(ctx, a.store.Queue(cancelledTopic, s.at.name()))
	case deleteBefore:
		if err = a.awaitReaders(ctx, s.at, s.offset); err == nil {
			err = q.DeleteBefore(ctx, s.offset)
		}
	case deleteAt:
		_, err = q.DeleteAt(ctx, s.offset)
	case deleteKey:
		_, err = q.DeleteKey(ctx, []byte(s.key))
	case deleteLookupKey:
		_, err = a.store.DeleteLookupKey(ctx, s.at.Topic.String(), []byte(s.key))
	case deleteQueue:
		err = q.Delete(ctx)
	}
	return nil, err
}

func (a *app) appendOne(ctx context.Context, s step) ([]braid.Receipt, error) {
	p := s.sent[0]
	var option braid.AppendOption
	switch s.action {
	case appendDeduped:
		option = braid.DedupeKey(s.name)
	case schedule:
		// Each queue has one delay, so its messages are released in the order of their steps.
		due := time.Now().Add(time.Duration(1+p.at.Lane*p.at.Lane) * 5 * time.Millisecond)
		p.Headers = append(p.Headers, braid.Header{Key: dueHeader, Value: due.AppendFormat(nil, time.RFC3339Nano)})
		option = braid.DeliverAt(due)
	}
	r, err := p.at.queue(a.store).Append(ctx, p.Message, option)
	return []braid.Receipt{r}, err
}

func (a *app) writeBatch(ctx context.Context, s step, resumed bool) ([]braid.Receipt, error) {
	var b braid.Batch
	var err error
	for _, p := range s.sent {
		err = errors.Join(err, b.Append(p.at.Topic.String(), p.at.name(), p.Message))
	}
	if s.action == writeDeduped {
		err = errors.Join(err, b.SetDedupeKey(s.name))
	}
	if err = errors.Join(err, b.CommitCursor(s.at.queue(a.store).Cursor(readerGroup), braid.End)); err != nil {
		return nil, err
	}
	if s.action == writeBatch || s.action == writeDeduped {
		return a.store.Write(ctx, &b)
	}
	err = a.store.Prepare(ctx, s.name, &b, 24*time.Hour)
	if leftOpen := resumed && errors.Is(err, braid.ErrConflict); err != nil && !leftOpen {
		return nil, err
	}
	time.Sleep(a.Pause) // so that kills and backups find some open
	if s.action == abortBatch {
		return nil, a.store.Abort(ctx, s.name)
	}
	return a.store.Commit(ctx, s.name)
}

// appendAndDelete writes a message and then the deletion of a key, which may be the message's own, as one batch.
func (a *app) appendAndDelete(ctx context.Context, s step) ([]braid.Receipt, error) {
	var b braid.Batch
	topic, queue := s.at.Topic.String(), s.at.name()
	err := errors.Join(b.Append(topic, queue, s.sent[0].Message), b.DeleteKey(topic, queue, []byte(s.key)))
	if err != nil {
		return nil, err
	}
	return a.store.Write(ctx, &b)
}

// scheduleAndCancel also cancels what a kill has left between the two.
func (a *app) scheduleAndCancel(ctx context.Context, q *braid.Queue) error {
	if _, err := q.Append(ctx, braid.Message{Body: []byte("never")},
		braid.DeliverAt(time.Now().AddDate(1, 0, 0))); err != nil {
		return err
	}
	for m, err := range q.Scheduled(ctx) {
		if err == nil {
			err = a.store.CancelScheduled(ctx, m.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
