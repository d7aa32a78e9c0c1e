package engine

import (
	"context"
	"fmt"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/errs"
)

// pageEntries is how many candidates a query takes from a view at a time. It holds no view between
// pages, so a slow reader keeps no file from being merged away.
const pageEntries = 256

// A Visit is given each message that a query finds, and says whether to go on. The record and its
// bytes are lent for the call.
type Visit func(r *commitlog.Record) (more bool)

// A Filter narrows a query. The zero value passes every message.
type Filter struct {
	ByTag        bool
	Tag          string
	Since, Until *commitlog.Time // Since <= time < Until; nil is no bound
}

func (f *Filter) passes(r *commitlog.Record) bool {
	return (!f.ByTag || r.Tag == f.Tag) &&
		(f.Since == nil || !r.Time.Before(*f.Since)) &&
		(f.Until == nil || r.Time.Before(*f.Until))
}

// A session is the state of one query: views nominate, and it reads the log to confirm.
type session struct {
	*Engine
	ctx     context.Context
	below   commitlog.Position
	reader  commitlog.Reader
	record  commitlog.Record
	entries [pageEntries]consumequeue.Entry
	hits    [pageEntries]commitlog.Position
}

var sessions = sync.Pool{New: func() any { return new(session) }}

// query runs fn in a session that sees the log below a position. If that is zero, it takes a
// snapshot and stores it there.
func (e *Engine) query(ctx context.Context, below *commitlog.Position, fn func(*session) error) (err error) {
	if *below == 0 {
		*below, err = e.snapshot(ctx)
	} else {
		err = e.admitCall(ctx)
	}
	if err != nil {
		return err
	}
	s := sessions.Get().(*session)
	s.Engine, s.ctx, s.below = e, ctx, *below
	err = s.reader.Use(e.log, func() error { return fn(s) })
	// The record points into a mapping that may now go, and the pool must not keep the store alive.
	s.Engine, s.ctx, s.reader = nil, nil, commitlog.Reader{}
	s.record = commitlog.Record{Queue: s.record.Queue, Tag: s.record.Tag}
	sessions.Put(s)
	return err
}

// find returns up to limit entries of a queue, which are valid until its next call.
func (s *session) find(q *consumequeue.Query, filter *Filter, limit int) (entries []consumequeue.Entry, err error) {
	if err := s.admitCall(s.ctx); err != nil {
		return nil, err
	}
	q.Below = s.below
	err = s.withViews(s.ctx, func(vs *viewSet) (err error) {
		if filter != nil && filter.ByTag {
			q.ByTag, q.Tag = true, vs.queues.HashTag(filter.Tag)
		}
		entries, err = vs.queues.Find(q, s.entries[:0:limit])
		return err
	})
	return entries, err
}

// load reads the message of an entry into s.record, and checks the entry against it.
func (s *session) load(queue commitlog.QueueName, entry consumequeue.Entry) error {
	s.record.Queue = queue // so that decoding need not make the string again
	if err := s.reader.Read(entry.Location, &s.record); err != nil {
		return err
	}
	if r := &s.record; r.Kind != commitlog.KindMessage || r.Offset != entry.Offset || r.Queue != queue {
		return &errs.Damage{
			File:   s.folders[consumequeue.Name].Dir(),
			Reason: fmt.Sprintf("offset %d leads to another record, at log position %d; rebuild the views", entry.Offset, entry.Position),
		}
	}
	return nil
}
