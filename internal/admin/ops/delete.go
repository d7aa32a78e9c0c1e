package ops

import (
	"context"
	"iter"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/limits"
)

// A Deletion is what was deleted. It never holds a key, which may be what the user is erasing.
type Deletion struct {
	Messages  int64 `json:"deleted"`
	Queues    int64 `json:"deleted_queues"`
	Settings  int   `json:"reset_settings"`
	Scheduled int64 `json:"deleted_scheduled,omitempty"`
	Cursors   int64 `json:"deleted_cursors,omitempty"`
}

// A Selector says which of a subject's messages are meant.
type Selector string

// The first two need a queue.
const (
	Before      Selector = "before"
	AtOffset    Selector = "offset"
	ByKey       Selector = "key"
	ByLookupKey Selector = "lookup key"
)

// DeleteMessages deletes some of a subject's messages.
type DeleteMessages struct {
	Subject
	Selector Selector
	Offset   braid.Offset
	Key      []byte
}

// Run implements Op.
func (op DeleteMessages) Run(ctx context.Context, s *braid.Store) (d Deletion, err error) {
	switch op.Selector {
	case Before:
		d.Messages, err = trim(ctx, s.Queue(op.Topic, op.Queue), op.Offset)
	case AtOffset:
		d.Messages, err = s.Queue(op.Topic, op.Queue).DeleteAt(ctx, op.Offset)
	case ByKey:
		d.Messages, err = op.Keys(s).DeleteKey(ctx, op.Key)
	case ByLookupKey:
		d.Messages, err = op.Keys(s).DeleteLookupKey(ctx, op.Key)
	default:
		err = errs.Invalidf("messages cannot be selected by %.80q", op.Selector)
	}
	return d, err
}

// trim deletes a queue's messages below an offset, and returns how many.
func trim(ctx context.Context, q *braid.Queue, before braid.Offset) (int64, error) {
	was, err := q.Info(ctx)
	if err != nil {
		return 0, err
	}
	if err := q.DeleteBefore(ctx, before); err != nil {
		return 0, err
	}
	is, err := q.Info(ctx)
	if err != nil {
		return 0, err
	}
	appended := int64(is.Next - was.Next)
	return was.Messages + appended - is.Messages, nil
}

// DeleteWhole deletes a whole topic or queue. Its result is what that held just before. It deletes even
// if that is nothing, since open transactions, dead letters and dedupe keys are not counted.
type DeleteWhole struct {
	Subject
	DryRun bool
}

// Run implements Op.
func (op DeleteWhole) Run(ctx context.Context, s *braid.Store) (Deletion, error) {
	if err := limits.Name("topic", op.Topic); err != nil { // an empty one would count all
		return Deletion{}, err
	}
	switch d, err := op.survey(ctx, s); {
	case err != nil || op.DryRun:
		return d, err
	case op.Queue != "":
		return d, s.Queue(op.Topic, op.Queue).Delete(ctx)
	default:
		return d, s.DeleteTopic(ctx, op.Topic)
	}
}

// survey counts scheduled messages and cursors too, which may be there before a queue's first message.
func (op DeleteWhole) survey(ctx context.Context, s *braid.Store) (d Deletion, err error) {
	if d.Queues, d.Messages, err = op.count(ctx, s); err != nil {
		return d, err
	}
	if d.Scheduled, err = length(op.scheduled(ctx, s)); err != nil {
		return d, err
	}
	if d.Cursors, err = length(Cursors{Subject: op.Subject}.In(ctx, s)); err != nil {
		return d, err
	}
	if op.Queue != "" { // only a topic has settings
		return d, nil
	}
	all, err := s.Settings(ctx, op.Topic)
	for _, setting := range all {
		if setting.Source == braid.SourceTopic {
			d.Settings++
		}
	}
	return d, err
}

func length[T any](listing iter.Seq2[T, error]) (n int64, _ error) {
	for _, err := range listing {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}
