package engine

import (
	"bytes"
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/indexfile"
)

// firstHits is how many candidates a lookup starts with. Most keys have no more.
const firstHits = 8

// A Lookup is a search by key, newest first. Engine.Lookup moves it past each message that it
// visits, so a second call goes on where the first stopped.
type Lookup struct {
	Queue      commitlog.QueueName // with an empty queue, all of the topic's
	Key        []byte
	LookupKeys bool // match lookup keys as well as the key
	Filter
	Below commitlog.Position // only records before this, which is visible; zero for all

	done bool
}

// Done reports whether nothing is left to find.
func (l *Lookup) Done() bool { return l.done }

// matches compares the real names and keys, which the index knows only by their hashes.
func (l *Lookup) matches(r *commitlog.Record) bool {
	topic, queue := l.Queue.Split()
	if r.Kind != commitlog.KindMessage || r.Queue != l.Queue && (queue != "" || r.Queue.Topic() != topic) {
		return false
	}
	isKey := func(key []byte) bool { return bytes.Equal(key, l.Key) }
	return (r.Key != nil && isKey(r.Key) || l.LookupKeys && slices.ContainsFunc(r.LookupKeys, isKey)) && l.passes(r)
}

// Lookup visits the messages that carry a key, last appended first.
func (e *Engine) Lookup(ctx context.Context, l *Lookup, visit Visit) error {
	return e.query(ctx, &l.Below, func(s *session) error { return s.lookup(l, visit) })
}

func (s *session) lookup(l *Lookup, visit Visit) error {
	q := indexfile.Query{Queue: l.Queue, Key: l.Key, LookupKeys: l.LookupKeys, Since: l.Since, Until: l.Until}
	for limit := firstHits; ; limit = min(4*limit, pageEntries) {
		var hits []commitlog.Position
		q.Below = l.Below
		err := s.withViews(s.ctx, func(vs *viewSet) (err error) {
			hits, err = vs.keys.Find(&q, s.hits[:0:limit])
			return err
		})
		if err != nil || len(hits) == 0 {
			l.done = err == nil
			return err
		}
		if len(hits) > firstHits {
			s.reader.Prefetch(len(hits), func(i int) commitlog.Location { return commitlog.Location{Position: hits[i]} })
		}
		for _, p := range hits {
			if err := s.reader.Read(commitlog.Location{Position: p}, &s.record); err != nil {
				return err
			}
			if l.Below = p; l.matches(&s.record) && !visit(&s.record) {
				return nil
			}
		}
		if err := s.admitCall(s.ctx); err != nil {
			return err
		}
	}
}

// Latest visits the last message appended with each of some keys, all as of one moment, unless
// that message is a tombstone. With an empty queue, it looks in all of the topic's.
func (e *Engine) Latest(ctx context.Context, queue commitlog.QueueName, keys [][]byte, visit func(i int, r *commitlog.Record)) error {
	var below commitlog.Position
	return e.query(ctx, &below, func(s *session) error {
		for i, key := range keys {
			err := s.lookup(&Lookup{Queue: queue, Key: key, Below: below}, func(r *commitlog.Record) bool {
				if r.Body != nil {
					visit(i, r)
				}
				return false
			})
			if err == nil {
				err = s.admitCall(ctx)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
