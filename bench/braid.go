package main

import (
	"context"
	"fmt"
	"time"

	"github.com/braidlog/braid"
)

// braidStore is Braid with its default settings, through its public API.
type braidStore struct {
	db      *braid.Store
	names   []string
	handles []*braid.Queue // nil if they are made for each call
	batch   braid.Batch
}

func openBraid(c storeConfig) (store, error) {
	s, err := openBareBraid(c.dir, c.queues, braid.Options{Async: c.durability == async})
	if err != nil {
		return nil, err
	}
	s.handles = make([]*braid.Queue, len(c.queues))
	for i, name := range c.queues {
		s.handles[i] = s.db.Queue(topic, name)
	}
	return s, nil
}

// openBareBraid keeps no queue handles, so the time and the heap that it takes are Braid's own.
func openBareBraid(dir string, queues []string, opts braid.Options) (*braidStore, error) {
	db, err := braid.Open(dir, opts)
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	return &braidStore{db: db, names: queues}, nil
}

func (s *braidStore) queue(i int) *braid.Queue {
	if s.handles != nil {
		return s.handles[i]
	}
	return s.db.Queue(topic, s.names[i])
}

func toBraid(m message) braid.Message {
	return braid.Message{Key: m.key, Body: m.body, Time: time.Unix(0, m.unixNanos)}
}

func fromBraid(r *braid.Record) record {
	return record{offset: int64(r.Offset), unixNanos: r.Time.UnixNano(), key: r.Key, body: r.Body}
}

func (s *braidStore) append(m message) (int64, error) {
	receipt, err := s.queue(m.queue).Append(context.Background(), toBraid(m))
	return int64(receipt.Offset), err
}

func (s *braidStore) appendBatch(batch []message, offsets []int64) error {
	s.batch.Reset()
	for _, m := range batch {
		if err := s.batch.Append(topic, s.names[m.queue], toBraid(m)); err != nil {
			return err
		}
	}
	receipts, err := s.db.Write(context.Background(), &s.batch)
	for i := range receipts {
		offsets[i] = int64(receipts[i].Offset)
	}
	return err
}

func (s *braidStore) sync() error { return s.db.Sync(context.Background()) }

// settle compacts, which finds nothing dead to reclaim but joins the indexes' files.
func (s *braidStore) settle() error { return s.db.Compact(context.Background(), "") }

func (s *braidStore) read(queue int, visit func(record)) error {
	for r, err := range s.queue(queue).Read(context.Background(), 0) {
		if err != nil {
			return err
		}
		visit(fromBraid(&r))
	}
	return nil
}

func (s *braidStore) scan(queue int, visit func(record)) error {
	return s.queue(queue).Scan(context.Background(), 0, func(r *braid.Record) bool {
		visit(fromBraid(r))
		return true
	})
}

func (s *braidStore) newest(queue int, page []record) ([]record, error) {
	records, err := s.queue(queue).Before(context.Background(), braid.End, len(page))
	page = page[:0]
	for i := range records {
		page = append(page, fromBraid(&records[i]))
	}
	return page, err
}

// get returns the record at an offset.
func (s *braidStore) get(queue int, offset int64) (_ record, found bool, _ error) {
	records, err := s.queue(queue).After(context.Background(), braid.Offset(offset-1), 1)
	if err != nil || len(records) == 0 {
		return record{}, false, err
	}
	return fromBraid(&records[0]), true, nil
}

func (s *braidStore) lookup(key []byte) (record, bool, error) {
	for r, err := range s.db.Lookup(context.Background(), topic, key, braid.Limit(1)) {
		return fromBraid(&r), err == nil, err
	}
	return record{}, false, nil
}

func (s *braidStore) seek(queue int, unixNanos int64) (int64, bool, error) {
	offset, found, err := s.queue(queue).OffsetAt(context.Background(), time.Unix(0, unixNanos))
	return int64(offset), found, err
}

func (s *braidStore) close() error { return s.db.Close() }
